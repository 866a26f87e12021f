"""Start a target, command it, and record what it reports. No Qt."""
