"""The Data pipeline tab."""
