"""Reading slices from storage in blocks of whole chunks, and finishing them in memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import gcd, prod
from operator import neg
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from stridecut.arrays.adapters.chunks import as_index, blocks, part_of, within
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.numpy.casting import Conversion
from stridecut.arrays.adapters.numpy.stacking import write_all
from stridecut.arrays.adapters.stored.kinds import Dataset, block_limit, chunk_shape, is_hdf5

_DIRECT_BYTES = 256 << 10  # below this, copying once more is quicker than setting up a direct read
# HDF5 takes a stepped selection element by element: in chunks, each costs as much as reading 512
# bytes, and in a contiguous dataset 32. A call costs as much as 1,024 of those elements.
_CHUNKED_BYTES, _CONTIGUOUS_BYTES, _CALL_ELEMENTS = 512, 32, 1024
_LARGEST_CHUNK_BYTES = 64 << 20  # that is read whole for the sake of speed


class Wanted(NamedTuple):
    """A slice that is not empty, and where it goes. All three have an axis for each stored one."""

    axes: list[range]
    target: ndarray
    conversion: Conversion | None = None


def fetch(x: Dataset, axes: Sequence[range]) -> ndarray:
    return np.asarray(x[(*as_index(axes), ...)], x.dtype)


def read_all(x: Dataset, slices: Sequence[Wanted]) -> None:
    """Read interleaved slices in one pass, so that each chunk is fetched and decoded once."""
    if len(slices) > 1:
        hull = [_hull(ranges) for ranges in zip(*[each.axes for each in slices], strict=True)]
        if prod(map(len, hull)) <= sum(each.target.size for each in slices):
            _read(x, hull, slices)
            return
    for each in slices:
        _read(x, [axis if axis.step > 0 else axis[::-1] for axis in each.axes], [each])


def _hull(ranges: Sequence[range]) -> range:
    """Return the shortest forward range that holds all of these."""
    ends = [end for axis in ranges for end in (axis[0], axis[-1])]
    low = min(ends)
    step = gcd(*[axis.step for axis in ranges if len(axis) > 1], *[end - low for end in ends])
    return range(low, max(ends) + 1, step or 1)


def _read(x: Dataset, hull: list[range], slices: Sequence[Wanted]) -> None:
    chunk = chunk_shape(x)
    cover, singly = _cover(hull, chunk, x.dtype.itemsize) if is_hdf5(x) else (hull, [])
    if len(slices) == 1 and not singly and _read_direct(x, cover, slices[0]):
        return
    limit = block_limit(x)
    # A block's chunks are decoded one by one, so a small slice is one block however many it has.
    if not singly and prod(map(len, cover)) <= limit:
        parts = [cover]
    else:
        parts = [
            within(cover, at) for at in blocks(cover, chunk or [1] * len(cover), limit, singly)
        ]
    for part in parts:
        block = fetch(x, part)
        for axes, target, conversion in slices:
            index = tuple(map(_positions, axes, part, strict=True))
            if all(taken := within(axes, index)):
                source = part_of(block, *as_index(list(map(_relative, taken, part, strict=True))))
                terms = conversion and casting.within(conversion, index)
                write_all([part_of(target, *index)], [source], terms, False)


def _cover(
    hull: list[range], chunk: Sequence[int] | None, itemsize: int
) -> tuple[list[range], list[int]]:
    """Return what to ask HDF5 for, without small steps, and the axes to ask for place by place."""
    stepped = [at for at, axis in enumerate(hull) if axis.step > 1 and len(axis) > 1]
    if not stepped:
        return hull, []
    singly = []
    if chunk is None:
        dense = stepped[-1:]
        run = prod(map(len, hull[stepped[-1] + 1 :])) * itemsize
        pays = hull[stepped[-1]].step * run <= _CONTIGUOUS_BYTES
    else:
        singly = [at for at in stepped if hull[at].step > chunk[at]]  # these skip whole chunks
        dense = [at for at in stepped if at not in singly]
        each_call = prod([len(axis) for at, axis in enumerate(hull) if at not in singly])
        pays = (
            (not singly or each_call >= _CALL_ELEMENTS)
            and prod([hull[at].step for at in dense]) * itemsize <= _CHUNKED_BYTES
            and prod(chunk) * itemsize <= _LARGEST_CHUNK_BYTES
        )
    if not pays:
        return hull, []
    return [range(r[0], r[-1] + 1) if at in dense else r for at, r in enumerate(hull)], singly


def _read_direct(x: Dataset, cover: list[range], wanted: Wanted) -> bool:
    """Have the library write to the target itself, if it can. Tell whether it did."""
    axes, target, conversion = wanted
    if conversion or cover != axes or target.nbytes < _DIRECT_BYTES or x.dtype.kind not in "biufc":
        return False
    if not is_hdf5(x):
        from zarr.buffer.cpu import NDBuffer

        x.get_basic_selection(as_index(axes), out=NDBuffer.from_numpy_array(target))
    elif target.flags.c_contiguous:
        x.read_direct(target, as_index(axes))
    else:
        return False
    return True


def _positions(axis: range, part: range) -> slice:
    """Return where an axis is between the ends of a forward part."""
    if axis.step > 0:
        return slice(bisect_left(axis, part[0]), bisect_right(axis, part[-1]))
    return slice(bisect_left(axis, -part[-1], key=neg), bisect_right(axis, -part[0], key=neg))


def _relative(axis: range, part: range) -> range:
    """Return the positions in a part of some of its coordinates."""
    first, step = part.index(axis[0]), axis.step // part.step or 1
    return range(first, first + step * len(axis), step)
