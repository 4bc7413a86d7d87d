"""The short way through the lowering, for integers that no framework can trip over."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from stridecut.core.index import WHOLE, Index, Range, expand
from stridecut.core.scope import Shape
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import AxisRange, Plan, Writer
from stridecut.dialects.lowering.helpers import reshapes
from stridecut.dialects.numpy import Flip, Squeeze, Subsample

SMALL = 2**29
"""Below this size, no framework overflows on bounds that are inside the axis."""

_new = tuple.__new__  # several times quicker than calling AxisRange


def tightened(axis: int, size: int, taken: range) -> AxisRange:
    """Return the part for these positions: bounds inside the axis, and no needless step."""
    count = len(taken)
    if count == size and (count < 2 or taken.step > 0):
        return _new(AxisRange, (axis, size, None, None, 1, False, True))
    if count < 2:
        first = taken.start if count else 0
        return _new(AxisRange, (axis, size, first, first + count, 1, False, True))
    last, step = taken[-1], taken.step
    stop = last + 1 if step > 0 else last - 1 if last else None
    return _new(AxisRange, (axis, size, taken.start, stop, step, False, step > 0))


def widened(axis: int, size: int, taken: range) -> AxisRange:
    """Return the range without a step that `subsample` thins to these positions.

    It is a whole number of steps long wherever the axis allows, which saves padding.
    """
    end = max(min(taken.start + len(taken) * taken.step, size), -1)
    return tightened(axis, size, range(taken.start, end, 1 if taken.step > 0 else -1))


@lru_cache(maxsize=256)
def _plainest(writers: tuple[Writer, ...], steps: bool, picks: bool, new_axes: bool) -> Writer:
    def shortfall(writer: Writer) -> tuple[bool, int]:
        helpers = (picks and writer.picks == "never") + (new_axes and writer.new_axes == "never")
        return steps and writer.steps == "unit", helpers

    return min(writers, key=shortfall)


def lower_integers(index: Index, shape: Shape, writers: tuple[Writer, ...]) -> list[Op] | None:
    """Return the ops, or `None` for a symbol, a bad index or anything near a target's limits."""
    wishes: list[Any] = []
    counts: list[int] = []
    steps = new_axes = False
    picks: list[int] = []
    for entry in expand(index, len(shape)):
        if entry is None:
            wishes.append(None)
            new_axes = True
            continue
        axis = len(counts)
        size = shape[axis]
        if type(size) is not int or not 0 <= size < SMALL:
            return None
        if entry is WHOLE:
            wishes.append(_new(AxisRange, (axis, size, None, None, 1, False, True)))
            counts.append(size)
        elif type(entry) is Range:
            start, stop, step = entry
            if not (
                type(step) is int
                and step
                and (start is None or type(start) is int)
                and (stop is None or type(stop) is int)
            ):
                return None
            taken = range(size)[start:stop:step]
            wishes.append(tightened(axis, size, taken))
            counts.append(len(taken))
            steps = steps or (step != 1 and len(taken) > 1)
        elif type(entry) is int and -size <= entry < size:
            wishes.append(
                _new(AxisRange, (axis, size, entry % size, entry % size + 1, 1, True, True))
            )
            counts.append(1)
            picks.append(axis)
        else:
            return None
    writer = _plainest(writers, steps, bool(picks), new_axes) if len(writers) > 1 else writers[0]
    rank = len(counts)
    if (
        len(wishes) > writer.max_rank
        or (writer.min_rank and rank - len(picks) * writer.helpers_too < writer.min_rank)
        or (steps and writer.steps == "unit" and not writer.subsamples)
        or (0 in counts and not (writer.empty and (writer.empty_input or 0 not in shape)))
        or (rank in writer.whole_first_axis and counts[0] != shape[0])
        or (writer.max_size < SMALL and max(shape or [0]) > min(writer.max_size, writer.max_batch))
    ):
        return None
    return _write(writer, wishes, counts, picks, new_axes)


def _write(
    writer: Writer, wishes: Sequence[Any], counts: list[int], picks: list[int], new_axes: bool
) -> list[Op] | None:
    entries: list[AxisRange | None] = []
    flipped: list[int] = []
    thinned: dict[int, int] = {}
    slices, squeezes = False, writer.picks == "never"
    for part in wishes:
        if part is None:
            if writer.new_axes == "never":
                continue
            slices = slices or writer.new_axes == "always"
        elif part.start is not None:
            axis, size, start, stop, step, pick, forward = part
            if pick and squeezes:
                part = tightened(axis, size, range(start, stop))
            elif step != 1 and writer.steps != "any" and (writer.subsamples or not forward):
                if not forward:
                    if not writer.flips:
                        return None
                    flipped.append(axis)
                    start, step = size - 1 - start, -step
                taken = range(start, start + counts[axis] * step, step)
                if writer.subsamples and step > 1:
                    thinned[axis] = step
                    part = widened(axis, size, taken)
                else:
                    part = tightened(axis, size, taken)
            slices = slices or part.start is not None
        entries.append(part)
    ops: list[Op] = [Flip.trusted(flipped)] if flipped else []
    plan = _new(Plan, (entries if slices else (),))
    if slices:
        ops += writer.write(plan)
    if thinned:
        ops.append(Subsample.trusted(tuple(thinned), tuple(thinned.values())))
    vanished = 0
    if slices and writer.drops_leading_ones:
        while vanished < len(counts) - 1 and counts[vanished] == 1:
            vanished += 1
    if new_axes or vanished:
        ops += reshapes(wishes, plan, vanished)
    elif picks and squeezes:
        ops.append(Squeeze.trusted(picks))
    return ops
