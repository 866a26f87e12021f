"""A menu entry and file types on the user's desktop. Each system's module has `install` and `uninstall`."""
