"""Running copies on kernels. Each function tells whether it did; if not, NumPy is to do the work.

Nothing of the compiler is loaded until the copies left to NumPy have earned it.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import ndarray

from stridecut import raw_memory
from stridecut.kernels.cpu import earning
from stridecut.kernels.cpu.options import CHECKED, FRESH, MATES, SHARED_BYTES, STREAMING, UNIT_SHIFT
from stridecut.kernels.cpu.pattern import ITEM_SIZES, ElementCast
from stridecut.kernels.cpu.threads import cache_bytes

if TYPE_CHECKING:
    from stridecut.kernels.cpu import library, pool, tables

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""Stands for bfloat16, which NumPy lacks, in views of other libraries' arrays."""

_STREAM_BYTES = 2 << 20
_WEIGH_BYTES = 16 << 20
_NEW_GRADIENT_BYTES = 1 << 20
_MAX_REMEMBERED = 1024

type Conversion = tuple[np.dtype, ndarray | None, ndarray | None] | None
"""The result's dtype, and a scale and a shift of float32 at the slice's rank."""

run: Callable[..., bool | bytes] | None = None
"""The entry for pairs of arrays, once it is compiled."""
fresh: Callable[..., list[ndarray] | None] | None = None
"""The one that copies to new arrays, if it has every kernel that they need."""
_enabled = earning.MODE != "never" and raw_memory.SOUND
_unweighed = 0
_missed_seconds = 0.0
_written: dict[int, int] = {}
_clock = 0
_gradients_seen: set[int] = set()


def is_due(size: int) -> bool:
    """Whether to weigh a copy that has no kernel. Only a sample is, which stands for the others."""
    global _unweighed
    if _unweighed + size >= _WEIGH_BYTES or earning.MODE == "always":
        return _enabled
    _unweighed += size
    return False


def _load() -> None:
    global run, fresh, _enabled, library, pool, tables
    try:
        from stridecut.kernels.cpu import library, pool, tables
    except RuntimeError, OSError, MemoryError:  # such as where executable memory is denied
        _enabled = False
    else:
        run, fresh = pool.pairs, pool.fresh


def _attempt(
    call: Callable[[], bool | bytes], size: int, dst: ndarray, src: ndarray, extra: float = 0
) -> bool | None:
    """Make a call to the entry, after compiling whatever it needs and has earned.

    The job has `size` bytes like those of this pair, and saves `extra` more nanoseconds on each.
    """
    global _unweighed, _missed_seconds

    def seconds(weighed: int) -> float:
        shared = size * (size >= SHARED_BYTES)
        return (earning.saving(dst, src, shared) + extra) * weighed / 1e9

    credit: float | None = None
    if run is None:
        if not is_due(size):
            return None
        _missed_seconds += (credit := seconds(_unweighed + size))
        _unweighed = 0
        if _missed_seconds < earning.LOAD_SECONDS and earning.MODE != "always":
            return None
        earning.uninterrupted(_load)
        if run is None:
            return None
        credit += earning.KERNEL_SECONDS
    while isinstance(outcome := call(), bytes):
        if credit is None:
            credit = seconds(size) + earning.MISS_SECONDS
        if (credit := library.earn(outcome, credit)) is None:
            return None
    return outcome


def _streaming(out: ndarray, size: int, new: bool) -> int:
    """Return `STREAMING` if an output cannot be in cache, so that reading it first would be waste.

    It cannot if the copy outgrows the cache, or if a cacheful has moved since we last wrote it.
    """
    global _clock
    if new or size < _STREAM_BYTES or not _enabled:
        return 0
    address = raw_memory.address_of(out)
    if len(_written) >= _MAX_REMEMBERED:
        _written.clear()
    since = _clock - _written.get(address, _clock)
    _written[address] = _clock = _clock + 2 * size
    return STREAMING * (since + 2 * size > cache_bytes())


def copy(dst: ndarray, src: ndarray, size: int, options: int) -> bool | None:
    """Copy `size` bytes. Unless `CHECKED`, the arrays may be any two.

    `False` says that they are not alike and apart, and `None` only that no kernel is at hand.
    """
    if size >= _STREAM_BYTES:
        options |= _streaming(dst, size, options == FRESH)
    if run is None:
        if not is_due(size) or dst.shape != src.shape:
            return None
    elif type(outcome := run(options, None, src, dst)) is bool:
        return outcome
    return _copy_when_earned(dst, src, size, options)


def _copy_when_earned(dst: ndarray, src: ndarray, size: int, options: int) -> bool | None:
    """Apart from `copy`, since a closure there would slow every call."""
    return _attempt(lambda: pool.pairs(options, None, src, dst), size, dst, src)


class _Casting(NamedTuple):
    cast: ElementCast | None
    terms: ndarray | None
    """The scales, and then the shifts, along a new first axis."""
    saving: float


_PLAIN = _Casting(None, None, 0)


@lru_cache(maxsize=64)
def _name(dtype: np.dtype) -> str:
    name = "bfloat16" if dtype == BFLOAT16 else dtype.name
    return name if name in ITEM_SIZES and dtype.isnative else ""


def _casting(source: np.dtype, conversion: Conversion) -> _Casting | None:
    """Return a conversion as kernels take it, or `None` if they have no such cast."""
    if conversion is None:
        return _PLAIN
    dtype, scale, shift = conversion
    cast = ElementCast(_name(source), _name(dtype), scale is not None, shift is not None)
    if not cast.source or "float" not in cast.target:
        return None
    given = [term for term in (scale, shift) if term is not None]
    saving = earning.CAST_ELEMENT * (1 + len(given)) / dtype.itemsize
    if not given:
        return _Casting(cast, None, saving)
    terms = np.array(given if given[0].shape == given[-1].shape else np.broadcast_arrays(*given))
    # Which of two NaNs a product keeps is NumPy's own affair.
    return None if np.isnan(terms).any() else _Casting(cast, terms, saving)


def copy_all(
    dsts: Sequence[ndarray], srcs: Sequence[ndarray], size: int, conversion: Conversion, new: bool
) -> bool:
    """Copy checked pairs, of `size` bytes together, as one job."""
    if (casting := _casting(srcs[0].dtype, conversion)) is None:
        return False
    options = CHECKED | _streaming(dsts[0], size, new) | (0 if casting.cast else MATES)

    def call() -> bool | bytes:
        unit = tables.cast_unit(casting.cast) << UNIT_SHIFT
        return pool.pairs(options | unit, casting.terms, *srcs, *dsts)

    return bool(_attempt(call, size, dsts[0], srcs[0], casting.saving))


def copy_placed(
    dst: ndarray,
    items: ndarray,
    src: ndarray,
    offsets: ndarray | int,
    conversion: Conversion,
    new: bool,
) -> bool:
    """Fill each of `dst[items]` from the corner of `src`, moved on by its offset in bytes."""
    if (casting := _casting(src.dtype, conversion)) is None:
        return False
    first = dst[0, ...]
    options = _streaming(dst, size := first.nbytes * len(items), new)

    def call() -> bool | bytes:
        table = tables.window_box(dst, src, casting.terms, tables.cast_unit(casting.cast))
        places = tables.places(items * dst.strides[0], offsets)
        return pool.boxes(options, casting.terms, src, dst, table, places)

    return bool(_attempt(call, size, first, src, casting.saving + earning.WINDOW / first.nbytes))


def copy_boxes(
    dst: ndarray,
    items: ndarray,
    dst_corners: ndarray,
    src: ndarray,
    src_corners: ndarray,
    counts: ndarray,
    conversion: Conversion,
) -> bool:
    """Copy a box of `src` into each of `dst[items]`. The tables have a column for each axis."""
    if (casting := _casting(src.dtype, conversion)) is None:
        return False
    first = dst[0, ...]

    def call() -> bool | bytes:
        unit = tables.cast_unit(casting.cast)
        table = tables.window_box(dst, src, casting.terms, unit).repeat(len(items), 0)
        levels = tables.axes_of(table)
        levels[..., 0] = counts
        _, dst_strides, src_strides, term_strides = levels[0].T
        table[:, 1] = dst_corners @ dst_strides + items * dst.strides[0]
        table[:, 2], table[:, 3] = src_corners @ src_strides, dst_corners @ term_strides
        return pool.boxes(0, casting.terms, src, dst, table, None)

    extra = casting.saving + earning.PADDED_WINDOW / first.nbytes
    return bool(_attempt(call, first.nbytes * len(items), first, src, extra))


def gradient(whole: ndarray, part: ndarray, src: ndarray, new: bool, zeroed: bool) -> bool:
    """Copy `src` to `part`, a non-empty view of the dense array `whole`, and clear the rest."""
    if not _enabled:
        return False
    size, origin = whole.nbytes, raw_memory.address_of(part) - raw_memory.address_of(whole)
    layout = (part.shape, part.strides, src.strides, part.itemsize, origin, size, zeroed)
    if (
        size < _NEW_GRADIENT_BYTES
        and earning.MODE != "always"
        and hash(layout) not in _gradients_seen
    ):
        if len(_gradients_seen) >= _MAX_REMEMBERED:
            _gradients_seen.clear()
        _gradients_seen.add(hash(layout))
        return False  # two passes are quicker than making a table that is used once
    options = _streaming(whole, size, new)

    def call() -> bool | bytes:
        table, may_stream = tables.gradient(*layout)
        return pool.boxes(options * may_stream, None, src, whole, table, None)

    # Until the compiler is loaded, the copy that stands in for this one does the earning.
    return (run is not None or earning.MODE == "always") and bool(
        _attempt(call, src.nbytes, part, src, earning.CLEARED_BYTE)
    )
