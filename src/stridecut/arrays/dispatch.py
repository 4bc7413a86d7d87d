"""Choosing the adapter for an array. A library is recognised only if it is already imported."""

import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from stridecut.arrays.deferred import traced_as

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


def _find_adapter(x: Any) -> Any:
    adapter = _adapter_for_type(x.__class__)
    if adapter is not None:
        return adapter
    from stridecut.arrays.adapters import dlpack, foreign_cpu, foreign_cuda

    return foreign_cuda if dlpack.device_of(x).startswith("cuda") else foreign_cpu


def _adapter_in_graph(x: Any) -> Any:
    import torch

    from stridecut.arrays.adapters.torch import compiled

    return compiled if isinstance(x, torch.Tensor) else _find_adapter(x)


def _index_in_graph(self: Any, item: Any) -> Any:
    return (item,) if self.maketuple and not isinstance(item, tuple) else item


# `torch.compile` refuses to trace NumPy's code, which would rule out specs written as `np.s_[...]`.
traced_as(_index_in_graph)(type(np.s_).__getitem__)


@traced_as(_adapter_in_graph)
def adapter_for(x: Any) -> Any:
    """Return a module with `view`, `copy`, `copy_many`, `assign` and `grad` for `x`."""
    return _find_adapter(x)
