"""Choosing the adapter for an array. A library is recognised only if it is already imported."""

import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

_ADAPTERS = (
    ("numpy", "ndarray", "numpy"),
    ("torch", "Tensor", "torch"),
    ("jax", "Array", "jax"),
    ("jax.core", "Tracer", "jax"),
    ("dask.array", "Array", "dask"),
    ("h5py", "Dataset", "stored"),
    ("zarr", "Array", "stored"),
)
"""A library's module, its array class, and our adapter."""


@lru_cache(maxsize=128)
def _adapter_for_type(kind: type) -> Any:
    for library, name, adapter in _ADAPTERS:
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return import_module(f"stridecut.arrays.adapters.{adapter}")
    return None


def adapter_for(x: Any) -> Any:
    """Return a module with `view`, `copy`, `copy_many`, `assign` and `grad` for `x`."""
    adapter = _adapter_for_type(x.__class__)
    if adapter is not None:
        return adapter
    from stridecut.arrays.adapters import dlpack, foreign_cpu, foreign_cuda

    return foreign_cuda if dlpack.device_of(x).startswith("cuda") else foreign_cpu
