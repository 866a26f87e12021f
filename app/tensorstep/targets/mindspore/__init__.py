"""Files that MindSpore writes, read without MindSpore."""
