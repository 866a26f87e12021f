"""Statistics, conditions, watch rules and origin tracing."""
