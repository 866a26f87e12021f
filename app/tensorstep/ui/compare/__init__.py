"""File > Compare: its dialog, and the window that shows where A and B part."""
