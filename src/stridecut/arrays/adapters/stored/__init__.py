"""h5py datasets and Zarr arrays: read forward from storage, and finished in memory."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy import ndarray

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Spec
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.box import Box, box_for
from stridecut.arrays.adapters.chunks import axes_of
from stridecut.arrays.adapters.items import each_item
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.numpy.casting import Conversion
from stridecut.arrays.adapters.numpy.writing import check_out, check_outs, write_out
from stridecut.arrays.adapters.stored.assigning import assign
from stridecut.arrays.adapters.stored.gathering import windows
from stridecut.arrays.adapters.stored.kinds import Dataset, is_crop, shape_of
from stridecut.arrays.adapters.stored.reading import Wanted, read_all
from stridecut.errors import NotExpressibleError

__all__ = ["assign", "copy", "copy_many", "grad", "stack", "view", "windows"]


def view(x: Dataset, spec: Spec) -> object:
    raise NotExpressibleError(
        f"a {checks.kind_of(x)} is in storage, so it has no memory to share; "
        "copy reads only the slice, and assign writes it"
    )


def copy(x: Dataset, spec: Spec, out: object = None, cast: Cast | None = None) -> ndarray:
    if out is None and cast is None and is_crop(spec):
        with suppress(IndexError, ValueError, TypeError, OverflowError, RuntimeError):
            taken = x[spec]  # if that fails, the way below words the error
            if isinstance(taken, ndarray | np.generic) and taken.dtype == x.dtype != object:
                taken = np.asarray(taken, order="C")
                return taken if taken.flags.writeable else taken.copy()
    box = box_for(spec, shape_of(x))
    conversion = casting.read_cast(cast, x.dtype, box.shape)
    if conversion is not None and casting.may_fail(x.dtype, conversion):
        return numpy_adapter.copy(copy(x, spec), ..., out, cast)
    result = _target(out, box.shape, conversion.dtype if conversion else x.dtype)
    read_all(x, _wanted(box, result, conversion))
    return _finish(out, result)


def copy_many(x: Dataset, specs: list[Spec], out: Sequence[Array] | None = None) -> list[ndarray]:
    shape = shape_of(x)
    boxes, outs = [box_for(spec, shape) for spec in specs], out or [None] * len(specs)
    if out is not None:
        check_outs(out, [np.broadcast_to(np.empty((), x.dtype), box.shape) for box in boxes])
    results = [_target(each, box.shape, x.dtype) for each, box in zip(outs, boxes, strict=True)]
    read_all(x, [one for each in map(_wanted, boxes, results, strict=True) for one in each])
    return list(map(_finish, outs, results, strict=True))


def stack(xs: list[Dataset], specs: list[Spec], out: object, cast: Cast | None) -> ndarray:
    boxes = each_item(lambda x, spec: box_for(spec, shape_of(x)), xs, specs)
    batches.check_alike([box.shape for box in boxes], [x.dtype for x in xs])
    shape, dtype = boxes[0].shape, xs[0].dtype
    conversion = casting.read_cast(cast, dtype, shape)
    if conversion is not None and casting.may_fail(dtype, conversion):
        return numpy_adapter.copy(stack(xs, specs, None, None), ..., out, cast)
    result = _target(out, (len(xs), *shape), conversion.dtype if conversion else dtype)
    for item, (x, box) in enumerate(zip(xs, boxes, strict=True)):
        read_all(x, _wanted(box, result[item, ...], conversion))
    return _finish(out, result)


def grad(dy: Dataset, spec: Spec, shape: Iterable[int], out: object = None) -> ndarray:
    return numpy_adapter.grad(copy(dy, ...), spec, shape, out)


def _target(out: object, shape: tuple[int, ...], dtype: np.dtype) -> ndarray:
    """Return the array to read into: `out`, unless it has rules of its own, such as a mask."""
    if out is not None:
        check_out(out, shape, dtype)
    return np.asarray(out) if type(out) in (ndarray, np.memmap) else np.empty(shape, dtype)


def _finish(out: Array, result: ndarray) -> ndarray:
    if out is None:
        return result
    return out if type(out) in (ndarray, np.memmap) else write_out(out, result)


def _wanted(box: Box, target: ndarray, conversion: Conversion | None = None) -> list[Wanted]:
    if box.empty:
        return []
    if conversion is not None:
        terms = [t if t is None else t.reshape(box.by_input_axis(t.shape)) for t in conversion[1:]]
        conversion = Conversion(conversion.dtype, *terms)
    return [Wanted(axes_of(box), target.reshape(box.counts, copy=False), conversion)]
