"""Save what is needed to go on training from before a bad step, and to make that step again."""
