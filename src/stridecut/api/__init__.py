"""The public functions. Every spec becomes the core's form here, once."""
