"""Paths, files, the log and helper processes. A script's interpreter loads some of these, so this imports nothing."""
