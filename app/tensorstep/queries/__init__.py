"""Functions from a recording to what a panel or a report shows. None needs a running target."""
