"""The table of commands, a module per menu; tools bring their own entries."""
