"""JAX as a framework of the script target: calls run compiled, and a bad one is replayed."""
