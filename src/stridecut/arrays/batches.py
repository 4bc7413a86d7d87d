"""The checks of `stack`, `windows` and casts that are the same for every array library."""

from collections.abc import Sequence
from functools import reduce
from operator import index

import numpy as np

from stridecut.arrays.adapter import Array, Cast, Windows
from stridecut.arrays.checks import Sizes, broadcast_shape, has_mask, kind_of
from stridecut.errors import LimitError, SliceError, quoted

_FAR = 2**62


def check_alike(shapes: Sequence[Sizes], dtypes: Sequence[object]) -> None:
    """Refuse slices that cannot be stacked, naming the first that differs."""
    for item, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True)):
        if dtype != dtypes[0]:
            raise SliceError(
                f"item {item} has dtype {dtype}, but item 0 has {dtypes[0]}; "
                "the arrays must have one dtype"
            )
        if tuple(shape) != tuple(shapes[0]):
            raise SliceError(
                f"the slice of item {item} has shape {tuple(shape)}, but that of item 0 has "
                f"{tuple(shapes[0])}; the slices must have one shape"
            )


def check_floating(cast: Cast, dtype: object, floating: bool) -> None:
    if not floating and (cast.scale is not None or cast.shift is not None):
        raise SliceError(
            f"scale and shift need a floating dtype, but the result has {dtype}; "
            "give one, such as dtype='float32'"
        )


def read_windows(starts: object, size: object, axes: object, fill: object) -> Windows:
    sizes = _integers(size, "size")
    if any([length < 0 for length in sizes]):
        raise SliceError(f"size {sizes} has a negative length")
    named = tuple(range(len(sizes))) if axes is None else _integers(axes, "axes")
    if len(named) != len(sizes):
        raise SliceError(f"size {sizes} needs one length for each of axes {named}")
    return Windows(starts, sizes, named, fill)


def _integers(value: Array, role: str) -> tuple[int, ...]:
    listed = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) == 1
    items = tuple(value) if listed else (value,)
    try:
        if not any([isinstance(item, bool) for item in items]):
            # A size that a tracer keeps symbolic says so, and would be fixed by `index`.
            return tuple([i if type(i) is int or hasattr(i, "node") else index(i) for i in items])
    except TypeError:
        pass
    raise SliceError(f"{role} must be an integer or a tuple of integers, not {quoted(value)}")


def window_axes(windows: Windows, shape: Sizes) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the axes counted from the front, and the shape of one window of this array."""
    rank = len(shape)
    for axis in windows.axes:
        if not -rank <= axis < rank:
            raise SliceError(
                f"the windows need axis {axis}, but the array has shape {tuple(shape)}"
            )
    axes = tuple([axis % rank for axis in windows.axes])
    if len(set(axes)) < len(axes):
        raise SliceError(f"axes {windows.axes} names an axis twice; each may appear once")
    lengths = dict(zip(axes, windows.size, strict=True))
    return axes, tuple([lengths.get(axis, size) for axis, size in enumerate(shape)])


def check_starts(windows: Windows, shape: Sizes, dtype: object, integral: bool) -> None:
    """Refuse starts of this shape and dtype unless they reshape to `(N, len(windows.size))`."""
    count = len(windows.size)
    if not (len(shape) == 2 and shape[1] == count) and not (
        len(shape) == 1 and (count == 1 or shape[0] == 0)
    ):
        raise SliceError(
            f"starts has shape {tuple(shape)}, but size {windows.size} needs (N, {count}): "
            "a row for each window, with a start for each length in size"
        )
    if not integral and shape[0] != 0:
        raise SliceError(f"starts must hold integers, not {dtype}")


def read_starts(windows: Windows, shape: Sizes) -> tuple[np.ndarray, np.ndarray | None]:
    """Return starts that NumPy can read as int64 `(N, k)`, and which windows leave the array.

    That is `None` if none does, and refused without `fill`. A start that is far outside comes
    back just outside, so that arithmetic on it cannot overflow.
    """
    try:
        given = _unmasked(windows.starts)
    except (TypeError, ValueError) as error:
        raise SliceError(f"starts must be an array of integers: {error}") from None
    check_starts(windows, given.shape, given.dtype, given.dtype.kind in "iu")
    given = given.reshape(len(given), len(windows.size))
    lengths = [shape[axis] for axis in windows.axes]
    if max(windows.size, default=0) >= _FAR:
        raise LimitError(f"size {quoted(windows.size)} is past the limit of {_FAR - 1:,} a side")
    vast = given.dtype.kind == "u" and given.itemsize == 8
    starts = (np.minimum(given, _FAR) if vast else given).astype(np.int64)
    axes = zip(starts.view(np.uint64).T, lengths, windows.size, strict=True)
    beyond = [column > length - size for column, length, size in axes]  # a negative start is vast
    outside = reduce(np.logical_or, beyond) if beyond else np.zeros(0, bool)
    if not np.count_nonzero(outside):
        return starts, None
    if windows.fill is None:
        item = int(outside.argmax())
        for start, size, axis in zip(given[item].tolist(), *windows[1:3], strict=True):
            if not 0 <= start <= shape[axis] - size:
                raise SliceError(
                    f"window {item} covers {start} to {start + size} on axis {axis}, outside the "
                    f"array's 0 to {shape[axis]}; give fill to pad it"
                )
    rows = np.flatnonzero(outside)
    starts[rows] = starts[rows].clip([-size for size in windows.size], lengths)
    return starts, outside


def read_fill(fill: object, dtype: np.dtype, shape: Sizes) -> np.ndarray:
    """Return `fill` in the result's dtype, at a window's rank. Only floats may be rounded."""
    try:
        if dtype.names and isinstance(fill, tuple | list):  # a tuple is one record
            given = np.asarray(fill, [(name, object) for name in dtype.names])
        else:
            given = _unmasked(fill, dtype if dtype.kind == "O" else None)
        with np.errstate(all="ignore"):
            held = _exactly(given, dtype)
    except TypeError, ValueError, OverflowError:
        raise SliceError(
            f"fill is {quoted(fill)}, which the result's dtype, {dtype}, cannot hold"
        ) from None
    return held.reshape(broadcast_shape(held.shape, shape, "fill"))


def _exactly(given: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast values, raising `ValueError` or `TypeError` if more than rounding changes them."""
    if dtype.names:
        held = np.zeros(given.shape, dtype)
        parts = [given[name] for name in given.dtype.names or ()] or [given] * len(dtype.names)
        for name, part in zip(dtype.names, parts, strict=True):
            spread = (...,) + (None,) * (held[name].ndim - (part := np.array(part.tolist())).ndim)
            held[name] = _exactly(part, dtype[name].base)[spread]
        return held
    if is_floating(dtype) or dtype.kind == "c":
        given = given if given.dtype.kind == dtype.kind == "c" else _real(given)
        held = given.astype(dtype)
        fits = np.isnan(held) == np.isnan(given), np.isinf(held) == np.isinf(given)
        # The smallest floating types have no infinity, and stop at their greatest value.
        stopped = dtype.itemsize == 1 and np.any(abs(given) > 2 * abs(held.astype(float)) + 1)
        same = np.all(fits) and not stopped
    elif dtype.kind in "Mm":
        held = given.astype(dtype)
        same = given.dtype.kind in "SUO" or np.all(
            (held.astype(given.dtype) == given) | (held != held)
        )
    else:
        held = given if given.dtype.kind == "c" and dtype.kind != "O" else given.astype(dtype)
        same = held.dtype == dtype and (dtype.kind == "O" or held.tolist() == given.tolist())
    if not same:
        raise ValueError
    return held


def read_term(value: object, role: str, dtype: np.dtype, shape: Sizes) -> np.ndarray:
    """Return `scale` or `shift` as a new array of the working dtype, at a slice's rank."""
    try:
        with np.errstate(over="ignore"):
            term = _real(_unmasked(value)).astype(dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise SliceError(f"{role}, a {kind_of(value)}, must hold real numbers: {error}") from None
    return term.reshape(broadcast_shape(term.shape, shape, role))


def _unmasked(value: object, dtype: Array = None) -> np.ndarray:
    if has_mask(value) and np.ma.is_masked(value):
        raise ValueError("some of it is masked")
    return np.asarray(value, dtype)


def _real(given: np.ndarray) -> np.ndarray:
    if given.dtype.kind == "O":  # such as a fraction; NumPy would read None as NaN
        return np.asarray(np.vectorize(float, [float])(given))
    if given.dtype.kind not in "biuf" and not is_floating(given.dtype):
        raise ValueError(f"it holds {given.dtype}")
    return given


def is_floating(dtype: np.dtype) -> bool:
    """Whether it is a real floating type, of NumPy's own or of ml_dtypes."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)
