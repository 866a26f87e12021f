"""The SQLite store that every panel reads, and its versions."""
