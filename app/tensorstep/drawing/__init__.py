"""Graph to Graphviz to plain geometry."""
