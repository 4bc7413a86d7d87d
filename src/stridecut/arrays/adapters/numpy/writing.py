"""Writing one NumPy array to another: on a kernel where that pays, and otherwise by NumPy."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import batched, combinations

import numpy as np
from numpy import empty, ndarray

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array
from stridecut.arrays.checks import overlap
from stridecut.errors import SliceError
from stridecut.kernels.cpu import transfers
from stridecut.kernels.cpu.options import CHECKED, FRESH, MAX_PAIRS, TINY_BYTES

_TINY_EACH_BYTES = 512


def duplicate(source: ndarray) -> ndarray:
    """Return a row-major copy of a plain `ndarray`."""
    if (fresh := transfers.fresh) and (made := fresh(source)):
        return made[0]
    size = source.nbytes
    if size < TINY_BYTES or not (fresh or transfers.is_due(size)):
        return source.copy()
    result = empty(source.shape, source.dtype)
    write_fresh(result, source)
    return result


def duplicate_all(sources: list[ndarray]) -> list[ndarray]:
    """The same for several of one dtype, which share a job."""
    if len(sources) > MAX_PAIRS:
        return [
            copy
            for part in batched(sources, MAX_PAIRS, strict=False)
            for copy in duplicate_all([*part])
        ]
    size = sum([source.nbytes for source in sources])
    if size >= TINY_BYTES and size >= _TINY_EACH_BYTES * len(sources):
        if transfers.fresh and (made := transfers.fresh(*sources)):
            return made
        if transfers.fresh or transfers.is_due(size):
            targets = [empty(source.shape, source.dtype) for source in sources]
            if transfers.copy_all(targets, sources, size, None, True):
                return targets
    return [source.copy() for source in sources]


def duplicate_any(source: ndarray) -> ndarray:
    """The same for a subclass, which keeps its mask or units."""
    return duplicate(np.asarray(source)) if is_plain(source) else source.copy("C")


def write_fresh(target: ndarray, source: ndarray) -> None:
    """Copy between plain arrays of one shape and dtype. The target was just allocated."""
    size = source.nbytes
    if size < TINY_BYTES or not transfers.copy(target, source, size, FRESH):
        target[...] = source


def write_out(out: Array, source: ndarray) -> ndarray:
    """Copy to a user's `out`, and return it."""
    if type(out) is type(source) is ndarray:
        if out.base is not None:
            _check_distinct(out)
        if write_alike(out, source):
            return out
    check_out(out, source.shape, source.dtype)
    write(out, source)
    return out  # type: ignore[no-any-return]


def write_alike(target: ndarray, source: ndarray) -> bool:
    """Copy between two `ndarray`s, if that needs no check but the quickest. Tell whether it did."""
    size = source.nbytes
    if size >= TINY_BYTES and (done := transfers.copy(target, source, size, 0)) is not None:
        return done
    shape = source.shape
    if target.dtype is not source.dtype or target.shape != shape:
        return False
    if len(shape) == 1 and not (target.flags.forc and source.flags.forc):
        return False  # on one axis, NumPy misses some overlaps of unlike strides
    try:
        target[...] = source
    except ValueError:  # read-only
        return False
    return True


def write(target: ndarray, source: ndarray) -> None:
    """Copy between arrays of one shape and dtype, as if all were read before any is written."""
    if overlap(target, source):
        source = duplicate_any(source)
    size = source.nbytes
    if not (
        size >= TINY_BYTES
        and takes_bytes(target)
        and is_plain(source)
        and transfers.copy(target, source, size, CHECKED)
    ):
        target[...] = source


def is_plain(x: object) -> bool:
    """Whether bytes are all there is to an array: no references, masks or units."""
    return (type(x) is ndarray or type(x) is np.memmap) and not x.dtype.hasobject


def takes_bytes(target: ndarray) -> bool:
    return is_plain(target) and not (target.dtype.names is not None and _has_holes(target.dtype))


@lru_cache(maxsize=64)
def _has_holes(dtype: np.dtype) -> bool:
    """Whether a record has bytes outside its fields, which may belong to another view."""
    if dtype.fields is None:
        return bool(dtype.subdtype and _has_holes(dtype.base))
    end = 0
    for field, offset, *_ in sorted(dtype.fields.values(), key=lambda entry: entry[1]):
        if offset > end or _has_holes(field):
            return True
        end = max(end, offset + field.itemsize)
    return end < dtype.itemsize


def allocate(
    like: ndarray, shape: tuple[int, ...], dtype: np.dtype, zeroed: bool = False
) -> ndarray:
    """Return a new array, with a mask if `like` has one."""
    try:
        if checks.has_mask(like):
            kept = getattr(like, "fill_value", None) if like.dtype == dtype else None
            return np.ma.MaskedArray(np.zeros(shape, dtype), mask=False, fill_value=kept)
        return np.zeros(shape, dtype) if zeroed else empty(shape, dtype)
    except ValueError as error:
        raise SliceError(f"NumPy cannot hold an array of shape {shape}: {error}") from None


_check_layout = lru_cache(maxsize=64)(checks.check_distinct_elements)


def check_out(out: object, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not isinstance(out, ndarray):
        raise SliceError(f"out must be a NumPy array, not {checks.kind_of(out)}")
    checks.check_out(out, shape, dtype)
    check_writable("out", out)
    _check_distinct(out)


def _check_distinct(out: ndarray) -> None:
    if not out.flags.forc:
        _check_layout("out", out.shape, out.strides, out.itemsize)


def check_writable(role: str, target: ndarray) -> None:
    if not target.flags.writeable:
        raise SliceError(f"{role} is read-only")


def check_outs(outs: Sequence[ndarray], results: Sequence[ndarray]) -> None:
    """Refuse outputs that could not each hold their result."""
    for out, result in zip(outs, results, strict=True):
        check_out(out, result.shape, result.dtype)
    if all([out.flags.owndata for out in outs]) and len(set(map(id, outs))) == len(outs):
        return
    if len(outs) <= 8:
        suspects: Iterable[tuple[ndarray, ndarray]] = combinations(outs, 2)
    else:  # only those whose extents meet are compared
        extents = sorted((np.lib.array_utils.byte_bounds(t), i) for i, t in enumerate(outs))
        suspects = (
            (outs[i], outs[j])
            for position, ((_, end), i) in enumerate(extents)
            for _, j in extents[position + 1 : bisect_left(extents, ((end,),))]
        )
    if any(overlap(a, b) for a, b in suspects):
        raise SliceError("two arrays in out share memory, so one slice would overwrite another")
