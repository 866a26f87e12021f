"""What all panels share: the open session, the cursor, highlights, search and settings."""
