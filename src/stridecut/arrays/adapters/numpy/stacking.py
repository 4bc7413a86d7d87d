"""Batches of NumPy arrays: many slices or windows written as one job, and cast on the way."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from stridecut.arrays import batches
from stridecut.arrays.adapter import Array, Cast, Spec, Windows
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.numpy.casting import Conversion, convert_into, read_cast
from stridecut.arrays.adapters.numpy.views import view, views_of_each
from stridecut.arrays.adapters.numpy.writing import (
    allocate,
    check_out,
    duplicate_any,
    is_plain,
    takes_bytes,
    write_out,
)
from stridecut.arrays.checks import has_mask, overlap
from stridecut.kernels.cpu import transfers
from stridecut.kernels.cpu.options import MAX_PAIRS, TINY_BYTES

_WINDOWS = 16 * 1024
_GATHERED_BYTES = 256 * 1024


def write_all(
    targets: Sequence[ndarray],
    sources: Sequence[ndarray],
    conversion: Conversion | None,
    fresh: bool,
) -> None:
    """Write checked slices of one dtype to targets that overlap neither them nor each other."""
    if not sources:
        return
    kinds = {*map(type, targets), *map(type, sources)}
    plain = kinds <= {ndarray, np.memmap} and takes_bytes(targets[0]) and is_plain(sources[0])
    for first in range(0, len(sources), MAX_PAIRS):
        dsts, srcs = targets[first : first + MAX_PAIRS], sources[first : first + MAX_PAIRS]
        size = sum([dst.nbytes for dst in dsts])
        if plain and size >= TINY_BYTES and transfers.copy_all(dsts, srcs, size, conversion, fresh):
            continue
        for target, source in zip(dsts, srcs, strict=True):
            _write(target, source, conversion)


def _write(target: ndarray, source: ndarray, conversion: Conversion | None) -> None:
    if conversion is None:
        target[...] = source
    else:
        convert_into(target, source, conversion)


def _result(like: ndarray, shape: tuple[int, ...], dtype: np.dtype, out: Array) -> ndarray:
    if out is None:
        return allocate(like, shape, dtype)
    check_out(out, shape, dtype)
    if has_mask(out) and out.mask is np.ma.nomask:
        out.mask = False  # or the views through which it is written would share no mask with it
    return np.asarray(out) if isinstance(out, np.matrix) else out


def converted(source: ndarray, out: Array, cast: Cast) -> ndarray:
    """`copy`, with a cast."""
    conversion = read_cast(cast, source.dtype, source.shape)
    if conversion is not None and casting.may_fail(source.dtype, conversion):
        source, conversion = casting.convert(source, conversion), None
    if conversion is None:
        return duplicate_any(source) if out is None else write_out(out, source)
    result = _result(source, source.shape, conversion.dtype, out)
    if out is not None and overlap(out, source):
        source = duplicate_any(source)
    write_all([result], [source], conversion, out is None)
    return result if out is None else out


def stack(xs: list[ndarray], specs: list[Spec], out: Array, cast: Cast | None) -> ndarray:
    sources = views_of_each(xs, specs)
    shape, dtype = sources[0].shape, sources[0].dtype
    if not all([source.shape == shape and source.dtype == dtype for source in sources]):
        batches.check_alike([s.shape for s in sources], [s.dtype for s in sources])
    conversion = read_cast(cast, dtype, shape)
    if conversion is not None and casting.may_fail(dtype, conversion):
        sources, conversion = [casting.convert(source, conversion) for source in sources], None
        dtype = np.result_type(*{source.dtype for source in sources})
        sources = [source.astype(dtype, copy=False) for source in sources]
    like = next(filter(has_mask, sources), sources[0])
    result = _result(like, (len(xs), *shape), conversion.dtype if conversion else dtype, out)
    if out is not None:
        sources = [duplicate_any(s) if overlap(out, s) else s for s in sources]
    targets = list(result) if shape else [result[item, ...] for item in range(len(xs))]
    write_all(targets, sources, conversion, out is None)
    return result if out is None else out


def windows(
    x: ndarray, wanted: Windows, out: Array, cast: Cast | None, fresh: bool = False
) -> ndarray:
    """`fresh` says that `out` was just allocated."""
    x, fresh = view(x, ...), fresh or out is None
    axes, shape = batches.window_axes(wanted, x.shape)
    starts, outside = batches.read_starts(wanted, x.shape)
    conversion = read_cast(cast, x.dtype, shape)
    if conversion is not None and casting.may_fail(x.dtype, conversion):
        return _windows_of_any_dtype(x, wanted, out, conversion)
    dtype = conversion.dtype if conversion else x.dtype
    fill = None if wanted.fill is None else casting.read_fill(wanted.fill, dtype, shape)
    result = _result(x, (len(starts), *shape), dtype, out)
    if not fresh and overlap(out, x):
        if x.nbytes > result.nbytes:
            return write_out(out, windows(x, wanted, None, cast))
        x = duplicate_any(x)
    for first in range(0, len(starts) if result.size else 0, _WINDOWS):
        part = slice(first, first + _WINDOWS)
        cutter = _Cutter(result[part], x, axes, starts[part], conversion, fresh)
        if outside is None or fill is None:
            cutter.take_inside(np.arange(len(cutter.starts)))
        else:
            cutter.take_inside(np.flatnonzero(~outside[part]))
            cutter.take_padded(np.flatnonzero(outside[part]), fill)
    return result if out is None else out


def _windows_of_any_dtype(x: ndarray, wanted: Windows, out: object, cast: Conversion) -> ndarray:
    """Convert text, dates or objects beforehand, since an element of a window may be refused."""
    padded = wanted._replace(fill=None if wanted.fill is None else False)
    there = windows(np.broadcast_to(True, x.shape), padded, None, None)
    if wanted.fill is not None:  # any element will do, until it is replaced
        padded = wanted._replace(
            fill=x[(0,) * x.ndim + (...,)] if x.size else np.zeros((), x.dtype)
        )
    taken = windows(x, padded, None, None)[there]
    terms = [None if t is None else np.broadcast_to(t, there.shape)[there] for t in cast[1:]]
    values = casting.convert(taken, Conversion(cast.dtype, *terms))
    result = allocate(x, there.shape, values.dtype)
    if wanted.fill is not None:
        result[...] = casting.read_fill(wanted.fill, values.dtype, there.shape[1:])
    result[there] = values
    return result if out is None else write_out(out, result)


class _Cutter:
    """Writes window `i` of `x`, which starts at `starts[i]`, to `result[i]`."""

    def __init__(
        self,
        result: ndarray,
        x: ndarray,
        axes: tuple[int, ...],
        starts: ndarray,
        conversion: Conversion | None,
        fresh: bool,
    ) -> None:
        self.result, self.x, self.axes, self.starts = result, x, axes, starts
        self.conversion, self.fresh = conversion, fresh
        self.shape = result.shape[1:]
        self.on_kernels = result.nbytes >= TINY_BYTES and takes_bytes(result) and is_plain(x)

    def take_inside(self, items: ndarray) -> None:
        x, result, conversion = self.x, self.result, self.conversion
        if not len(items):
            return
        starts = self.starts if len(items) == len(self.starts) else self.starts.take(items, 0)
        steps = [x.strides[axis] for axis in self.axes]
        offsets = reduce(np.add, map(np.multiply, starts.T, steps, strict=True)) if steps else 0
        if self.on_kernels and transfers.copy_placed(
            result, items, x, offsets, conversion, self.fresh
        ):
            return
        at_once = _GATHERED_BYTES // (prod(self.shape) * max(x.itemsize, result.itemsize, 1))
        every = self._every_window(steps) if at_once >= 16 and steps and is_plain(x) else None
        if every is None:
            self._take_each(items)
            return
        for first in range(0, len(items), at_once):
            taken = every[tuple(starts[first : first + at_once].T)]
            taken = taken if conversion is None else casting.convert(taken, conversion)
            result[items[first : first + at_once]] = taken

    def _every_window(self, steps: list[int]) -> ndarray | None:
        """Return a view that has the window at each start, unless NumPy cannot hold its shape."""
        x = self.x
        places = [x.shape[axis] - self.shape[axis] + 1 for axis in self.axes]
        try:  # as bytes, since `as_strided` does not know every dtype
            raw = as_strided(x.view(f"V{x.itemsize}"), (*places, *self.shape), (*steps, *x.strides))
        except ValueError:
            return None
        return raw.view(x.dtype)

    def take_padded(self, items: ndarray, fill: ndarray) -> None:
        if not len(items):
            return
        filled = np.broadcast_to(fill, self.shape)
        if not (
            self.on_kernels and transfers.copy_placed(self.result, items, filled, 0, None, True)
        ):
            self.result[items] = fill
        self._take_each(items, self.on_kernels)

    def _take_each(self, items: ndarray, on_kernels: bool = False) -> None:
        """Copy the part of each window that lies in `x`."""
        x, conversion = self.x, self.conversion
        corners = np.zeros((len(items), x.ndim), np.int64)
        corners[:, self.axes] = self.starts[items]
        firsts = np.maximum(corners, 0)
        counts = np.maximum(np.minimum(corners + self.shape, x.shape) - firsts, 0)
        leads = firsts - corners
        if on_kernels and transfers.copy_boxes(
            self.result, items, leads, x, firsts, counts, conversion
        ):
            return
        bounds = np.stack([leads, leads + counts, firsts, firsts + counts], 1).tolist()
        for item, (low, high, first, stop) in zip(items.tolist(), bounds, strict=True):
            part, taken = _box(low, high), _box(first, stop)
            within = conversion and casting.within(conversion, part[:-1])
            _write(self.result[item, ...][part], x[taken], within)


def _box(firsts: list[int], stops: list[int]) -> tuple[Array, ...]:
    return (*map(slice, firsts, stops, strict=True), ...)
