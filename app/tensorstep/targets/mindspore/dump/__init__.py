"""MindSpore's dump folders, replayed from their files."""
