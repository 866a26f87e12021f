"""The table of commands, a module per menu. Menus, toolbars and shortcuts all come from it."""
