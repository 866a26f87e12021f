"""The tensor viewer: one tensor's values as a grid, a heat map, a histogram and statistics."""
