"""The loop inside the target process: pausing, statistics, watchpoints and origin tracing."""
