"""What surrounds the panels: their places, the start page, settings, help and unexpected errors."""
