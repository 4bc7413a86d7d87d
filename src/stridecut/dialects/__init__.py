"""One module per framework. `base` says what an op is, and `lowering` writes slices as ops."""
