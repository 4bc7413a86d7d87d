"""Dask arrays. Nothing is computed, and a result depends only on the chunks that it touches."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

import numpy as np

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.box import box_for
from stridecut.errors import SliceError
from stridecut.extras import require

da = require("dask.array", "dask")

_LAZY = "a Dask array is lazy; pass the result to dask.array.store"


def view(x: Any, spec: Spec) -> Any:
    box = box_for(spec, _shape(x))
    if box.empty:
        return da.empty_like(x, shape=box.shape, chunks=-1)
    # Dask answers an identity with `x` itself, which a later `assign` would change.
    return x[box.ranges][box.flips].reshape(box.shape).copy()


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    checks.refuse_out(out, _LAZY)
    taken = view(x, spec)
    return taken.map_blocks(_copy_block, meta=taken._meta)


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    checks.refuse_out(out, _LAZY)
    return [copy(x, spec) for spec in specs]  # computed together, they share each chunk


def assign(x: Any, spec: Spec, value: Any) -> Any:
    box = box_for(spec, _shape(x))
    if not isinstance(value, da.Array):
        with checks.converting_value(x.dtype):
            value = np.array(value, x.dtype, subok=True)  # a copy, since it is read only later
    shape = checks.broadcast_shape(_shape(value), box.shape)
    if not box.empty:
        x[(*box.ranges, ...)] = value.reshape(box.by_input_axis(shape))[(*box.flips, ...)]
    return x


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    checks.refuse_out(out, _LAZY)
    sizes = checks.known_shape(shape)
    checks.check_gradient(dy, box_for(spec, sizes).shape)
    # Dask cannot size chunks of objects, or of nothing, by itself.
    chunks = -1 if dy.dtype.hasobject or 0 in sizes else "auto"
    return assign(da.zeros_like(dy, shape=sizes, chunks=chunks), spec, dy)


def _shape(x: Any) -> tuple[int, ...]:
    if any(map(isnan, x.shape)):
        raise SliceError(
            f"the Dask array has unknown sizes {x.shape}; call its compute_chunk_sizes() first"
        )
    return tuple(map(int, x.shape))


def _copy_block(block: Any) -> Any:
    if type(block) is np.ndarray:
        return numpy_adapter.copy(block, ...)
    return block.copy() if hasattr(block, "ndim") else block  # a 0-d block may be a bare object
