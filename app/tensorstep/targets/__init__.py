"""One folder per framework: read its files, run its ops."""
