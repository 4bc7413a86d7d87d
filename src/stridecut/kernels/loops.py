"""The loop planner that the CPU and GPU kernels share."""

from collections.abc import Sequence
from typing import NamedTuple


class Loop(NamedTuple):
    """`count` turns, each moving the destination and the source by a stride, in bytes."""

    count: int  # type: ignore[assignment]
    dst: int
    src: int


class Nest(NamedTuple):
    """Loops, outermost first, around a move of `run` contiguous bytes.

    The offsets are from the first element of each operand. Destination strides are not
    negative, and fall from the outside in.
    """

    loops: tuple[Loop, ...]
    run: int
    dst_offset: int
    src_offset: int


def plan_loops(
    shape: Sequence[int], dst_strides: Sequence[int], src_strides: Sequence[int], itemsize: int
) -> Nest:
    """Return the fewest loops that copy a non-empty view, walking the destination forward.

    Unit axes are dropped and contiguous ones merged. Working in bytes serves every dtype.

    >>> plan_loops((4, 5, 3), (15, 3, 1), (15, 3, -1), 1).loops
    (Loop(count=20, dst=3, src=3), Loop(count=3, dst=1, src=-1))
    """
    dst_offset = src_offset = 0
    axes = []
    for count, dst, src in zip(shape, dst_strides, src_strides, strict=True):
        if count > 1:
            if dst < 0:
                dst_offset += (count - 1) * dst
                src_offset += (count - 1) * src
                dst, src = -dst, -src
            axes.append((dst, src, count))
    axes.sort()
    run = itemsize
    loops: list[Loop] = []
    for dst, src, count in axes:
        if not loops:
            if dst == src == run:
                run *= count
                continue
        elif (inner := loops[-1]).dst * inner.count == dst and inner.src * inner.count == src:
            loops[-1] = Loop(count * inner.count, inner.dst, inner.src)
            continue
        loops.append(Loop(count, dst, src))
    return Nest(tuple(loops[::-1]), run, dst_offset, src_offset)
