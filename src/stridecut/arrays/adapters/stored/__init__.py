"""h5py datasets and Zarr arrays: read forward from storage, and finished in memory by NumPy."""

from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import Any

import numpy as np

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.box import Box, box_for
from stridecut.errors import NotExpressibleError, SliceError

type Stored = Any


def chunk_shape(x: Stored) -> tuple[int, ...]:
    return x.chunks or (1,) * x.ndim


def view(x: Any, spec: Spec) -> Any:
    raise NotExpressibleError(
        f"a {checks.kind_of(x)} is in storage, so it has no memory to share; "
        "copy reads only the slice, and assign writes it"
    )


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    return copy_many(x, [spec], None if out is None else [out])[0]


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    shape = _shape(x)
    boxes = [box_for(spec, shape) for spec in specs]
    results = _read(x, boxes)
    if out is None:
        return results
    numpy_adapter.check_outs(out, results)
    return [numpy_adapter.copy(r, ..., target) for r, target in zip(results, out, strict=True)]


def assign(x: Any, spec: Spec, value: Any) -> Any:
    box = box_for(spec, _shape(x))
    if x.file.mode == "r" if _is_hdf5(x) else x.read_only:
        raise SliceError(f"the {checks.kind_of(x)} is read-only; open it with mode 'r+'")
    with checks.converting_value(x.dtype):
        value = np.asarray(value, x.dtype)
    shape = checks.broadcast_shape(value.shape, box.shape)
    if not box.empty:
        value = value.reshape(box.by_input_axis(shape))[(*box.flips, ...)]
        # h5py broadcasts by itself, and would expand a broadcast view. Zarr does neither.
        x[(*box.ranges, ...)] = value if _is_hdf5(x) else np.broadcast_to(value, box.counts)
    return x


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    return numpy_adapter.grad(copy(dy, ...), spec, shape, out)


def _is_hdf5(x: Any) -> bool:
    return hasattr(type(x), "read_direct")


def _shape(x: Any) -> tuple[int, ...]:
    if _is_hdf5(x):
        if not x:
            raise SliceError("the h5py dataset's file is closed")
        if x.shape is None:
            raise SliceError("the h5py dataset is null: it has no shape and no elements")
        if x.dtype.shape:
            raise SliceError(f"each element of the h5py dataset is an array, of dtype {x.dtype}")
    return tuple(x.shape)


def _read(x: Any, boxes: list[Box]) -> list[Any]:
    """Read interleaved slices in one pass, so that each chunk is fetched and decoded once."""
    filled = [box for box in boxes if not box.empty]
    hull = [_hull(ranges) for ranges in zip(*[box.ranges for box in filled], strict=True)]
    if len(filled) < 2 or prod(map(len, hull)) > sum(prod(box.counts) for box in filled):
        return [_read_one(x, box) for box in boxes]
    region = _fetch(x, [slice(r.start, r.stop, r.step) for r in hull])
    return [
        _read_one(x, box) if box.empty else _finish(region[(*_within(box, hull), ...)], box)
        for box in boxes
    ]


def _read_one(x: Any, box: Box) -> Any:
    if box.empty:
        return np.empty(box.shape, x.dtype)
    region = _fetch(x, box.ranges)
    if region.flags.c_contiguous and region.flags.writeable and not box.flipped:
        return region.reshape(box.shape)
    return _finish(region, box)


def _fetch(x: Any, ranges: Sequence[slice]) -> Any:
    return np.asarray(x[(*ranges, ...)], x.dtype)


def _finish(region: Any, box: Box) -> Any:
    return numpy_adapter.copy(region, box.flips).reshape(box.shape)


def _hull(ranges: Sequence[slice]) -> range:
    """Return the shortest range that holds all of these."""
    low = min(r.start for r in ranges)
    steps = [r.step for r in ranges if r.stop - r.start > 1]
    step = gcd(*steps, *[r.start - low for r in ranges])
    return range(low, max(r.stop for r in ranges), step or 1)


def _within(box: Box, hull: Sequence[range]) -> list[slice]:
    return [
        slice(whole.index(r.start), whole.index(r.stop - 1) + 1, r.step // whole.step or 1)
        for r, whole in zip(box.ranges, hull, strict=True)
    ]
