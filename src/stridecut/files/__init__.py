"""Cutting a slice out of a `.npy` or `.safetensors` file of any size."""

from stridecut.files.cutting import Cut, cut

__all__ = ["Cut", "cut"]
