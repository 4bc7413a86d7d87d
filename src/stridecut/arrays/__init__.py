"""The array functions, with one adapter per array library."""
