"""Say why a NaN or Inf was born, and what to change."""
