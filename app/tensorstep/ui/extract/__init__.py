"""Extract as a model."""
