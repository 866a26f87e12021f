"""The graph canvas: one painter, for the screen and for exports."""
