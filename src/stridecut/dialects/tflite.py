"""TFLite's StridedSlice and Slice, as LiteRT's builtin kernels and XNNPACK run them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from stridecut.core.clamp import range_count, wrap
from stridecut.core.index import WHOLE, Bound, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.common.op import Hazard, items
from stridecut.dialects.common.rules import python_clamp, ranges_differ
from stridecut.dialects.common.sparse import BoxSlice, SparseSlice
from stridecut.symbolic import INT32_MAX, INT32_MIN, Bool, Int, all_of, eq, greatest, ne, negate
from stridecut.symbolic import choose

_XNNPACK_RANKS = range(1, 7)


class StridedSlice(SparseSlice, name="tflite.StridedSlice"):
    """TensorFlow's parameters under other rules. With `offset`, each end is a distance."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False

    size_limit = INT32_MAX

    def length(self) -> int | None:
        length = self.common_length("begin", "end")
        return self.common_length("strides") if length is None else length

    def validate(self) -> None:
        self.length()
        self.check_width("begin", "end", "strides")

    def reach(self) -> Reach:
        raise Indeterminate(None, f"{self.name}: which entries it uses depends on the rank")

    def _slots(self, rank: int, length: int) -> list[tuple[int | None, int | None]]:
        """Return the kernel's slots: each one's input axis, and the entry that slices it."""
        ellipsis, new_axis = self.ellipsis_mask, self.new_axis_mask
        total = rank + (new_axis & ~ellipsis & (2**length - 1)).bit_count()
        slots: list[tuple[int | None, int | None]] = []
        axis = shift = 0
        while (slot := len(slots)) < total:
            if ellipsis >> slot & 1:
                width = max(1, min(total - length + 1, total - slot))
                slots += [(axis + i, None) for i in range(width)]
                axis, shift = axis + width, width - 1
            elif new_axis >> (slot - shift) & 1:
                slots.append((None, None))
            else:
                slots.append((axis, slot - shift if slot - shift < length else None))
                axis += 1
        return slots

    def _used(self, shape: Shape, scope: Scope) -> list[tuple[int | None, int | None]]:
        self.rows(len(shape))
        slots = self._slots(len(shape), self.length() or 0)
        strides = items(self.strides, len(slots))
        for axis, entry in slots:
            if entry is not None and entry < len(strides):
                size = shape[axis] if axis is not None and axis < len(shape) else 1
                stride = scope.bound(strides[entry], size)
                scope.require(
                    ne(stride, 0) & (stride != INT32_MIN),
                    "strides[{}] is {}; it must not be 0 or {}", entry, stride, INT32_MIN,
                )  # fmt: skip
        needed = sum(axis is not None for axis, _ in slots)
        scope.require_defined(
            needed == len(shape),
            "ellipsis_mask {} and new_axis_mask {} make the kernel read {} axes of an input that "
            "has {}; write one entry per axis, with no ellipsis and no bits past the last entry",
            self.ellipsis_mask, self.new_axis_mask, needed, len(shape),
        )  # fmt: skip
        scope.require_defined(
            all([entry is None or entry < len(strides) for _, entry in slots]),
            "strides has {} entries, so the kernel reads past its end; give one per entry of begin",
            len(strides),
        )  # fmt: skip
        return slots

    def read(self, shape: Shape, scope: Scope) -> Index:
        slots = self._used(shape, scope)
        rows = list(self.rows())
        index: list[Entry] = []
        for axis, entry in slots:
            if axis is None or entry is None:
                index.append(None if axis is None else WHOLE)
                continue
            size = shape[axis]
            begin, end, stride = [scope.bound(value, size) for value in rows[entry]]
            start = None if self.begin_mask >> entry & 1 else begin
            if self.shrink_axis_mask >> entry & 1:
                index.append(self._shrink(axis, size, start or 0, stride, scope))
                continue
            if self.offset:
                end += python_clamp(scope.facts, size, _open_start(start, stride, scope), stride)
            index.append(Range(start, None if self.end_mask >> entry & 1 else end, stride))
        if self.offset:
            self._check_lengths(slots, index, shape, scope)
        if len(rows) == len(shape) and len(shape) in _XNNPACK_RANKS:
            self._check_xnnpack(rows, index, shape, scope)
        return tuple(index)

    def _shrink(self, axis: int, size: Int, start: Int, stride: Int, scope: Scope) -> Int:
        scope.require_defined(
            (stride > 0) & (start < size) & (size > 0),
            "shrinking axis {0} of size {1} at {2} with stride {3} copies nothing, and leaves the "
            "output unwritten; use stride 1 and an index below {1}",
            axis, size, start, stride,
        )  # fmt: skip
        return start if scope.facts.proves(start >= -size) else greatest(scope.facts, start, -size)

    def _check_lengths(
        self, slots: list[tuple[int | None, int | None]], index: list[Entry], shape: Shape, scope: Scope
    ) -> None:
        """With `offset` the output is sized from `end` alone, and the copy must fill it."""
        ends = items(self.end, self.length() or 0)
        for slot, ((axis, _), entry) in enumerate(zip(slots, index, strict=True)):
            if entry is not None and not isinstance(entry, Range):
                continue
            scope.require_defined(
                slot < len(ends),
                "with offset the kernel reads end[{}], past the end of the list; "
                "write one entry per axis",
                slot,
            )  # fmt: skip
            size = 1 if axis is None else shape[axis]
            bounds: Any = entry or WHOLE
            length = greatest(scope.facts, -(-scope.bound(ends[slot], size) // bounds.step), 0)
            copied = range_count(scope.facts, size, *bounds)
            scope.require_defined(
                eq(length, copied),
                "with offset, end[{}] makes the output {} long, but the kernel copies {}; "
                "keep the window inside the axis, or write absolute ends without offset",
                slot, length, copied,
            )  # fmt: skip

    def _check_xnnpack(
        self, rows: list[tuple[Bound, Bound, Bound]], index: list[Entry], shape: Shape, scope: Scope
    ) -> None:
        """XNNPACK takes over plain boxes, and reads a stop of 0 as the end of the axis."""
        if self.ellipsis_mask or self.new_axis_mask or self.shrink_axis_mask:
            return
        ranges: list[Any] = index
        delegated: Bool = all_of([eq(bounds.step, 1) for bounds in ranges])
        for axis, (size, (start, stop, _)) in enumerate(zip(shape, ranges, strict=True)):
            if delegated is False or stop is None:
                continue
            raw = (start or 0) + scope.bound(rows[axis][1], size) if self.offset else stop
            if raw == stop and scope.facts.proves(ne(stop, 0)):
                continue
            theirs = (start, choose(scope.facts, eq(raw, 0), size, raw), 1)
            scope.require_defined(
                negate(delegated & ranges_differ(scope.facts, size, (start, stop, 1), theirs)),
                "on axis {} XNNPACK stops at {}, with 0 meaning the end of the axis, and takes "
                "other elements than the builtin kernel; write an empty range as 1:1, "
                "and ends without offset",
                axis, raw,
            )  # fmt: skip

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        written = self.written()
        named = len(written) - written.count(None) - written.count(...)
        slots = self._slots(len(shape), self.length() or 0)
        yield Hazard(
            named > len(shape),
            f"begin has {named} range and shrink entries for {len(shape)} axes; TFLite drops the "
            "surplus, while NumPy and TensorFlow refuse it",
        )
        gap = written.index(...) if ... in written else len(written)
        yield Hazard(
            named == len(shape) and any(entry != WHOLE for entry in written[gap + 1 :]),
            "the ellipsis matches no axis; TFLite gives it one and drops the last entry, "
            "while NumPy and TensorFlow use every entry",
        )
        yield Hazard(
            written.count(...) > 1,
            f"ellipsis_mask {self.ellipsis_mask} has several bits; TFLite accepts that, "
            "while NumPy and TensorFlow refuse it",
        )
        rows = list(self.rows())
        for axis, entry in slots:
            if axis is not None and entry is not None and self.shrink_axis_mask >> entry & 1:
                size = shape[axis]
                begin = scope.bound(rows[entry][0], size)
                masked = bool(self.begin_mask >> entry & 1)
                yield Hazard(
                    ne(wrap(scope.facts, size, begin), 0) if masked else begin < -size,
                    f"axis {axis}: index {begin} is {'masked' if masked else 'before the axis'}; "
                    "TFLite takes element 0, unlike NumPy and TensorFlow",
                )


def _open_start(start: Int | None, stride: Int, scope: Scope) -> Int:
    return choose(scope.facts, stride > 0, 0, -1) if start is None else start


class Slice(BoxSlice, name="tflite.Slice"):
    """A box inside the input: `size` elements from `begin`, with -1 for the rest."""

    size_limit = INT32_MAX
