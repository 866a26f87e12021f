"""The mock device: a small convolutional net that really trains, in NumPy."""
