"""`view`. Every other array function starts with one, so it is kept to very few steps."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from stridecut.api.reading import select_known
from stridecut.api.spec import Chain, Spec, ops_of
from stridecut.arrays.dispatch import adapter_for
from stridecut.core.index import Index, to_python
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import SliceError

_MAX_SPECS = 1024
_PYTHON_INDICES = frozenset((tuple, slice, int, type(...)))

_last_index: dict[int, tuple[tuple[int, ...] | None, Any, Spec]] = {}
"""A spec's index and the shape that it is for, or `None` if for any.

The key is the spec's identity, which is quicker than its hash. Holding it keeps that unique.
"""


def view(x: Any, spec: Spec) -> Any:
    """Return a view that shares `x`'s memory: 0-d rather than a scalar, and never a copy.

    Raises `NotExpressibleError` if `x`'s library has no such view.

    >>> view(np.arange(5), "[::-2]")
    array([4, 2, 0])
    """
    if type(x) is not ndarray:
        return _resolved(x, spec) if isinstance(x, ndarray) else adapter_for(x).view(x, spec)
    try:
        if type(spec) in _PYTHON_INDICES:
            taken = x[spec]
            base = taken.base  # an advanced index or a single element has another, or none
            shared = base is x or (base is x.base and base is not None)
            if shared and type(taken) is ndarray and not x.dtype.hasobject:
                return taken
        else:
            shape, index, _ = _last_index[id(spec)]
            if shape is None or shape == x.shape:
                return x[index]
    except Exception:
        pass  # the engine does it, or words the error
    return _resolved(x, spec)


def numpy_indices(spec: Spec, shape: tuple[int, ...]) -> list[Any]:
    """Return the one or two indices that take a spec's slice from an array of this shape."""
    return [_numpy_index(stage) for stage in select_known(spec, shape).stages()]


def _numpy_index(index: Index) -> tuple[object, ...]:
    # An ellipsis makes NumPy return a 0-d view where it would return a scalar.
    return (*index, ...) if all(type(entry) is int for entry in index) else to_python(index)


_cached_indices = lru_cache(maxsize=_MAX_SPECS)(numpy_indices)


def _resolved(x: Any, spec: Spec) -> Any:
    x = np.asarray(x) if isinstance(x, np.matrix) else x  # a matrix would keep rank 2
    shape, immutable = x.shape, isinstance(spec, str | Op | Chain)
    indices = (_cached_indices if immutable else numpy_indices)(spec, shape)
    try:
        for index in indices:
            x = x[index]
    except IndexError as error:  # more axes than NumPy allows
        raise SliceError(f"NumPy cannot hold the result: {error}") from None
    if immutable and len(indices) == 1:
        if len(_last_index) >= _MAX_SPECS:
            _last_index.clear()
        plain = _for_any_shape(spec)
        _last_index[id(spec)] = (shape, indices[0], spec) if plain is None else (None, plain, spec)
    return x


def _for_any_shape(spec: Spec) -> tuple[object, ...] | None:
    match ops_of(spec):
        case (BasicIndex() as op,) if not op.symbols:
            return _numpy_index(op.index)
    return None
