"""Choosing the adapter for an array."""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from stridecut.arrays import numpy as numpy_adapter
from stridecut.errors import SliceError


def adapter_for(x: object) -> Any:
    if isinstance(x, ndarray):
        return numpy_adapter
    raise SliceError(f"cannot slice a {type(x).__name__}")
