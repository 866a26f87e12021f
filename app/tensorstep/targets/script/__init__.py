"""What the targets of all Python frameworks share: running the user's code, and telling where an op was called."""
