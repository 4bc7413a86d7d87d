"""Cutting tensors and whole checkpoints out of files of any size."""

from stridecut.files.cutting import Cut, cut, cut_checkpoint
from stridecut.files.job import TensorCut
from stridecut.files.reading import TensorInfo, list_tensors

__all__ = ["Cut", "TensorCut", "TensorInfo", "cut", "cut_checkpoint", "list_tensors"]
