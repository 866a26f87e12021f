"""Compare a PyTorch model with the ONNX file that a script makes of it."""
