"""Finding the faults of an ONNX model, and showing them in runs."""
