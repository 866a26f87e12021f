"""ONNX models, run op by op on ONNX Runtime."""
