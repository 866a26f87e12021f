"""Statistics over steps, and the times of ops."""
