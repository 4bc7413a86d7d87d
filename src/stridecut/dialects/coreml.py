"""Core ML's `slice_by_index` and `slice_by_size`, where its builder's types and values agree."""

from functools import partial

from stridecut.core.clamp import range_count, range_first, wrap
from stridecut.core.index import Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.base.attributes import Bounds, Flags
from stridecut.dialects.base.listed import PerAxisSlice
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.base.rules import Bounded
from stridecut.dialects.base.writing import Plan, Source, Target, Writer
from stridecut.symbolic import (
    INT32_MAX,
    INT32_MIN,
    Bool,
    Expr,
    Facts,
    Int,
    choose,
    eq,
    ne,
    negate,
    where,
)

MAX_RANK = 5
_MASKS = ("begin_mask", "end_mask", "squeeze_mask")


def _saturated(value: Int) -> Int:
    return max(min(value, INT32_MAX), INT32_MIN) if isinstance(value, int) else value


def _misread(facts: Facts, size: Int, bounds: Bounded) -> Bool:
    """Where the builder gives a range another length or other elements than NumPy does."""
    begin, end, stride = bounds
    if begin is None and end is None:
        return False
    forward, pace = stride > 0, choose(facts, stride > 0, stride, -stride)
    backward, nothing = negate(forward), range_count(facts, size, *bounds) <= 0
    cases: list[tuple[Bool, Bool]] = []  # the first that fits says whether it is a fault
    if begin is not None and end is not None:
        one_sided = (forward & (begin >= 0) & (end >= 0)) | (backward & (begin < 0) & (end < 0))
        distance = choose(facts, forward, end - begin, begin - end)
        cases.append((one_sided & (distance <= pace), (distance > 0) & nothing))
    elif begin is not None:
        cases.append(((forward & eq(begin, -1)) | (backward & eq(begin, 0)), size <= 0))
    cases.append((eq(size, 1), nothing))
    fault = backward & (size > 0)
    if end is None:
        fault &= begin is not None and begin < -size
    elif fault is not False:
        reaches_0 = eq(range_first(facts, size, begin, stride) % pace, 0)
        fault &= (end < -size) & negate(nothing) & reaches_0
    for fits, faulty in reversed(cases):
        fault = (fits & faulty) | (negate(fits) & fault)
    return fault


class SliceByIndex(Op, name="coreml.slice_by_index"):
    """NumPy's rule on every axis. A true mask leaves a bound out, or removes the axis."""

    begin: Bounds
    end: Bounds
    stride: Bounds | None = None
    begin_mask: Flags | None = None
    end_mask: Flags | None = None
    squeeze_mask: Flags | None = None

    size_limit = INT32_MAX

    def reach(self) -> Reach:
        length = self.common_length("begin") or self.common_length("end")
        if not length:
            raise Indeterminate(None, f"{self.name}: begin and end do not tell the rank")
        return Reach(length, exact=True)

    def _check_lengths(self, rank: int, scope: Scope) -> None:
        self.check_rank(rank, MAX_RANK)
        lengths = {key: self.common_length(key) for key in ("begin", "end", "stride", *_MASKS)}
        reason = "{} has {} entries, but the input has {} axes; {}there must be one for each"
        for key, length in lengths.items():
            passes = length in (None, rank) or (
                length == 0 if key in ("begin", "end") else (length or 0) > rank
            )
            scope.require(passes, reason, key, length, rank, "")
        for key, length in lengths.items():
            why = "the builder does not check that, but "
            scope.require_defined(length in (None, rank), reason, key, length, rank, why)

    def read(self, shape: Shape, scope: Scope) -> Index:
        rank = len(shape)
        self._check_lengths(rank, scope)
        lists = [items(values, rank) for values in (self.begin, self.end, self.stride)]
        no_begin, no_end, squeeze = [getattr(self, key) or (False,) * rank for key in _MASKS]
        ranges: list[Bounded] = []
        for axis, size in enumerate(shape):
            begin, end, stride = [_saturated(scope.bound(values[axis], size)) for values in lists]
            ranges.append(
                (None if no_begin[axis] else begin, None if no_end[axis] else end, stride)
            )
            if not (no_begin[axis] or no_end[axis] or squeeze[axis]):
                scope.require(
                    ((stride <= 0) | (end < 0) | (begin <= end))
                    & ((stride >= 0) | (end >= 0) | (end <= begin)),
                    "axis {} has begin {} beyond end {} for stride {}; bounds of one sign must not "
                    "cross (write 0:0 for an empty result)",
                    axis, begin, end, stride,
                )  # fmt: skip
        index: list[Entry] = []
        for axis, (size, bounds) in enumerate(zip(shape, ranges, strict=True)):
            if squeeze[axis]:
                index.append(position := bounds[0] or 0)
                scope.require_defined(
                    (position >= -size) & (position < size),
                    "index {0} is outside axis {1} of size {2}, and nothing checks it; "
                    "keep it in [{3}, {2})",
                    position, axis, size, -size,
                )  # fmt: skip
                continue
            index.append(Range(*bounds))
            scope.require_defined(
                ne(bounds[2], 0) & (bounds[2] != INT32_MIN),
                "the stride on axis {} is {}, which gives no value; it must not be 0 or {}",
                axis, bounds[2], INT32_MIN,
            )  # fmt: skip
            scope.require_defined(
                negate(_misread(scope.facts, size, bounds)),
                "on axis {} of size {}, the builder gives begin {}, end {} and stride {} a wrong "
                "length; keep the bounds inside the axis, write 0:0 for an empty range, and reach "
                "element 0 backward with end_mask",
                axis, size, *["(masked)" if bound is None else bound for bound in bounds],
            )  # fmt: skip
        return tuple(index)


class SliceBySize(PerAxisSlice, name="coreml.slice_by_size"):
    """`size` elements from `begin` on every axis, with -1 for the rest. Nothing is checked."""

    begin: Bounds
    size: Bounds

    keys = ("begin", "size")
    size_limit = INT32_MAX

    def validate(self) -> None:
        self.common_length(*self.keys)

    def read(self, shape: Shape, scope: Scope) -> Index:
        self.check_rank(len(shape), MAX_RANK)
        index = []
        for axis, extent, row in self.rows(shape, scope):
            begin, size = map(_saturated, row)
            first = wrap(scope.facts, extent, begin)
            scope.require_defined(
                ((size > 0) & (first >= 0) & (first + size <= extent))
                | (eq(size, -1) & (begin >= 0) & (begin <= extent))
                | (eq(size, 0) & eq(begin, extent)),
                "axis {0} has begin {1} and size {2}, but {3} elements, so its type and its value "
                "differ; keep the box inside the axis, and write begin {3} for size 0",
                axis, begin, size, extent,
            )  # fmt: skip
            stop = None if size == -1 else choose(scope.facts, size > 0, first + size, extent)
            index.append(Range(first, stop))
        return tuple(index)


def _write(plan: Plan) -> list[Op]:
    rows = []
    for _, size, start, stop, step, pick, forward in plan.parts:
        if stop is None and isinstance(start, Expr) and forward is True and not pick:
            stop = size  # an empty range is typed right only if both its bounds are written
        rows.append((start or 0, stop or 0, step, start is None, stop is None, pick))
    return [SliceByIndex.trusted(*zip(*rows, strict=True))]


def _write_by_size(plan: Plan) -> list[Op]:
    rows = []
    for _, size, start, stop, *_ in plan.parts:
        begin = start or 0
        count = -1 if stop is None else stop - begin
        rows.append((where(ne(count, 0), begin, size), count))
    return [SliceBySize.trusted(*zip(*rows, strict=True))]


_SQUEEZE = """\
def squeeze(x, axes):
    assert all(x.shape[axis] == 1 for axis in axes), "index out of range"
    if len(axes) == x.rank > 1:  # the builder would fold a constant to the wrong rank
        x, axes = mb.reshape(x=x, shape=[1]), [0]
    return mb.squeeze(x=x, axes=axes)"""

_writer = partial(Writer, max_rank=MAX_RANK, unchecked=True, helpers_too=True)

TARGET = Target(
    (
        _writer(SliceByIndex, _write, picks="in range"),
        _writer(SliceBySize, _write_by_size, steps="unit", flips=True, clamps=False),
    ),
    Source(
        "from coremltools.converters.mil import Builder as mb",
        {
            "coreml.slice_by_index": "x = mb.slice_by_index(x=x, {arguments})",
            "coreml.slice_by_size": "x = mb.slice_by_size(x=x, {arguments})",
            "flip": "x = mb.reverse(x=x, axes={axes})",
            "squeeze": "x = squeeze(x, {axes})",
            "unsqueeze": "x = mb.expand_dims(x=x, axes={axes})",
        },
        size="int(x.shape[{}])",
        definitions=[_SQUEEZE],
    ),
)
