"""Full speed: run each step untouched, keep just enough to run it again, and trace only a step that goes wrong."""
