"""Several sessions as one distributed job."""
