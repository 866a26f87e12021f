"""Compare two runs step by step, and name the first step and op at which they part."""
