"""ONNX files: reading and writing them, and the true shape of every tensor."""
