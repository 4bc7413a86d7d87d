"""Windows of a stored array, grouped so that each chunk that they need is read once."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy import ndarray

from stridecut.arrays import batches
from stridecut.arrays.adapter import Cast, Windows
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.chunks import Pieces, inside, part_of
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.numpy.stacking import write_all
from stridecut.arrays.adapters.numpy.writing import allocate, check_out, write_out
from stridecut.arrays.adapters.stored.kinds import Dataset, block_limit, chunk_shape, shape_of
from stridecut.arrays.adapters.stored.reading import fetch
from stridecut.errors import NotExpressibleError

_CALL_BYTES = 32 << 10  # of a contiguous dataset, which take as long to read as a call to make
_MANY, _BATCH_BYTES = 32, 1 << 20

type _Group = tuple[Pieces, ndarray, ndarray]
"""Pieces of windows, and the first and the stop of the block that holds them."""


def windows(x: Dataset, windows: Windows, out: object, cast: Cast | None) -> ndarray:
    sizes = shape_of(x)
    axes, shape = batches.window_axes(windows, sizes)
    starts, outside = batches.read_starts(windows, sizes)
    conversion = casting.read_cast(cast, x.dtype, shape)
    if conversion is not None and casting.may_fail(x.dtype, conversion):
        return _cast_afterwards(x, windows, out, cast)
    dtype = conversion.dtype if conversion else x.dtype
    fill = None if windows.fill is None else casting.read_fill(windows.fill, dtype, shape)
    if out is not None:
        check_out(out, (len(starts), *shape), dtype)
    result = out if type(out) is ndarray else allocate(starts, (len(starts), *shape), dtype)
    if outside is not None:
        result[outside] = fill
    spare = _CALL_BYTES // max(x.dtype.itemsize, 1)
    all_pieces = inside(starts, axes, shape, sizes)
    for pieces, first, stop in _groups(all_pieces, chunk_shape(x), block_limit(x), spare):
        block = fetch(x, list(map(range, first.tolist(), stop.tolist(), strict=True)))
        if len(pieces.items) >= _MANY:
            whole = (pieces.stops - pieces.firsts == shape).all(1)
            _take_whole(result, block, pieces.chosen(whole), first, cast)
            pieces = pieces.chosen(~whole)
        for item, part, taken in pieces.indices(first):
            terms = conversion and casting.within(conversion, part)
            write_all([part_of(result, item, *part)], [part_of(block, *taken)], terms, False)
    return result if out is None or out is result else write_out(out, result)


def _take_whole(
    result: ndarray, block: ndarray, whole: Pieces, first: ndarray, cast: Cast | None
) -> None:
    """Cut the windows that lie wholly in a block, many to a call."""
    shape, starts = result.shape[1:], whole.corners - first
    at_once = max(_BATCH_BYTES // max(result[:1].nbytes, 1), 1)
    for at in range(0, len(starts), at_once):
        some = Windows(starts[at : at + at_once], shape, tuple(range(block.ndim)), None)
        result[whole.items[at : at + at_once]] = numpy_adapter.windows(block, some, None, cast)


def _cast_afterwards(x: Dataset, wanted: Windows, out: object, cast: Cast | None) -> ndarray:
    """Convert text, dates or objects once they are read, since an element may be refused."""
    if batches.read_starts(wanted, x.shape)[1] is not None:
        raise NotExpressibleError(f"windows of stored {x.dtype} cannot be both padded and cast")
    taken = windows(x, wanted._replace(fill=None), None, None)
    return numpy_adapter.copy(taken, ..., out, cast)


def _groups(
    pieces: Pieces, chunk: Sequence[int] | None, limit: int, spare: int
) -> Iterator[_Group]:
    """Split pieces into blocks that share no chunk, and have no chunk that is not needed."""
    unit = np.array(chunk or [1] * pieces.firsts.shape[1], np.int64)
    waiting = [pieces] if len(pieces.items) else []
    while waiting:
        pieces = waiting.pop()
        first, stop = pieces.firsts.min(0), pieces.stops.max(0)
        lows, highs = pieces.firsts // unit, -(-pieces.stops // unit)
        low, high = first // unit, -(-stop // unit)
        size, needed = (stop - first).prod(dtype=float), (highs - lows).prod(1, float).sum()
        if chunk is None:
            dense = size <= needed + len(lows) * spare
        else:
            dense = (high - low).prod(dtype=float) <= needed
        if (high - low == 1).all() or (
            dense and size <= limit and (chunk is None or _all_needed(lows - low, highs - low))
        ):
            yield pieces, first, stop
        elif (chunk is not None or not dense) and (apart := _at_gaps(lows, highs)):
            for rows in apart:
                if (
                    len(rows) == 1
                    and (pieces.stops[rows[0]] - pieces.firsts[rows[0]]).prod() <= limit
                ):
                    yield pieces.chosen(rows), pieces.firsts[rows[0]], pieces.stops[rows[0]]
                else:
                    waiting.append(pieces.chosen(rows))
        else:
            # Contiguous data is halved along its slowest axis, so that runs stay long.
            axis = (high - low > 1 if chunk is None else high - low).argmax()
            before, after = stop.copy(), first.copy()
            before[axis] = after[axis] = (low[axis] + high[axis]) // 2 * unit[axis]
            waiting += [pieces.clipped(after, stop), pieces.clipped(first, before)]


def _all_needed(lows: ndarray, highs: ndarray) -> bool:
    """Whether boxes of chunks leave no hole in their hull."""
    varied = np.flatnonzero(np.ptp(lows, 0) | np.ptp(highs, 0))
    if not len(varied):
        return True
    # Each box adds a sign at its corners, so that running sums count the boxes over a chunk.
    counts = np.zeros(highs.max(0)[varied] + 1, np.int64)
    for corner in product((False, True), repeat=len(varied)):
        at = np.where(corner, highs[:, varied], lows[:, varied])
        np.add.at(counts, tuple(at.T), (-1) ** sum(corner))
    for axis in range(len(varied)):
        counts = counts.cumsum(axis)
    return bool(counts[(slice(-1),) * len(varied)].all())


def _at_gaps(lows: ndarray, highs: ndarray) -> list[ndarray]:
    """Part boxes along the first axis on which some lie wholly before the others."""
    for low, high in zip(lows.T, highs.T, strict=True):
        order = low.argsort()
        gaps = np.flatnonzero(low[order[1:]] >= np.maximum.accumulate(high[order[:-1]]))
        if len(gaps):
            return np.split(order, gaps + 1)
    return []
