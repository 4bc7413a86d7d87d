"""OpenVINO's Slice and StridedSlice, where its CPU plugin and its evaluator agree."""

from collections.abc import Iterator
from typing import Any

from stridecut.core.clamp import wrap
from stridecut.core.index import WHOLE, Entry, Index, Range, expand
from stridecut.core.scope import Scope, Shape
from stridecut.core.selection import output_shape
from stridecut.dialects.base.attributes import Axes, Bits, Bounds
from stridecut.dialects.base.listed import RankedSlice
from stridecut.dialects.base.op import Hazard, Op
from stridecut.dialects.base.rules import start_inside, starts_before_axis
from stridecut.dialects.base.sparse import Masks, SparseSlice, axes_met
from stridecut.dialects.base.writing import Plan, Source, Target, Writer, checked_squeeze
from stridecut.symbolic import INT32_MIN, INT64_MAX, Int, all_of, any_of, eq


def _range(
    axis: int, size: Int, start: Int | None, stop: Int | None, step: Int, scope: Scope
) -> Range:
    scope.require_defined(
        not isinstance(step, int) or step > INT32_MIN,
        "the step on axis {} is {}, which overflows and reads foreign memory; keep it above {}",
        axis, step, INT32_MIN,
    )  # fmt: skip
    if start is not None:
        start = start_inside(scope.facts, size, start, stop, step)
    return Range(start, stop, step)


def _hazard(axis: int, size: Int, start: Int | None, stop: Int | None, step: Int) -> Hazard:
    return Hazard(
        start is not None and starts_before_axis(size, start, stop, step),
        f"axis {axis}: start {start} is before the axis, with a negative step; OpenVINO takes "
        "element 0, while NumPy takes nothing",
    )


class Slice(RankedSlice, name="openvino.Slice"):
    """The ONNX specification's rule: Python's, with a backward start clamped into the axis."""

    start: Bounds
    stop: Bounds
    step: Bounds | None = None
    axes: Axes | None = None

    keys = ("start", "stop", "step")

    def read(self, shape: Shape, scope: Scope) -> Index:
        index: list[Entry] = [WHOLE] * len(shape)
        for axis, start, stop, step in self.entries(shape, scope):
            index[axis] = _range(axis, shape[axis], start, stop, step, scope)
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, start, stop, step in self.entries(shape, scope):
            yield _hazard(axis, shape[axis], start, stop, step)


class StridedSlice(SparseSlice, name="openvino.StridedSlice"):
    """TensorFlow's roles, with lists of 0 and 1 for masks and ONNX's backward start."""

    begin_mask: Bits = ()
    end_mask: Bits = ()
    ellipsis_mask: Bits = ()
    new_axis_mask: Bits = ()
    shrink_axis_mask: Bits = ()

    def masks(self) -> Masks:
        listed = [getattr(self, key) for key in Masks._fields]
        return Masks(*[sum([bit << i for i, bit in enumerate(bits)]) for bits in listed])

    def validate(self) -> None:
        self.check_width("begin", "end", "strides")
        self.common_length("begin_mask", *[key for key in Masks._fields if getattr(self, key)])
        if sum(self.ellipsis_mask) > 1:
            raise self.invalid(f"ellipsis_mask is {list(self.ellipsis_mask)}; it may have one 1")
        for i, entry in enumerate(() if self.length() is None else self.written()):
            if type(entry) is Range and entry.step == 0:
                raise self.invalid(f"strides[{i}] is 0; a step must not be zero")

    def _ranges(
        self, index: Index, shape: Shape, scope: Scope
    ) -> Iterator[tuple[int, int, Int | None, Int | None, Int]]:
        for i, (entry, axis) in enumerate(zip(index, axes_met(index), strict=True)):
            if type(entry) is Range:
                size = shape[axis]
                start, stop = (None if b is None else scope.bound(b, size) for b in entry[:2])
                yield i, axis % len(shape), start, stop, scope.bound(entry.step, size)

    def read(self, shape: Shape, scope: Scope) -> Index:
        written = self.written(len(shape))
        self.check_entry_count(written, len(shape))
        index = list(written)
        for i, axis, start, stop, step in self._ranges(written, shape, scope):
            size = shape[axis]
            scope.require_defined(
                (step >= 0) | (size > 0) | (stop is not None and stop >= 0),
                "a backward range to end {} on empty axis {} fails in the evaluator, but not "
                "on the plugin; use openvino.Slice",
                "(masked)" if stop is None else stop, axis,
            )  # fmt: skip
            index[i] = _range(axis, size, start, stop, step, scope)
        self._check_masks(tuple(index), shape, scope)
        return tuple(index)

    def _check_masks(self, index: Index, shape: Shape, scope: Scope) -> None:
        no_begin, _, ellipsis, new_axis, shrink = self.masks()
        scope.require_defined(
            bool(shape),
            "a scalar input fails in the evaluator, but not on the plugin; unsqueeze it",
        )
        scope.require_defined(
            not (ellipsis | new_axis | shrink) >> len(index) and not ellipsis & (new_axis | shrink),
            "an ellipsis, new-axis or shrink bit is past the last entry, or on the ellipsis, which "
            "crashes or gives wrong values; clear it",
        )
        picked = shrink & ~new_axis
        if not picked or not (no_begin & picked or new_axis):
            return
        empty = any_of([eq(size, 0) for size in output_shape(index, shape, scope)])
        for i, axis in enumerate(axes_met(index)):
            if (picked & no_begin) >> i & 1:
                begin: Any = index[i]
                scope.require_defined(
                    empty | eq(wrap(scope.facts, shape[axis], scope.bound(begin, shape[axis])), 0),
                    "entry {} is shrunk at {} under begin_mask: the plugin takes element 0 and "
                    "the evaluator that index; clear begin_mask[{}]",
                    i, begin, i,
                )  # fmt: skip
        if new_axis and not ellipsis:
            positions = len(expand(index, len(shape)))
            skipped = positions - max(len(index), len(shape), positions - picked.bit_count())
            scope.require_defined(
                empty | all_of([size <= 1 for size in shape[len(shape) - skipped :]]),
                "with a new axis and a shrink the plugin skips the last {} axes, and returns "
                "foreign values; write an entry for every axis",
                skipped,
            )  # fmt: skip

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for _, axis, start, stop, step in self._ranges(self.written(), shape, scope):
            yield _hazard(axis, shape[axis], start, stop, step)


def _write(plan: Plan) -> list[Op]:
    axes, starts, stops, steps = plan.columns(INT64_MAX)
    return [Slice.trusted(starts, stops, steps, axes)]


def _write_strided(plan: Plan) -> list[Op]:
    begin, end, strides, masks = StridedSlice.spell(plan)
    zeros = (0,) * len(begin)
    bits = [[mask >> i & 1 for i in range(len(begin))] if mask else zeros for mask in masks]
    return [StridedSlice.trusted(begin, end, strides, *bits)]


TARGET = Target(
    (
        Writer(Slice, _write, open_rank="both ends"),
        Writer(
            StridedSlice,
            _write_strided,
            picks="in range",
            new_axes="beside a cut",
            open_rank="both ends",
        ),
    ),
    Source(
        "import numpy as np\nimport openvino.opset13 as ops\nfrom openvino import Dimension",
        {
            "openvino.Slice": "x = ops.slice(x, *np.int64([{start}, {stop}, {step}, {axes}]))",
            "openvino.StridedSlice": """\
x = ops.strided_slice(
    x, *np.int64([{begin}, {end}, {strides}]),
    begin_mask={begin_mask}, end_mask={end_mask}, ellipsis_mask={ellipsis_mask},
    new_axis_mask={new_axis_mask}, shrink_axis_mask={shrink_axis_mask},
)""",
            "squeeze": checked_squeeze(
                "x = ops.squeeze(x, np.int64({axes}))",
                "x.get_output_partial_shape(0)[axis].compatible(Dimension(1))",
            ),
            "unsqueeze": "x = ops.unsqueeze(x, np.int64({axes}))",
        },
        size="x.get_output_partial_shape(0)[{}].get_length()",
    ),
)
