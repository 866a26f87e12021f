"""Find the fewest ops that a converted model needs back at its original's precision."""
