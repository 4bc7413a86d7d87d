"""Choosing the adapter for an array. A library is recognised only if it is already imported."""

import sys
from functools import cache

from stridecut.arrays.adapter import Adapter, Array
from stridecut.lazy import load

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


_MAX_TYPES = 128
_by_type: dict[type, Adapter] = {}


def adapter_for(x: object) -> Adapter:
    try:
        return _by_type[type(x)]
    except KeyError:
        return _find_adapter(x)


def _find_adapter(x: object) -> Adapter:
    for library, name, adapter in _ADAPTERS:
        if issubclass(x.__class__, getattr(sys.modules.get(library), name, ())):
            found: Adapter = _load(adapter)
            if len(_by_type) < _MAX_TYPES and x.__class__ is type(x):  # a proxy may stand for any
                _by_type[type(x)] = found
            return found
    on_gpu = _load("dlpack").device_of(x).startswith("cuda")
    foreign: Adapter = _load("foreign_cuda" if on_gpu else "foreign_cpu")
    return foreign


@cache
def _load(name: str) -> Array:
    return load(f"arrays.adapters.{name}")
