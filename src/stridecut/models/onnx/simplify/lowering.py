"""Writing one slice as ONNX nodes in which every Slice is one that a target takes.

Each recipe is an identity, stated above it. Its side conditions are proved from the facts, and
the target is asked about each Slice before that is written.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, product
from math import inf, prod
from typing import NamedTuple

from onnx import TensorProto, helper

from stridecut.api.convert import convert
from stridecut.core.clamp import range_count, range_first
from stridecut.core.index import WHOLE, Range, expand
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.numpy import BasicIndex
from stridecut.dialects.onnx import Slice
from stridecut.errors import NotExpressibleError
from stridecut.models.onnx.simplify.nodes import RANGE_SINCE, STEPS_SINCE, NodeWriter, SizeOf
from stridecut.models.slices import ModelSlice
from stridecut.models.targets import FIXED_SIZES_ONLY, TargetRules
from stridecut.symbolic import INT64_MAX, Expr, Int, Symbol, eq, simplify, symbols_of

FLIP_BOUNDS = -1, -INT64_MAX
"""The start and end with which PyTorch exports a flip. pnnx knows a flip by no others."""
_PADDED_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
_MAX_PADDED_STEP = 64  # padding to a multiple of a vast step would cost more than the data


class Span(NamedTuple):
    """A Python range on one axis."""

    start: Int | None = None
    stop: Int | None = None
    step: Int = 1


def _span(entry: Range, size: Int, scope: Scope) -> Span:
    start, stop = (None if bound is None else scope.bound(bound, size) for bound in entry[:2])
    return Span(start, stop, scope.bound(entry.step, size))


def spans_of(op: Op, shape: Shape, scope: Scope) -> dict[int, Span]:
    """Return the ranges of an op that neither adds nor removes an axis."""
    index = expand(op.read(shape, scope), len(shape))
    return {
        axis: _span(entry, shape[axis], scope)
        for axis, entry in enumerate(index)
        if type(entry) is Range and entry != WHOLE
    }


_REVERSED = Span(step=-1)


class Value(NamedTuple):
    """A tensor, with the reshapes that it still awaits. The first shape is the one that it has."""

    name: str
    shapes: tuple[Shape, ...]

    @property
    def shape(self) -> Shape:
        return self.shapes[-1]

    def reshaped(self, *shapes: Shape) -> Value:
        return Value(self.name, self.shapes + shapes)


def _with(shape: Shape, axis: int, *sizes: Int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def write_slice(writer: NodeWriter, x: str, op: Slice) -> str:
    """Write an op with no unknown bound as it stands."""
    axes = op.entry_axes()
    starts, ends, steps = (
        tuple([bound for bound in items(bounds, len(axes)) if isinstance(bound, int | Expr)])
        for bounds in (op.starts, op.ends, op.steps)
    )
    return writer.slice(x, starts, ends, axes, steps)


def has_foreign_step(op: Slice, rules: TargetRules) -> bool:
    """Whether there is a step that the target lacks, but for a flip in the bounds that it knows."""
    lists = [items(bounds, len(op.entry_axes())) for bounds in (op.starts, op.ends, op.steps)]
    return any(
        rules.lacks(step) and not (rules.has_flip and (start, end, step) == (*FLIP_BOUNDS, -1))
        for start, end, step in zip(*lists, strict=True)
    )


class Lowering:
    """Writes slices of one element type, which is 0 if unknown, under the writer's facts."""

    def __init__(self, writer: NodeWriter, rules: TargetRules, dtype: int) -> None:
        self.writer, self.rules, self.dtype = writer, rules, dtype
        self.reason = "no slices that it takes give this at every size"
        """Why the last Slice that was tried would not do."""

    def tensor(self, value: Value) -> str:
        """Write the reshapes that a value awaits, as one where that can be done."""
        name, shapes = value
        if self.writer.reshapes_at_once(shapes[0], shapes[-1]):
            shapes = shapes[0], shapes[-1]
        for before, after in pairwise(shapes):
            name = self.writer.reshape(name, before, after)
        return name

    def take(self, value: Value, spans: Mapping[int, Span]) -> Value:
        """Apply a range to each given axis. Raises `NotExpressibleError` if no recipe fits."""
        spans = {a: s for a, s in spans.items() if not self._is_whole(value.shape[a], s)}
        if not spans:
            return value
        after = self._shape_after(value.shape, spans)
        if 0 in after:
            return self._empty(value, spans, after)
        if (result := self._one_slice(value, spans)) is not None:
            return result
        if len(spans) > 1:
            crops = {axis: span for axis, span in spans.items() if span.step == 1}
            if 1 < len(crops) < len(spans):
                return self.take(
                    self.take(value, crops), {a: spans[a] for a in spans - crops.keys()}
                )
            for axis in sorted(spans, key=lambda axis: spans[axis].step != 1):
                value = self.take(value, {axis: spans[axis]})
            return value
        [(axis, span)] = spans.items()
        if any(map(symbols_of, value.shape)) and not self.rules.limits.dynamic:
            raise NotExpressibleError(FIXED_SIZES_ONLY)
        if self.writer.facts.proves(span.step < 0):
            return self._backward(value, axis, span)
        if type(span.step) is int and span.step > 1:
            return self._stepped(value, axis, span, span.step)
        raise NotExpressibleError(self.reason)

    def _count(self, size: Int, span: Span) -> Int:
        return self._plain(range_count(self.writer.facts, size, *span))

    def _first(self, size: Int, span: Span) -> Int:
        return self._plain(range_first(self.writer.facts, size, span.start, span.step))

    def _plain(self, value: Int) -> Int:
        plain: Int = simplify(self.writer.facts, value)
        return plain

    def _is_whole(self, size: Int, span: Span) -> bool:
        whole = eq(self._count(size, span), size) & ((span.step > 0) | (size <= 1))
        return self.writer.facts.proves(whole)

    def _reverses(self, size: Int, span: Span) -> bool:
        return span.step == -1 and self.writer.facts.proves(eq(self._count(size, span), size))

    def _shape_after(self, shape: Shape, spans: Mapping[int, Span]) -> Shape:
        return tuple([self._count(n, spans[a]) if a in spans else n for a, n in enumerate(shape)])

    def _result(self, name: str, shape: Shape) -> Value:
        """Sizes that rest on run-time bounds are read from the tensor, not worked out again."""
        sources, sizes = dict(self.writer.sources), list(shape)
        for axis, size in enumerate(shape):
            if not all(map(self._is_size, symbols_of(size))):
                sizes[axis] = Symbol(f"_size{len(sources)}")
                sources[sizes[axis]] = SizeOf(name, axis)
        self.writer.sources = sources
        return Value(name, (tuple(sizes),))

    def _empty(self, value: Value, spans: Mapping[int, Span], after: Shape) -> Value:
        """A result with no elements needs only its shape."""
        sizes = [size for size in after if type(size) is int]
        if self.dtype and len(sizes) == len(after):
            nothing = helper.make_tensor("", self.dtype, sizes, [])
            return Value(self.writer.add("Constant", value=nothing), (after,))
        name = self.tensor(value)
        for axis in sorted(spans, key=lambda axis: after[axis] != 0):
            name = self.writer.gather(name, axis, 0, after[axis], 1)
        return self._result(name, after)

    def _one_slice(self, value: Value, spans: Mapping[int, Span]) -> Value | None:
        """Axes that a slice leaves whole can be merged, and axes of length 1 added, around it."""
        for groups in self._groupings(value.shape, spans):
            shape = tuple([prod([value.shape[axis] for axis in group]) for group in groups])
            moved = {at: spans[g[0]] for at, g in enumerate(groups) if g and g[0] in spans}
            if self.rules.has_room(shape, moved):
                break
        else:
            self.reason = "no way of merging the axes is within its limits on rank and size"
            return None
        if (op := self._spelled(shape, moved)) is None or has_foreign_step(op, self.rules):
            return None
        if obstacle := self.rules.obstacle(ModelSlice(op, shape, self.writer.facts)):
            self.reason = obstacle.reason or self.reason
            return None
        name = write_slice(self.writer, self.tensor(value.reshaped(shape)), op)
        result = self._result(name, self._shape_after(shape, moved))
        lengths = {groups[at][0]: result.shape[at] for at in moved}
        return result.reshaped(tuple([lengths.get(a, n) for a, n in enumerate(value.shape)]))

    def _groupings(self, shape: Shape, spans: Mapping[int, Span]) -> Iterator[list[list[int]]]:
        """Yield ways to group the axes, the least changed first. An empty group is a new axis."""
        for added, keeps_batch in product((0, 1), (True, False)):
            for groups in _merges(shape, spans, keeps_batch):
                yield [[]] * max(added, self.rules.limits.min_rank - len(groups)) + groups

    def _spelled(self, shape: Shape, spans: Mapping[int, Span]) -> Slice | None:
        """Return the one Slice for these ranges, with bounds inside each axis of known size."""
        flips = self.rules.limits.steps != "any" and self.writer.opset >= STEPS_SINCE
        if flips and all([self._reverses(shape[axis], span) for axis, span in spans.items()]):
            starts, ends = ([bound] * len(spans) for bound in FLIP_BOUNDS)
            return Slice.trusted(starts, ends, list(spans), starts)
        if self.rules.limits.steps == "unit" and any(
            [span.step != 1 and symbols_of(shape[axis]) for axis, span in spans.items()]
        ):
            return None  # spares a costly search
        index = tuple([Range(*spans[a]) if a in spans else WHOLE for a in range(len(shape))])
        sliced = ModelSlice(op := BasicIndex.of(index), shape, self.writer.facts)
        with suppress(NotExpressibleError):
            match convert(op, f"onnx:{self.writer.opset}", shape, sliced.assumptions).ops:
                case [Slice() as found]:
                    return found.map_bounds(self._plain)
        return None

    def _backward(self, value: Value, axis: int, span: Span) -> Value:
        """`x[a:b:-s]` is `x[::-1][~a:~b:s]`."""
        size = value.shape[axis]
        first, count = self._first(size, span), self._count(size, span)
        if self.rules.has_flip:
            if (flipped := self._one_slice(value, {axis: _REVERSED})) is None:
                raise NotExpressibleError(self.reason)
        elif type(first) is int and type(count) is int and type(span.step) is int:
            return self._gathered(value, axis, first, count, span.step)
        else:
            flipped = self._gathered(value, axis, size - 1, size, -1)
        start, stop = (None if bound is None else ~bound for bound in span[:2])
        return self.take(flipped, {axis: Span(start, stop, -span.step)})

    def _gathered(self, value: Value, axis: int, first: Int, count: Int, step: int) -> Value:
        name = self.writer.gather(self.tensor(value), axis, first, count, step)
        return Value(name, (_with(value.shape, axis, count),))

    def _stepped(self, value: Value, axis: int, span: Span, step: int) -> Value:
        """Take a forward range with no step in any Slice."""
        size, facts = value.shape[axis], self.writer.facts
        first, count = self._first(size, span), self._count(size, span)
        # Any `count` blocks of `step` elements will do, if each holds a wanted one at one offset.
        overhang = self._plain(first + count * step - size)
        for offset in dict.fromkeys([self._plain(first % step), 0, overhang, step - 1]):
            low, high = first - offset, first - offset + count * step
            inside = (count <= 0) | ((low >= 0) & (high <= size))
            readable = all(map(self._is_size, symbols_of(low) | symbols_of(high)))
            if type(offset) is int and 0 <= offset < step and readable and facts.proves(inside):
                with suppress(NotExpressibleError):
                    blocks = self.take(value, {axis: Span(low, self._plain(high))})
                    return self._one_of_each(blocks, axis, count, step, offset)
        if type(size) is int and type(overhang) is int and 0 < overhang <= size:
            # The last block is short. What fills it up is never taken.
            filler = self.take(value, {axis: Span(0, overhang)})
            name = self.writer.add("Concat", self.tensor(value), self.tensor(filler), axis=axis)
            longer = Value(name, (_with(value.shape, axis, size + overhang),))
            return self._stepped(longer, axis, Span(first, first + count * step, step), step)
        value = self.take(value, {axis: Span(span.start, span.stop)})
        size = value.shape[axis]
        count = self._plain((size + step - 1) // step)
        paddable = self.dtype in _PADDED_TYPES and self.writer.opset >= RANGE_SINCE
        if not paddable or step > _MAX_PADDED_STEP:
            return self._gathered(value, axis, 0, count, step)
        zeros = (0,) * len(value.shape)
        pads = self.writer.integers(zeros + _with(zeros, axis, count * step - size))
        name = self.writer.add("Pad", self.tensor(value), pads, mode="constant")  # pnnx needs it
        padded = Value(name, (_with(value.shape, axis, count * step),))
        return self._one_of_each(padded, axis, count, step, 0)

    def _is_size(self, name: str) -> bool:
        return isinstance(self.writer.sources.get(Symbol(name)), SizeOf)

    def _one_of_each(self, value: Value, axis: int, count: Int, step: int, offset: int) -> Value:
        """On `count * step` elements, `x[i::step]` is `x.reshape(count, step)[:, i]`."""
        shape = value.shape
        # By way of an axis of length 1, the other axes keep their places in the Reshape.
        blocks = value.reshaped(_with(shape, axis, shape[axis], 1), _with(shape, axis, count, step))
        picked = self.take(blocks, {axis + 1: Span(offset, offset + 1)})
        return picked.reshaped(_with(shape, axis, count))


def _merges(
    shape: Shape, spans: Mapping[int, Span], keeps_batch: bool
) -> Iterator[list[list[int]]]:
    """Yield the axes in ever fewer groups. The neighbours with the least product merge first."""

    def weight(axes: Sequence[int]) -> float:
        size = prod([shape[axis] for axis in axes])
        return size if type(size) is int else inf

    groups = [[axis] for axis in range(len(shape))]
    while True:
        yield groups
        pairs = [
            (weight(a + b), at)
            for at, (a, b) in enumerate(pairwise(groups))
            if a[0] not in spans and b[0] not in spans and (at or not keeps_batch)
        ]
        if not pairs:
            return
        _, at = min(pairs)
        groups = [*groups[:at], groups[at] + groups[at + 1], *groups[at + 2 :]]
