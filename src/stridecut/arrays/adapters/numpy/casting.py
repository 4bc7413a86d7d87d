"""`dtype`, `scale` and `shift` on NumPy arrays: reading them, and NumPy's way of applying them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast
from stridecut.errors import SliceError, quoted
from stridecut.kernels.cpu.transfers import BFLOAT16

_BLOCK = 64 * 1024  # elements, so that a block's passes meet in cache
_FLOAT32 = np.dtype(np.float32)


class Conversion(NamedTuple):
    """A cast, checked against its slice. The terms are at that rank, in the working dtype."""

    dtype: np.dtype
    scale: ndarray | None
    shift: ndarray | None


def read_dtype(dtype: Array) -> np.dtype:
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8_")):
        with suppress(ImportError):
            import ml_dtypes  # noqa: F401 (it teaches NumPy these names)
    try:
        read: np.dtype = np.dtype(dtype)
    except TypeError, ValueError, SyntaxError:
        raise SliceError(
            f"dtype is {quoted(dtype)}, which NumPy does not know; give a name such as 'float32' "
            "(bfloat16 needs the ml_dtypes package)"
        ) from None
    if read.shape:
        raise SliceError(f"dtype {read} has a shape of its own; give {read.base} instead")
    return read


def read_cast(cast: Cast | None, source: np.dtype, shape: tuple[int, ...]) -> Conversion | None:
    """Return what a cast does to slices of this dtype and shape, or `None` if nothing."""
    if cast is None:
        return None
    dtype = source if cast.dtype is None else read_dtype(cast.dtype)
    if cast.scale is None and cast.shift is None:
        return None if dtype == source else Conversion(dtype, None, None)
    if dtype.kind != "f":
        batches.check_floating(cast, dtype, dtype == BFLOAT16 or batches.is_floating(dtype))
    work = _FLOAT32 if dtype.itemsize == 2 else dtype
    return Conversion(
        dtype,
        None if cast.scale is None else batches.read_term(cast.scale, "scale", work, shape),
        None if cast.shift is None else batches.read_term(cast.shift, "shift", work, shape),
    )


def read_fill(fill: object, dtype: np.dtype, shape: tuple[int, ...]) -> ndarray:
    if dtype != BFLOAT16:
        return batches.read_fill(fill, dtype, shape)
    exact = batches.read_fill(fill, _FLOAT32, shape)
    held = _to_bfloat16(exact)
    if not np.array_equal(np.isfinite(_astype(held, _FLOAT32)), np.isfinite(exact)):
        raise SliceError(f"fill is {quoted(fill)}, which the result's dtype, bfloat16, cannot hold")
    return held


def may_fail(source: np.dtype, conversion: Conversion) -> bool:
    """Whether NumPy may refuse an element, or needs them all to settle the result's dtype."""
    return not all(
        dtype.kind in "biufc" or dtype == BFLOAT16 or batches.is_floating(dtype)
        for dtype in (source, conversion.dtype)
    )


def convert(source: ndarray, conversion: Conversion) -> ndarray:
    """Return the result as a new array. This is what the kernels must equal, bit for bit."""
    dtype, scale, shift = conversion
    with np.errstate(all="ignore"), checks.converting_value(dtype, "the slice"):
        for term, operation in ((scale, np.multiply), (shift, np.add)):
            if term is not None:
                source = np.asanyarray(operation(_astype(source, term.dtype), term))
        return _astype(source, dtype)


def convert_into(target: ndarray, source: ndarray, conversion: Conversion) -> None:
    """Write the result block by block, so that no temporary is large."""
    if source.size <= _BLOCK:
        target[...] = convert(source, conversion)
        return
    axis = next(axis for axis, size in enumerate(source.shape) if size > 1)
    step = max(_BLOCK * source.shape[axis] // source.size, 1)
    for start in range(0, source.shape[axis], step):
        part = (*[slice(None)] * axis, slice(start, start + step))
        convert_into(target[part], source[part], within(conversion, part))


def within(conversion: Conversion, part: tuple[slice, ...]) -> Conversion:
    """Return the conversion for a part of the slice."""

    def cut(term: ndarray | None) -> ndarray | None:
        if term is None or term.size == 1:
            return term
        axes = zip(part, term.shape, strict=False)
        return term[tuple([taken if size > 1 else slice(None) for taken, size in axes])]

    return Conversion(conversion.dtype, cut(conversion.scale), cut(conversion.shift))


def _astype(x: ndarray, dtype: np.dtype) -> ndarray:
    if x.dtype == BFLOAT16 != dtype:
        x = np.asarray(x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if dtype == BFLOAT16 != x.dtype:
        return _to_bfloat16(x.astype(np.float32))
    if dtype.itemsize == 2 and "bfloat16" in (x.dtype.type.__name__, dtype.type.__name__):
        x = x.astype(np.float32)  # as PyTorch and JAX do, where ml_dtypes has ways of its own
    return x.astype(dtype, copy=False)


def _to_bfloat16(x: ndarray) -> ndarray:
    """Round to the nearest, ties to even; a NaN keeps only its sign, as in ml_dtypes."""
    bits = x.view(np.uint32)
    with np.errstate(over="ignore"):
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(x != x, bits >> 16 & 0x8000 | 0x7FC0, rounded).astype(np.uint16).view(BFLOAT16)
