"""Selection: an index resolved against a shape. Selections are closed under composition."""

from collections.abc import Iterator
from typing import NamedTuple

from stridecut.core.clamp import range_count, range_first, wrap
from stridecut.core.index import WHOLE, Entry, Index, Range, as_bound, expand
from stridecut.core.scope import Scope, Shape
from stridecut.symbolic import (
    INT64_MAX,
    Bool,
    Facts,
    Int,
    Sum,
    all_of,
    ne,
    simplify,
    symbols_of,
    weight_of,
)


class Axis(NamedTuple):
    """An output axis: `count` elements, `step` apart, along input axis `source`.

    A new axis has no source. Its count is 1, or 0 if a later slice emptied it.
    """

    source: int | None
    count: Int  # type: ignore[assignment]
    step: Int


class Selection(NamedTuple):
    """Output element `(i, j, ...)` is the input's at `firsts`, moved by `i*step`, `j*step`, ...

    An input axis that is no output axis's source is picked. A first means nothing where
    the selection is empty. The conditions for validity are in the scope that resolved it.
    """

    firsts: tuple[Int, ...]
    axes: tuple[Axis, ...]

    @classmethod
    def whole(cls, shape: Shape) -> Selection:
        return cls((0,) * len(shape), tuple([Axis(i, size, 1) for i, size in enumerate(shape)]))

    @property
    def shape(self) -> Shape:
        return tuple([axis.count for axis in self.axes])

    def then(self, later: Selection) -> Selection:
        """Return the one selection that does this, and then `later` on its result."""
        firsts = list(self.firsts)
        for axis, first in zip(self.axes, later.firsts, strict=True):
            if axis.source is not None:
                firsts[axis.source] += axis.step * first
        axes = []
        for source, count, step in later.axes:
            if source is not None:
                source, _, earlier_step = self.axes[source]
                step *= earlier_step
                if isinstance(step, int) and abs(step) > INT64_MAX:
                    step = 1  # no axis is long enough for a second element
            axes.append(Axis(source, count, step))
        return Selection(tuple(firsts), tuple(axes))

    def differences(self, other: Selection) -> Iterator[Bool]:
        """Yield conditions, one of which holds exactly where the two selections differ."""
        if len(self.axes) != len(other.axes):
            yield True
            return
        yield from map(ne, self.shape, other.shape, strict=False)
        filled = all_of([count > 0 for count in self.shape])
        for mine, theirs in zip(self.firsts, other.firsts, strict=True):
            yield filled & ne(mine, theirs)
        for a, b in zip(self.axes, other.axes, strict=True):
            yield filled & (a.count > 1) & (a.source != b.source or ne(a.step, b.step))

    def stages(self) -> tuple[Index, ...]:
        """Spell an integer selection with in-range bounds, one entry per axis.

        There is one index, unless a new axis is empty: `x[None][1:]` takes two.
        """
        entries: list[Entry] = []
        taken = 0
        for source, count, step in self.axes:
            if source is None:
                entries.append(None)
                continue
            entries += self.firsts[taken:source]
            taken, first = source + 1, self.firsts[source]
            if count in (0, 1):
                entries.append(Range(first, first + 1) if count else Range(0, 0))
            else:
                stop = first + (count - 1) * step + (1 if step > 0 else -1)
                entries.append(Range(first, None if stop < 0 else stop, step))
        index = (*entries, *self.firsts[taken:])
        emptied = [source is None and count == 0 for source, count, _ in self.axes]
        if any(emptied):
            return index, tuple([Range(0, 0) if empty else WHOLE for empty in emptied])
        return (index,)


def _range_values(
    entry: Range, size: Int, axis: int, scope: Scope
) -> tuple[Int | None, Int | None, Int]:
    start, stop = (None if bound is None else scope.bound(bound, size) for bound in entry[:2])
    step = scope.bound(entry.step, size)
    scope.require(ne(step, 0), "the step on axis {} is {}; a step must not be zero", axis, step)
    return start, stop, step


def _pick_value(entry: Entry, size: Int, axis: int, scope: Scope) -> Int:
    position = scope.bound(as_bound(entry, "an index"), size)
    reach = (
        (max(position + 1, -position),) if isinstance(position, int) else (position + 1, -position)
    )
    scope.require_in_range(
        all_of([size >= needed for needed in reach]),
        "index {0} is out of range for axis {1} of size {2}; it must be in [{3}, {2})",
        position, axis, size, -size,
    )  # fmt: skip
    return position


def output_shape(index: Index, shape: Shape, scope: Scope) -> Shape:
    """Return the shape of `resolve(...)`, without working out where elements come from."""
    sizes: list[Int] = []
    axis = 0
    for entry in expand(index, len(shape)):
        if entry is None:
            sizes.append(1)
            continue
        size = shape[axis]
        if entry is WHOLE:
            sizes.append(size)
        elif type(entry) is Range:
            start, stop, step = entry
            if not (
                type(step) is int
                and step
                and (start is None or type(start) is int)
                and (stop is None or type(stop) is int)
            ):
                start, stop, step = _range_values(entry, size, axis, scope)
                sizes.append(_count(scope.facts, size, start, stop, step))
            elif type(size) is int:
                sizes.append(len(range(size)[start:stop:step]))
            else:
                sizes.append(range_count(scope.facts, size, start, stop, step))
        elif not (type(entry) is int and type(size) is int and -size <= entry < size):
            _pick_value(entry, size, axis, scope)
        axis += 1
    return tuple(sizes)


def _count(facts: Facts, size: Int, start: Int | None, stop: Int | None, step: Int) -> Int:
    """Bounds made from the size would repeat it in the count, so that is worth shortening."""
    count = range_count(facts, size, start, stop, step)
    if type(count) is Sum or symbols_of(size) & (symbols_of(start) | symbols_of(stop)):
        count = min(simplify(facts, count), count, key=weight_of)
    return count


def resolve(index: Index, shape: Shape, scope: Scope) -> Selection:
    """Resolve an index against a shape. What must hold for it to be valid goes to `scope`."""
    firsts: list[Int] = []
    axes: list[Axis] = []
    for entry in expand(index, len(shape)):
        if entry is None:
            axes.append(Axis(None, 1, 1))
            continue
        axis = len(firsts)
        size = shape[axis]
        if entry is WHOLE:
            firsts.append(0)
            axes.append(Axis(axis, size, 1))
        elif type(entry) is Range:
            start, stop, step = _range_values(entry, size, axis, scope)
            firsts.append(range_first(scope.facts, size, start, step))
            axes.append(Axis(axis, _count(scope.facts, size, start, stop, step), step))
        else:
            position = _pick_value(entry, size, axis, scope)
            firsts.append(wrap(scope.facts, size, position))
    return Selection(tuple(firsts), tuple(axes))
