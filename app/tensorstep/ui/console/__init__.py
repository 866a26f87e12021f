"""Python at the pause: the Console and Variables panels."""
