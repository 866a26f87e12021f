"""The one cursor that every panel follows, and the ways to move it."""
