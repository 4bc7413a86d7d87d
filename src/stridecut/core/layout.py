"""Layout: where a view's elements lie in memory."""

from typing import NamedTuple

from stridecut.core.scope import Shape
from stridecut.core.selection import Selection
from stridecut.symbolic import INT64_MAX, Facts, Int, all_of, choose, simplify


class Layout(NamedTuple):
    """A view: element `(i, j, ...)` is at `offset + i*strides[0] + j*strides[1] + ...` bytes."""

    shape: tuple[Int, ...]
    strides: tuple[Int, ...]
    offset: Int


def row_major_strides(shape: Shape, itemsize: Int) -> tuple[Int, ...]:
    strides = [itemsize]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1][: len(shape)])


def select(layout: Layout, selection: Selection, facts: Facts) -> Layout:
    """Return the view of `layout` that a selection takes. An empty one keeps the offset."""
    strides: list[Int] = []
    for source, count, step in selection.axes:
        stride = 0 if source is None else layout.strides[source]
        scaled = stride * step
        unused = count == 0 or (count == 1 and isinstance(scaled, int) and abs(scaled) > INT64_MAX)
        strides.append(stride if unused else scaled)
    offset = layout.offset
    filled = simplify(facts, all_of([count > 0 for count in selection.shape]))
    if filled is not False:
        inside = facts.assume(filled)
        for first, stride in zip(selection.firsts, layout.strides, strict=True):
            offset += simplify(inside, first) * stride
        if filled is not True and offset != layout.offset:
            offset = choose(facts, filled, offset, layout.offset)
    return Layout(selection.shape, tuple(strides), offset)
