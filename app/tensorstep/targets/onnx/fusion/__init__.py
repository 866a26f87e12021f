"""What the fusion planner needs from a real run: shapes, the runtime's own rewrites, and timings."""
