"""MegEngine's Subtensor, where its two forms agree: bounds as attributes, and as tensors."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any

from stridecut.core.clamp import range_count, wrap
from stridecut.core.index import WHOLE, Bound, Entry, Index, Range, Reach, as_bound
from stridecut.core.layout import row_major_strides
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.core.selection import output_shape
from stridecut.dialects.base.attributes import Axis, Reader, list_of, read_flag, reader_for
from stridecut.dialects.base.op import Op, axes_reach, is_opaque
from stridecut.dialects.base.rules import Bounded, length_excess, ranges_differ
from stridecut.dialects.base.writing import Plan, Source, Target, Writer, one_axis_at_a_time
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.symbolic import INT32_MAX, INT32_MIN, Bool, Int, any_of, eq, negate

MAX_RANK = 7
_ABSENT = (INT32_MIN, INT32_MAX, INT32_MAX, INT32_MAX)  # begin, end, step, index


def _rows(**kinds: Reader) -> Reader:
    """Return the reader for a list of rows with these columns."""
    read_cells = list_of(lambda value, role: value)

    def read_row(value: object, role: str) -> tuple[object, ...]:
        cells = read_cells(value, role)
        if len(cells) != len(kinds):
            raise InvalidSliceError(
                f"{role} has {len(cells)} entries; it must be [{', '.join(kinds)}]"
            )
        return tuple(
            [kinds[key](cell, f"{role} {key}") for key, cell in zip(kinds, cells, strict=True)]
        )

    return list_of(read_row)


_read_items = _rows(
    axis=reader_for(Axis)[0],
    has_begin=read_flag,
    has_end=read_flag,
    has_step=read_flag,
    has_index=read_flag,
)
_read_slice_items = _rows(begin=as_bound, end=as_bound, step=as_bound, index=as_bound)


def _accepted(size: Int, bounds: Bounded) -> Bool:
    """Low bounds are refused rather than clamped, and so is going backward on an empty axis."""
    start, stop, step = bounds
    begin_inside = start is None or start >= -size
    forward = (size <= 0) | (begin_inside & (stop is None or stop >= -size))
    backward = (size > 0) & begin_inside & (stop is None or stop >= -size - 1)
    return ((step > 0) & forward) | ((step < 0) & backward)


def _forms_agree(size: Int, bounds: Bounded, flagged: Bounded, empty: Bool, scope: Scope) -> Bool:
    if flagged[2] == 0:
        return False
    facts = scope.facts
    same_length = eq(range_count(facts, size, *bounds), range_count(facts, size, *flagged))
    same = (empty & same_length) | negate(ranges_differ(facts, size, bounds, flagged))
    return _accepted(size, flagged) & same


class Subtensor(Op, name="megengine.Subtensor"):
    """One row of `items` and of `slice_items` for each sliced axis.

    An item is `[axis, has_begin, has_end, has_step, has_index]`, and its slice item is
    `[begin, end, step, index]`. An absent begin is -2^31, and any other absent value 2^31 - 1.
    """

    items: Annotated[Sequence[Sequence[int]], _read_items]
    slice_items: Annotated[Sequence[Sequence[Bound]], _read_slice_items]

    size_limit = INT32_MAX

    def validate(self) -> None:
        self.common_length("items", "slice_items")
        for i, (item, row) in enumerate(zip(self.items, self.slice_items, strict=True)):
            for value in row:
                if type(value) is int and not INT32_MIN <= value <= INT32_MAX:
                    raise self.invalid(f"slice_items[{i}] has {value}, which does not fit int32")
            if row[2] == 0 and not item[4]:
                raise self.invalid(f"slice_items[{i}] has step 0; a step must not be zero")

    def entry_axes(self) -> Sequence[int]:
        return [item[0] for item in self.items]

    def reach(self) -> Reach:
        if is_opaque(self.entry_axes()):
            raise Indeterminate(None, f"{self.name}: an axis is known only at run time")
        return Reach(max(axes_reach(self.entry_axes()).front, 1))

    def _check_axes(self, rank: int, scope: Scope) -> None:
        self.check_rank(rank, MAX_RANK, scalars=False)
        axes = self.entry_axes()
        if is_opaque(axes):
            kept = max(rank - sum(item[4] for item in self.items), 0)
            raise Indeterminate(kept, f"{self.name}: an axis is known only at run time")
        for i, axis in enumerate(axes):
            scope.require_defined(
                0 <= axis < rank,
                "items[{}] has axis {}, which gives garbage or a crash; keep it in [0, {})",
                i, axis, rank,
            )  # fmt: skip
            scope.require_defined(
                axis not in axes[:i],
                "items names axis {} twice, which one form applies and the other refuses; "
                "use one op for each",
                axis,
            )  # fmt: skip
            scope.require_defined(
                not self.items[i][4] or axis == max(axes[: i + 1]),
                "items lists a higher axis before the index on axis {}, whose removal shifts it; "
                "sort the items by axis",
                axis,
            )  # fmt: skip

    def _readings(self, i: int, size: Int, scope: Scope) -> tuple[Bounded, Bounded]:
        """Return a range as the sentinels say it is, and as the flags do."""
        values = [scope.bound(value, size) for value in self.slice_items[i][:3]]

        def reading(given: Sequence[object]) -> Bounded:
            begin, end, step = values
            return begin if given[0] else None, end if given[1] else None, step if given[2] else 1

        present = [value != absent for value, absent in zip(values, _ABSENT, strict=False)]
        return reading(present), reading(self.items[i][1:])

    def read(self, shape: Shape, scope: Scope) -> Index:
        try:
            return self._read(shape, scope)
        except UndefinedSliceError:
            self._check_attribute_form(shape, scope)
            raise

    def _check_attribute_form(self, shape: Shape, scope: Scope) -> None:
        """Follow a faulty op as the attribute form runs it, last item first, to any refusal."""
        if self.weight or self.has_unknowns or not all(type(n) is int and n > 0 for n in shape):
            return
        axes: list[Any] = list(zip(shape, row_major_strides(shape, 1), strict=True))
        offset, stray = 0, None
        for i, (axis, *_, picks) in reversed(list(enumerate(self.items))):
            shifts = picks and any(item[0] > axis for item in self.items[:i])
            if shifts or not 0 <= axis < len(axes) or not axes[axis][0]:
                return  # garbage, or a refusal that the other form does not share
            size, stride = axes[axis]
            if picks:
                position: Any = self.slice_items[i][3]
                offset += wrap(scope.facts, size, position) * stride
                stray = stray if -size <= position < size else (position, axis, size, -size)
                del axes[axis]
            else:
                bounds: Any = self._readings(i, size, scope)[0]
                self._check_range(axis, size, bounds, scope)
                taken = range(size)[slice(*bounds)]
                offset += taken.start * stride
                axes[axis] = len(taken), taken.step * stride
        scope.require_in_range(
            stray is None or 0 <= offset < prod(shape),
            "index {0} is out of range for axis {1} of size {2}; it must be in [{3}, {2})",
            *stray or (),
        )

    def _read(self, shape: Shape, scope: Scope) -> Index:
        self._check_axes(len(shape), scope)
        index: list[Entry] = [WHOLE] * len(shape)
        faults: list[tuple[Any, ...]] = []  # any refusal comes first
        ranges: list[tuple[int, Int, Bounded, Bounded]] = []
        for i, item in enumerate(self.items):
            axis = item[0]
            size = shape[axis]
            if item[4]:
                position = index[axis] = scope.bound(self.slice_items[i][3], size)
                faults.append((
                    (position >= -size) & (position < size),
                    "index {0} is outside axis {1} of size {2}, and reads other memory; "
                    "keep it in [{3}, {2})",
                    position, axis, size, -size,
                ))  # fmt: skip
                continue
            bounds, flagged = self._readings(i, size, scope)
            self._check_range(axis, size, bounds, scope)
            ranges.append((axis, size, bounds, flagged))
            index[axis] = Range(*bounds)
        for fault in faults:
            scope.require_defined(*fault)
        for axis, size, bounds, flagged in ranges:
            start, _, step = bounds
            inside = start is None or (step > 0) | (start < size)
            if inside is not True or flagged != bounds:
                empty = any_of([eq(n, 0) for n in output_shape(tuple(index), shape, scope)])
                scope.require_defined(
                    inside | empty,
                    "begin {} is past axis {} of size {} with a negative step, and the view "
                    "starts there unclamped; write begin -1 for the last element",
                    start, axis, size,
                )  # fmt: skip
                scope.require_defined(
                    flagged == bounds or _forms_agree(size, bounds, flagged, empty, scope),
                    "on axis {} the flags contradict the sentinels, and each form obeys one of "
                    "them; set a flag exactly where its value is not the sentinel",
                    axis,
                )  # fmt: skip
        return tuple(index)

    def _check_range(self, axis: int, size: Int, bounds: Bounded, scope: Scope) -> None:
        scope.require(
            _accepted(size, bounds),
            "axis {0} of size {1} has begin {2}, end {3} and step {4}; a bound must be {5} or more "
            "(a backward end may be one less), and a negative step needs a non-empty axis",
            axis, size, *bounds, -size,
        )  # fmt: skip
        scope.require(
            length_excess(scope.facts, size, bounds, INT32_MAX) <= 0,
            "step {} on axis {} overflows the length; use a step below the size of the axis",
            bounds[2], axis,
        )  # fmt: skip


def _write(plan: Plan) -> list[Op]:
    items, slice_items = [], []
    for part in plan.changed:
        step = None if part.step == 1 else part.step
        values = (
            (None, None, None, part.start) if part.pick else (part.start, part.stop, step, None)
        )
        items.append((part.axis, *[value is not None for value in values]))
        slice_items.append(
            tuple([a if v is None else v for v, a in zip(values, _ABSENT, strict=True)])
        )
    return [Subtensor.trusted(items, slice_items)]


_HEADER = """\
import megengine.functional as F
from megengine.core._imperative_rt.core2 import apply as apply_op
from megengine.core.ops.builtin import Subtensor"""

TARGET = Target(
    (Writer(Subtensor, _write, picks="in range", open_rank="front", max_rank=MAX_RANK),),
    Source(
        _HEADER,
        {
            "megengine.Subtensor": "op = Subtensor(items={items}, slice_items={slice_items})\n"
            "(x,) = apply_op(op, x)",
            "squeeze": "x = F.squeeze(x, {axes})",
            "unsqueeze": one_axis_at_a_time("x = F.expand_dims(x, axis)"),
        },
    ),
)
