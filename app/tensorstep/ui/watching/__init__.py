"""Watchpoints, their hits and the findings."""
