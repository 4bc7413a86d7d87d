"""Turning a batch of slices or windows, with its cast, into one launch."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from stridecut.kernels.gpu import launches
from stridecut.kernels.gpu.launches import Launch, Numbers, divider, tagged
from stridecut.kernels.gpu.region import Region

DTYPES = frozenset(
    ["bool", "bfloat16", "float16", "float32", "float64"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
"""What the kernel casts from and to."""
BLOCK = 1024


class Finish(NamedTuple):
    """What happens to an element on its way. The regions broadcast to one item.

    `scale` and `shift` have the `working` dtype, and `fill` the result's.
    """

    source: str
    working: str
    result: str
    scale: Region | None
    shift: Region | None
    fill: Region | None


def plan_batch(
    out: Region, sources: Sequence[Region], axes: Sequence[int], table: int, finish: Finish
) -> tuple[Launch, Numbers]:
    """Return the launch that fills `out`, which is not empty, and its addresses.

    `table` is the address of a row of int64 for each item. With several sources, that is each
    one's address and strides. With one, it is a window's starts on `axes`.
    """
    listed, item = len(sources) > 1, out.shape[1:]
    absent = Region(0, item, (0,) * len(item), 0)
    source = absent if listed else sources[0]
    terms = [absent if term is None else term.broadcast(item) for term in finish[3:]]
    columns = [axes.index(axis) if axis in axes else -1 for axis in range(len(item))]
    if listed:
        columns = [1 + axis for axis in range(len(item))]
    rows: list[Numbers] = [(out.shape[0], out.strides[0])]
    rows += zip(
        item,
        out.strides[1:],
        *[each.strides for each in (source, *terms)],
        source.shape,
        strict=True,
    )
    dtypes: Sequence[str] = finish[:3]
    if finish.source == finish.result and not (finish.scale or finish.shift):
        word = min(out.itemsize, 8)  # bits are moved, so any dtype will do
        dtypes = [f"uint{8 * word}"] * 3
        if word < out.itemsize:
            rows.append((out.itemsize // word, word, word, 0, 0, word, 0))
            columns.append(-1)
    total = divisor = prod([row[0] for row in rows])
    long = total >= launches.NARROW_LIMIT
    far = long or max(len(each.extent) for each in (out, *sources, *terms)) >= launches.NARROW_LIMIT
    places = []
    for row in rows:
        divisor //= row[0]
        places.append(divider(divisor, long) + tagged(*row))
    given = [term is not None for term in finish[3:]]
    constants = (*dtypes, (-1, *columns), listed, *given, long, far, BLOCK)
    extent = tagged(total, 1 + len(item) if listed else len(axes))
    addresses = tagged(*[each.address for each in (out, source, *terms)], table)
    return Launch("batch", -(-total // BLOCK), tuple(places), extent, constants), addresses
