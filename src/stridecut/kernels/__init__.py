"""Loop planning, and the kernels that run the loops. This layer knows layouts, never dialects."""
