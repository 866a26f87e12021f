"""Tools > Plan fusion: the panel of groups, and their outlines on the graph."""
