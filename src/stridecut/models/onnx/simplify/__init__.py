"""Proved rewrites of an ONNX model's slices."""
