"""Dask arrays. Nothing is computed, and a result depends only on the chunks that it touches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from math import isnan, prod
from typing import Protocol, Self

import numpy as np

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Spec, Windows
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.box import box_for
from stridecut.arrays.adapters.chunks import Pieces, inside
from stridecut.arrays.adapters.items import each_item
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.numpy.casting import Conversion
from stridecut.errors import SliceError
from stridecut.extras import require

da = require("dask.array", "dask")
dask = require("dask", "dask")

_LAZY = "a Dask array is lazy; pass the result to dask.array.store"

type _Key = tuple[object, ...]


class _DaskArray(Protocol):
    """What we use of a Dask array, whose own methods have no annotations."""

    name: str
    shape: tuple[int, ...]
    ndim: int
    dtype: np.dtype
    chunks: tuple[tuple[int, ...], ...]
    _meta: np.ndarray

    def __getitem__(self, index: object, /) -> Self: ...

    def __setitem__(self, index: object, value: object, /) -> None: ...

    def copy(self) -> Self: ...

    def rechunk(self, chunks: object, /) -> Self: ...


def view(x: _DaskArray, spec: Spec) -> Array:
    box = box_for(spec, _shape(x))
    if box.empty:
        return da.empty_like(x, shape=box.shape, chunks=-1)
    taken = (_without_empty_chunks(x) if box.flipped else x)[box.spec]
    # Dask answers an identity with `x` itself, which a later `assign` would change.
    return taken.copy() if taken is x else taken


def copy(x: _DaskArray, spec: Spec, out: object = None, cast: Cast | None = None) -> object:
    checks.refuse_out(out, _LAZY)
    taken = view(x, spec)
    return _converted(taken, casting.read_cast(cast, x.dtype, taken.shape))


def copy_many(
    x: _DaskArray, specs: list[Spec], out: Sequence[object] | None = None
) -> list[object]:
    checks.refuse_out(out, _LAZY)
    return [copy(x, spec) for spec in specs]  # computed together, they share each chunk


def stack(xs: list[_DaskArray], specs: list[Spec], out: object, cast: Cast | None) -> object:
    checks.refuse_out(out, _LAZY)
    slices = each_item(view, xs, specs)
    batches.check_alike([each.shape for each in slices], [each.dtype for each in slices])
    conversion = casting.read_cast(cast, slices[0].dtype, slices[0].shape)
    if conversion is not None:
        conversion = Conversion(
            conversion.dtype, *[t if t is None else t[None] for t in conversion[1:]]
        )
    if len({each.chunks for each in slices}) > 1:  # Dask would split all at the edges of each
        largest = [max(sizes) for sizes in zip(*[each.chunksize for each in slices], strict=True)]
        slices = [each.rechunk(tuple(largest)) for each in slices]
    return _converted(da.stack(slices), conversion)


def windows(x: _DaskArray, windows: Windows, out: object, cast: Cast | None) -> object:
    """Some tasks cut pieces from a chunk and others join them, so none holds many chunks."""
    checks.refuse_out(out, _LAZY)
    axes, shape = batches.window_axes(windows, _shape(x))
    starts, outside = batches.read_starts(windows, x.shape)
    conversion = casting.read_cast(cast, x.dtype, shape)
    dtype = conversion.dtype if conversion else x.dtype
    fill = None if windows.fill is None else casting.read_fill(windows.fill, dtype, shape)
    if not len(starts) * prod(shape):
        return da.empty_like(x, dtype, shape=(len(starts), *shape), chunks=-1)
    # Whole axes keep their chunks, and a block has as many windows as Dask's chunk size allows.
    chunks = [(shape[axis],) if axis in axes else sizes for axis, sizes in enumerate(x.chunks)]
    limit = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    at_once = max(limit // max(prod(map(max, chunks)) * dtype.itemsize, 1), 1)
    counts = [len(starts[at : at + at_once]) for at in range(0, len(starts), at_once)]
    name = "windows-" + dask.base.tokenize(x.name, starts, axes, shape, conversion, fill, at_once)
    edges = [np.cumsum([0, *sizes]) for sizes in x.chunks]
    cuts = _by_chunk(inside(starts, axes, shape, x.shape), edges, at_once)
    tasks: dict[_Key, object] = {}
    sources: dict[_Key, list[_Key]] = defaultdict(list)
    for (batch, *chunk), pieces in cuts.items():
        origin = np.array([ends[at] for ends, at in zip(edges, chunk, strict=True)], int)
        key = (f"cut-{name}", batch, *chunk)
        tasks[key] = (partial(_cut, pieces, origin, conversion), (x.name, *chunk))
        sources[batch, *[0 if axis in axes else at for axis, at in enumerate(chunk)]].append(key)
    meta = np.empty_like(x._meta, dtype, shape=(0,) * (x.ndim + 1))
    filled = (
        None if outside is None or fill is None else np.broadcast_to(fill, (len(starts), *shape))
    )
    for place, part in _parts([counts, *chunks]):
        padding = None if filled is None else _compact(filled[part])
        tasks[name, *place] = (partial(_join, meta, part, padding), sources[place])
    return _array(name, tasks, x, [counts, *chunks], meta)


def assign(x: _DaskArray, spec: Spec, value: Array) -> _DaskArray:
    box = box_for(spec, _shape(x))
    if not isinstance(value, da.Array):
        with checks.converting_value(x.dtype), np.errstate(invalid="raise"):  # as of NaN to int
            value = np.array(value, x.dtype, subok=True)  # a copy, since it is read only later
    shape = checks.broadcast_shape(_shape(value), box.shape)
    if not box.empty:
        value = _without_empty_chunks(value) if isinstance(value, da.Array) else value
        x[(*box.ranges, ...)] = value.reshape(box.by_input_axis(shape))[(*box.flips, ...)]
    return x


def grad(dy: _DaskArray, spec: Spec, shape: Iterable[int], out: object = None) -> object:
    checks.refuse_out(out, _LAZY)
    sizes = checks.known_shape(shape)
    checks.check_gradient(dy, box_for(spec, sizes).shape)
    # Dask cannot size chunks of objects, or of nothing, by itself.
    chunks = -1 if dy.dtype.hasobject or 0 in sizes else "auto"
    return assign(da.zeros_like(dy, shape=sizes, chunks=chunks), spec, dy)


def _shape(x: _DaskArray) -> tuple[int, ...]:
    if any(map(isnan, x.shape)):
        raise SliceError(
            f"the Dask array has unknown sizes {x.shape}; call its compute_chunk_sizes() first"
        )
    return tuple(map(int, x.shape))


def _without_empty_chunks(x: _DaskArray) -> _DaskArray:
    """Dask's negative steps miss elements beside an empty chunk, and its reshape fails."""
    if all(map(all, x.chunks)):
        return x
    return x.rechunk(tuple([tuple(filter(None, sizes)) for sizes in x.chunks]))


def _parts(chunks: Sequence[Sequence[int]]) -> Iterable[tuple[tuple[int, ...], tuple[slice, ...]]]:
    """Return each block's place in the grid, and its index in the array."""
    spans = [[slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))] for sizes in chunks]
    return zip(product(*[range(len(sizes)) for sizes in chunks]), product(*spans), strict=True)


def _array(
    name: str,
    tasks: dict[_Key, object],
    x: object,
    chunks: Sequence[Sequence[int]],
    meta: np.ndarray,
) -> object:
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, tasks, [x])
    return da.Array(graph, name, tuple(map(tuple, chunks)), meta=meta)


def _converted(x: _DaskArray, conversion: Conversion | None) -> object:
    """Copy each block. `map_blocks` would take longer to set up than the slice itself."""
    name = f"copy-{x.name if conversion is None else dask.base.tokenize(x.name, conversion)}"
    tasks: dict[_Key, object] = {}
    for place, part in _parts(x.chunks):
        task = partial(_copy_block, conversion and casting.within(conversion, part))
        tasks[name, *place] = (task, (x.name, *place))
    meta = x._meta if conversion is None else np.empty_like(x._meta, conversion.dtype)
    return _array(name, tasks, x, x.chunks, meta)


def _copy_block(conversion: Conversion | None, block: Array) -> object:
    if isinstance(block, np.ndarray | np.generic):
        return numpy_adapter.copy(np.asanyarray(block), ..., None, conversion and Cast(*conversion))
    if not hasattr(block, "ndim"):  # a 0-d block may be a bare object
        return block if conversion is None else _copy_block(conversion, np.asarray(block))
    if conversion is None:
        return block.copy()
    for term, operation in ((conversion.scale, np.multiply), (conversion.shift, np.add)):
        if term is not None:
            block = operation(block.astype(term.dtype), np.asarray(term, like=block))
    return block.astype(conversion.dtype)


def _by_chunk(
    pieces: Pieces, chunk_edges: Sequence[np.ndarray], at_once: int
) -> dict[tuple[int, ...], Pieces]:
    """Split pieces at every edge of a chunk, and group them by batch of windows and chunk."""
    places = [pieces.items // at_once]
    for axis, edges in enumerate(chunk_edges):
        low = edges.searchsorted(pieces.firsts[:, axis], "right") - 1
        spans = edges.searchsorted(pieces.stops[:, axis]) - low
        rows = np.repeat(np.arange(len(low)), spans)
        at = low[rows] + np.arange(len(rows)) - (spans.cumsum() - spans)[rows]
        pieces, places = pieces.chosen(rows), [*[place[rows] for place in places], at]
        for ends in (pieces.firsts, pieces.stops):
            ends[:, axis] = ends[:, axis].clip(edges[at], edges[at + 1])
    groups = defaultdict(list)
    for row, place in enumerate(np.stack(places, 1).tolist()):
        groups[tuple(place)].append(row)
    return {place: pieces.chosen(np.array(rows)) for place, rows in groups.items()}


type _Cut = list[tuple[int, tuple[slice, ...], object]]


def _cut(pieces: Pieces, origin: np.ndarray, conversion: Conversion | None, block: Array) -> _Cut:
    block = block if isinstance(block, np.ndarray) or np.ndim(block) else np.asarray(block)
    return [
        (item, part, _copy_block(conversion and casting.within(conversion, part), block[*at, ...]))
        for item, part, at in pieces.indices(origin)
    ]


def _compact(x: np.ndarray) -> np.ndarray:
    """Undo broadcasting, which sending an array to a worker would expand."""
    return x[tuple([slice(None if stride else 1) for stride in x.strides])]


def _join(
    meta: np.ndarray, part: tuple[slice, ...], fill: np.ndarray | None, cuts: list[_Cut]
) -> object:
    block = np.zeros_like(meta, shape=[axis.stop - axis.start for axis in part])
    if fill is not None:
        block[...] = fill
    for cut in cuts:
        for item, within, piece in cut:
            index = [
                slice(r.start - at.start, r.stop - at.start)
                for r, at in zip(within, part[1:], strict=True)
            ]
            block[item - part[0].start, *index, ...] = piece
    return block
