"""Readers for the model formats other than ONNX."""
