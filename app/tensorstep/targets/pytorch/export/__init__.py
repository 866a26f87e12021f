"""Catch a script's ONNX exports, and run their models for comparing."""
