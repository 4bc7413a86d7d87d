"""TVM Relax's `strided_slice` and `dynamic_strided_slice`, as the compiled kernels run them."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Self

from stridecut.core.clamp import range_count, range_is_empty
from stridecut.core.index import WHOLE, Entry, Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Axes, Bounds
from stridecut.dialects.base.listed import ListedSlice, PerAxisSlice
from stridecut.dialects.base.op import Hazard, items
from stridecut.dialects.base.rules import length_excess, python_clamp
from stridecut.dialects.base.writing import Source, Target, Writer, checked_squeeze
from stridecut.errors import UndefinedSliceError
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN, Bool, Facts, Int, choose, ne

_ZERO_STRIDE = "strides[{}] is {}, and 0 kills the process with SIGFPE; use any other stride"


def _progress(facts: Facts, size: Int, begin: Int, end: Int, stride: Int) -> Int:
    """Return the distance from begin to end, once clamped, in the stride's direction."""
    distance = python_clamp(facts, size, end, stride) - python_clamp(facts, size, begin, stride)
    return choose(facts, stride > 0, distance, -distance)


class StridedSlice(ListedSlice, name="relax.strided_slice"):
    """NumPy's rule, except that crossed bounds are refused rather than empty.

    On symbolic sizes and bounds, `assume_inbound` is an assumption that the bounds lie
    inside the axis. The kernel clamps whatever it says.
    """

    axes: Axes
    begin: Bounds
    end: Bounds
    strides: Bounds | None = None
    assume_inbound: bool = False

    keys = ("begin", "end", "strides")

    def read(self, shape: Shape, scope: Scope) -> Index:
        index: list[Entry] = [WHOLE] * len(shape)
        for axis, begin, end, stride in self.entries(shape, scope):
            size = shape[axis]
            if self.assume_inbound:
                _assume_inbound(axis, size, begin, end, stride, scope)
            scope.require(
                range_is_empty(scope.facts, size, end, begin, stride),
                "axis {} of size {} has begin {} beyond end {} for stride {}; once clamped, they "
                "must not cross (write equal bounds for an empty result)",
                axis, size, begin, end, stride,
            )  # fmt: skip
            index[axis] = Range(begin, end, stride)
        return tuple(index)

    def unassuming(self) -> Self:
        return replace(self, assume_inbound=False) if self.assume_inbound else self

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        for axis, begin, end, stride in self.entries(shape, scope):
            size = shape[axis]
            if self.assume_inbound:
                inferred = (end - begin + stride - 1) // stride
                length = range_count(scope.facts, size, begin, end, stride)
                yield Hazard(
                    ne(inferred, length),
                    f"axis {axis}: with assume_inbound, TVM's shape inference gives length "
                    f"{inferred}, while the kernel gives {length}",
                )
            elif not isinstance(size, int) and isinstance(stride, int):
                yield from _overflows(scope.facts, axis, size, begin, end, stride)


def _overflows(
    facts: Facts, axis: int, size: Int, begin: Int, end: Int, stride: int
) -> Iterator[Hazard]:
    """The length of a dynamic axis is a formula in int64, and a static one's is exact."""
    if begin == -1 and end == INT64_MIN and stride < -1:
        yield Hazard(
            size > 0,
            f"axis {axis}: on a dynamic axis TVM folds the length of {begin}:{end}:{stride} to 0, "
            "and returns nothing; reverse the axis first, then step forward",
        )
    if (overflows := length_excess(facts, size, (begin, end, stride)) > 0) is not False:
        yield Hazard(
            overflows,
            f"axis {axis}: on a dynamic axis stride {stride} overflows TVM's length, so it fails "
            "or takes other elements; use a smaller stride",
        )


def _assume_inbound(axis: int, size: Int, begin: Int, end: Int, stride: Int, scope: Scope) -> None:
    """Take the op at its word, unless its bounds are plainly not inside the axis."""
    if any(isinstance(bound, int) and bound >= INT32_MAX for bound in (begin, end)):
        return
    direction = scope.facts.decide(stride > 0)
    inside: Bool = (begin >= 0) & (end >= 0)
    if direction is None:
        inside &= (begin <= size) & (end <= size)
    elif direction:
        inside &= (begin <= end) & (end <= size)
    else:
        inside &= (end <= begin) & (begin < size)
    if scope.facts.possible(inside):
        scope.require_defined(
            inside,
            "assume_inbound says that {}:{} lies inside axis {}, and otherwise the inferred "
            "shape is wrong; clear it to have the bounds clamped",
            begin, end, axis,
        )  # fmt: skip


class DynamicStridedSlice(PerAxisSlice, name="relax.dynamic_strided_slice"):
    """NumPy's rule on every axis, except that crossed bounds give a negative length."""

    begin: Bounds
    end: Bounds
    strides: Bounds

    keys = ("begin", "end", "strides")

    def validate(self) -> None:
        super().validate()
        if 0 in (strides := items(self.strides, 0)):
            raise UndefinedSliceError(f"{self.name}: {_ZERO_STRIDE.format(strides.index(0), 0)}")

    def read(self, shape: Shape, scope: Scope) -> Index:
        index, spans = [], []
        for axis, size, (begin, end, stride) in self.rows(shape, scope):
            scope.require_defined(ne(stride, 0), _ZERO_STRIDE, axis, stride)
            pace = choose(scope.facts, stride > 0, stride, -stride)
            spans.append((_progress(scope.facts, size, begin, end, stride), pace))
            index.append(Range(begin, end, stride))
        reason = (
            "on axis {} begin {} is a full stride or more beyond end {}, so the length is negative"
            "{}; write equal bounds for an empty result"
        )
        for axis, (progress, pace) in enumerate(spans):
            shown = (axis, *index[axis][:2])
            if (sound := progress > -pace) is False:
                volume = prod([-(-distance // step) for distance, step in spans])
                scope.require((volume < 0) is not True, reason, *shown, " and allocation fails")
            scope.require_defined(sound, reason, *shown, ", in the tensor returned too")
        return tuple(index)


_HEADER = '''\
from tvm import relax


def emit(call):
    """Add a call to the function that the current BlockBuilder is building."""
    return relax.BlockBuilder.current().emit(call)'''

TARGET = Target(
    (
        Writer(
            StridedSlice,
            lambda plan: [StridedSlice.trusted(*plan.columns(INT64_MAX))],
            open_rank="both ends",
            # TVM's simplifier overflows on a vast stride, and on an open end with one below -1.
            safe_steps=range(-1, 2**48),
        ),
    ),
    Source(
        _HEADER,
        {
            "relax.strided_slice": "x = emit(relax.op.strided_slice("
            "x, {axes}, {begin}, {end}, {strides}, {assume_inbound}))",
            "squeeze": checked_squeeze(
                "x = emit(relax.op.squeeze(x, {axes}))", "int(x.ty.shape[axis]) == 1"
            ),
            "unsqueeze": "x = emit(relax.op.expand_dims(x, {axes}))",
        },
        size="int(x.ty.shape[{}])",
    ),
)
