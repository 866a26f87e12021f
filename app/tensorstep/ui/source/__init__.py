"""The user's own code: the Source panel, and the way to their editor."""
