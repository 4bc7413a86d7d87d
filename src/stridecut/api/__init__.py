"""The public functions. Any spec becomes the core's form here, once."""
