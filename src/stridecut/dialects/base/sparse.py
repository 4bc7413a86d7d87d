"""TensorFlow's way to spell a slice, which TFLite and OpenVINO took over.

Entry `i` is `begin[i]:end[i]:strides[i]`, unless bit `i` of a mask gives it another role.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stridecut.core import index as indices
from stridecut.core.index import Bound, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.base.writing import Plan
from stridecut.symbolic import Int


class Masks(NamedTuple):
    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int


class SparseSlice(Op):
    """A subclass declares the five masks, as it spells them."""

    begin: Bounds
    end: Bounds
    strides: Bounds | None = None

    def masks(self) -> Masks:
        return Masks(*[getattr(self, key) for key in Masks._fields])

    def length(self) -> int | None:
        return self.common_length("begin", "end", "strides")

    def rows(self, rank: int | None = None) -> Iterator[tuple[Bound, Bound, Bound]]:
        """Yield each entry's begin, end and stride. May raise `Indeterminate`."""
        length = self.length()
        if length is None:
            masks = self.masks()
            kept = None if masks.new_axis_mask or masks.shrink_axis_mask else rank
            raise Indeterminate(kept, f"{self.name}: its lists are known only at run time")
        lists = (items(self.begin, length), items(self.end, length), items(self.strides, length))
        return zip(*lists, strict=False)  # TFLite does not check the length of strides

    def written(self, rank: int | None = None) -> Index:
        """Return the index that the entries spell, each taking the first role that applies."""
        no_begin, no_end, ellipsis, new_axis, shrink = self.masks()
        entries: list[Entry] = []
        bit = 1
        for begin, end, stride in self.rows(rank):
            if ellipsis & bit:
                entries.append(...)
            elif new_axis & bit:
                entries.append(None)
            elif shrink & bit:
                entries.append(begin)
            else:
                start, stop = None if no_begin & bit else begin, None if no_end & bit else end
                entries.append(Range(start, stop, stride))
            bit <<= 1
        return tuple(entries)

    def reach(self) -> Reach:
        return indices.reach(self.written())

    def entry_axes(self) -> Sequence[int]:
        return axes_met(self.written())

    @staticmethod
    def spell(plan: Plan) -> tuple[list[Int], list[Int], list[Int], Masks]:
        """Return the begins, ends, strides and masks for a plan."""
        begins: list[Int] = []
        ends: list[Int] = []
        strides: list[Int] = []
        no_begin = no_end = ellipsis = new_axis = shrink = 0
        for i, entry in enumerate(plan.entries):
            start: Int | None = 0
            stop: Int | None = 0
            step: Int = 1
            if entry is None:
                new_axis |= 1 << i
            elif entry is ...:
                ellipsis |= 1 << i
            elif entry.pick:
                start = entry.start or 0
                stop = start + 1
                shrink |= 1 << i
            else:
                start, stop, step = entry[2:5]
                no_begin |= (start is None) << i
                no_end |= (stop is None) << i
            begins.append(start or 0)
            ends.append(stop or 0)
            strides.append(step)
        return begins, ends, strides, Masks(no_begin, no_end, ellipsis, new_axis, shrink)

    def check_entry_count(self, index: Index, rank: int) -> None:
        named = len(index) - index.count(None) - index.count(...)
        if named > rank:
            raise self.invalid(
                f"begin has {named} range and shrink entries, but the input has {rank} axes; "
                "there may be one for each at most"
            )


class MaskedSlice(SparseSlice):
    """The masks are integers, with a bit for each entry."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    @classmethod
    def write(cls, plan: Plan) -> list[Op]:
        begin, end, strides, masks = cls.spell(plan.trimmed() if ... in plan.entries else plan)
        return [cls.trusted(begin, end, strides, *masks)]


def axes_met(index: Index) -> list[int]:
    """Return the input axis that each entry meets, counted from the back after an ellipsis."""
    axes, axis = [], 0
    for position, entry in enumerate(index):
        axes.append(axis)
        if entry is ...:
            axis = -sum(later is not None for later in index[position + 1 :])
        elif entry is not None:
            axis += 1
    return axes
