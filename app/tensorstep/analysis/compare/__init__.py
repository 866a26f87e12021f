"""Find where two models, or two runs, part."""
