"""The main window: it puts the panels together, with the menus, start page, help and unexpected errors."""
