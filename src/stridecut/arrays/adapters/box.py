"""A slice in the three steps that every library has: a forward range per axis, flips, a reshape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import gcd
from typing import Any

from stridecut.api.reading import select_known
from stridecut.api.spec import Chain, Spec, ops_of
from stridecut.core.index import to_python
from stridecut.core.selection import Selection
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex


@dataclass(frozen=True)
class Box:
    """The slice is `flip(x[ranges], flipped).reshape(shape)`, unless it is `empty`.

    `ranges`, `counts` and `flipped` are per input axis; a pick is a range of one. Sizes may
    be a tracer's symbolic integers.
    """

    ranges: tuple[slice, ...]
    counts: tuple[Any, ...]
    flipped: tuple[int, ...]
    shape: tuple[Any, ...]
    empty: bool
    selection: Selection

    @classmethod
    def of(cls, selection: Selection) -> Box:
        firsts: Sequence[Any] = selection.firsts
        axes: Sequence[Any] = selection.axes
        if any(count == 0 for _, count, _ in axes):
            nothing = (slice(0, 0, 1),) * len(firsts)
            return cls(nothing, (0,) * len(firsts), (), selection.shape, True, selection)
        ranges = [slice(first, first + 1, 1) for first in firsts]
        counts, flipped = [1] * len(firsts), []
        for source, count, step in axes:
            if source is None or (step != 1 and count == 1):
                continue
            low = firsts[source]
            if step < 0:
                low, step = low + (count - 1) * step, -step
                flipped.append(source)
            ranges[source], counts[source] = slice(low, low + (count - 1) * step + 1, step), count
        return cls(tuple(ranges), tuple(counts), tuple(flipped), selection.shape, False, selection)

    @cached_property
    def spec(self) -> Spec:
        """The whole slice as a Python index, or as a chain if it empties a new axis."""
        stages = self.selection.stages()
        return to_python(stages[0]) if len(stages) == 1 else Chain(map(BasicIndex.of, stages))

    @property
    def flips(self) -> tuple[slice, ...]:
        """The flips as an index, for libraries that take negative steps."""
        axes = range(len(self.ranges))
        return tuple([slice(None, None, -1 if axis in self.flipped else None) for axis in axes])

    def by_input_axis(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        """Rearrange the shape of a value that broadcasts to the slice, to broadcast to `counts`."""
        sizes = {axis.source: size for axis, size in zip(self.selection.axes, shape, strict=True)}
        return tuple([sizes.get(axis, 1) for axis in range(len(self.ranges))])

    def avoids(self, other: Box) -> bool:
        """Whether the two plainly share no element. `False` may also mean undecided."""
        return (self.empty or other.empty) or any(
            a.stop <= b.start or b.stop <= a.start or (a.start - b.start) % gcd(a.step, b.step)
            for a, b in zip(self.ranges, other.ranges, strict=True)
        )


def box_for(spec: Spec, shape: Sequence[int]) -> Box:
    """Resolve a spec against a shape of integers."""
    ops = ops_of(spec)
    if len(ops) == 1 and type(only := ops[0]) is BasicIndex:
        return _box_of_index(only.index, tuple(shape))  # a fresh op is slow to hash
    return _box_of_ops(ops, tuple(shape))


@lru_cache(maxsize=1024)
def _box_of_index(index: Any, shape: tuple[int, ...]) -> Box:
    return Box.of(select_known(BasicIndex.of(index), shape))


@lru_cache(maxsize=1024)
def _box_of_ops(ops: tuple[Op, ...], shape: tuple[int, ...]) -> Box:
    return Box.of(select_known(Chain(ops), shape))
