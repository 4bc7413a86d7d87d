"""The true shape of every tensor in an ONNX model."""
