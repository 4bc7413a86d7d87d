"""Writing new ONNX nodes in any opset, with sizes and bounds that are worked out at run time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from stridecut.core.scope import Shape
from stridecut.errors import NotExpressibleError, quoted
from stridecut.symbolic import (
    INT32_MAX,
    INT64_MAX,
    INT64_MIN,
    NONNEGATIVE,
    ZERO,
    AllOf,
    Compare,
    Expr,
    Facts,
    FloorDiv,
    Int,
    Max,
    Min,
    Node,
    Product,
    Select,
    Sum,
    Symbol,
    eq,
    where,
)

STEPS_SINCE, RANGE_SINCE, _AXES_AS_INPUTS_SINCE, _ALLOWZERO_SINCE = 10, 11, 13, 14
_FIRST_OPSETS = {
    **dict.fromkeys(["Less", "Where", "ConstantOfShape"], 9),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Equal"], 7),
    "Expand": 8,
    "Cast": 6,
    "Reshape": 5,
}
"""From when these ops take integers, and in the form that is written here."""
_MAX_LISTED = 2**16  # positions in one constant
FAR = 2**61
"""Run-time bounds are held to this, which no axis reaches, so that sums of them cannot overflow."""


class SizeOf(NamedTuple):
    """The length of a tensor's axis."""

    tensor: str
    axis: int


class ItemOf(NamedTuple):
    """An element of a tensor of integers."""

    tensor: str
    position: int = 0
    ends_backward: bool = False
    """Whether it ends a backward range, where onnxruntime takes a maximal end for an open one."""


type Source = SizeOf | ItemOf


class NodeWriter:
    """Collects nodes for one graph. A node that was written before is not written again."""

    def __init__(self, opset: int, names: Iterator[str]) -> None:
        self.opset, self.names = opset, names
        self.facts = Facts()
        self.sources: Mapping[Int, Source] = {}
        """Where each symbol, or larger expression, can be read when the model runs."""
        self._nodes: list[NodeProto] = []
        self._written: dict[bytes, NodeProto] = {}

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        if self.opset < (first := _FIRST_OPSETS.get(op_type, 1)):
            raise NotExpressibleError(f"that takes ops of opset {first}, and this is {self.opset}")
        node = helper.make_node(op_type, inputs, [], **attributes)
        if (same := self._written.setdefault(node.SerializeToString(), node)) is node:
            node.output.append(next(self.names))
            self._nodes.append(node)
        return same.output[0]

    def finish(self, result: str, output: str) -> list[NodeProto]:
        """Return the nodes added since the last call. The last gives `result` as `output`."""
        nodes, self._nodes = self._nodes, []
        if nodes and nodes[-1].output[0] == result:
            nodes[-1].output[0] = output
            return nodes
        return [*nodes, helper.make_node("Identity", [result], [output])]

    def constant(self, values: Sequence[int] | int) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def integers(self, values: Sequence[Int]) -> str:
        """Return a list of int64, which is a constant if it can be."""
        parts: list[str] = []
        for _, run in groupby(values, key=type):
            listed = list(run)
            numbers = [max(min(n, INT64_MAX), INT64_MIN) for n in listed if type(n) is int]
            parts += [self.constant(numbers)] if numbers else map(self._value, listed)
        if len(parts) > 1:
            return self.add("Concat", *parts, axis=0)
        return parts[0] if parts else self.constant([])

    def slice(self, x: str, starts: Shape, ends: Shape, axes: Sequence[int], steps: Shape) -> str:
        if self.opset < STEPS_SINCE:
            return self.add("Slice", x, starts=starts, ends=ends, axes=axes)
        return self.add("Slice", x, *map(self.integers, (starts, ends, axes, steps)))

    def on_axes(self, op_type: str, x: str, axes: Sequence[int]) -> str:
        """Write a Squeeze or an Unsqueeze."""
        if not axes:
            return x
        if self.opset < _AXES_AS_INPUTS_SINCE:
            return self.add(op_type, x, axes=axes)
        return self.add(op_type, x, self.constant(axes))

    def gather(self, x: str, axis: int, first: Int, count: Int, step: Int) -> str:
        """Take `count` elements, `step` apart, with no Slice."""
        listed = type(count) is int and count <= _MAX_LISTED and (type(first) is int or not count)
        if listed and type(count) is int and type(step) is int:
            start = first if type(first) is int else 0
            positions = self.constant(range(start, start + count * step, step))
            return self.add("Gather", x, positions, axis=axis)
        if self.opset >= RANGE_SINCE:
            limit = self.on_axes("Squeeze", self._value(count), [0])
            numbers = self.add("Range", self.constant(0), limit, self.constant(1))
        else:
            one = numpy_helper.from_array(np.ones(1, np.float32))
            ones = self.add("ConstantOfShape", self._value(count), value=one)
            numbers = self.on_axes("Squeeze", self.add("NonZero", ones), [0])
        positions = self.add("Add", self.add("Mul", numbers, self._value(step)), self._value(first))
        return self.add("Gather", x, positions, axis=axis)

    # Reshape takes a size of 0 for "as in the input", and can be told not to only from opset 14.

    def reshapes_at_once(self, before: Shape, after: Shape) -> bool:
        return self.opset >= _ALLOWZERO_SINCE or self._keeps_zeros(before, after)

    def _keeps_zeros(self, before: Shape, after: Shape) -> bool:
        return self._short_shape(before, after) is not None or all(
            self.facts.proves((size > 0) | (axis < len(before) and eq(before[axis], 0)))
            for axis, size in enumerate(after)
        )

    def _short_shape(self, before: Shape, after: Shape) -> list[int] | None:
        """Return a constant shape, with a -1 or with zeros that copy, if one will do."""
        varying = [axis for axis, size in enumerate(after) if type(size) is not int or not size]
        copied = [axis for axis in varying if before[axis : axis + 1] == after[axis : axis + 1]]
        inferred = varying if len(varying) == 1 else [a for a in varying if a not in copied]
        others = [size for axis, size in enumerate(after) if axis not in inferred]
        if len(inferred) > 1 or (inferred and not all(self.facts.proves(n > 0) for n in others)):
            return None
        return [-1 if a in inferred else n if type(n) is int else 0 for a, n in enumerate(after)]

    def reshape(self, x: str, before: Shape, after: Shape) -> str:
        if before == after:
            return x
        if self._keeps_zeros(before, after):
            return self.add("Reshape", x, self.integers(self._short_shape(before, after) or after))
        if self.opset >= _ALLOWZERO_SINCE:
            return self.add("Reshape", x, self.integers(after), allowzero=1)
        if [size for size in before if size != 1] == [size for size in after if size != 1]:
            x = self.on_axes("Squeeze", x, [a for a, size in enumerate(before) if size == 1])
            return self.on_axes("Unsqueeze", x, [a for a, size in enumerate(after) if size == 1])
        # The first empty axis is inferred, and any other is made with length 1 and broadcast to 0.
        sizes: list[Int] = []
        spare: Int = -1
        for size in after:
            doubtful = not self.facts.proves(size > 0)
            sizes.append(where(size > 0, size, spare) if doubtful else size)
            spare = where(size > 0, spare, 1) if doubtful else spare
        x = self.add("Reshape", x, self.integers(sizes))
        return self.add("Expand", x, self.integers(after))

    def _value(self, value: Int | Node) -> str:
        """Return a tensor of shape [1] that holds an expression, or a condition."""
        if isinstance(value, int):
            return self.integers([value])
        if isinstance(value, Expr) and value in self.sources:
            return self._read(self.sources[value])
        add, of = self.add, self._value
        match value:
            case Symbol():
                raise NotExpressibleError(f"nothing gives the value of {quoted(value.name)}")
            case Sum():
                terms = [of(t) if k == 1 else add("Mul", of(t), of(k)) for t, k in value.terms]
                return self._fold("Add", terms + [of(n) for n in [value.constant] if n])
            case Product():
                return self._fold("Mul", list(map(of, value.args)))
            case Min() | Max():
                return reduce(
                    self._least if type(value) is Min else self._most, map(of, value.args)
                )
            case Select():
                return add("Where", *map(of, value.args))
            case FloorDiv():
                return self._floor_division(*value.args)
            case Compare():
                test = "Less" if value.relation == NONNEGATIVE else "Equal"
                result = add(test, of(value.value), of(0))
                return result if value.relation == ZERO else add("Not", result)
        return self._fold("And" if type(value) is AllOf else "Or", list(map(of, value.args)))

    def _fold(self, op_type: str, parts: list[str]) -> str:
        return reduce(lambda a, b: self.add(op_type, a, b), parts)

    def _least(self, a: str, b: str) -> str:
        return self.add("Where", self.add("Less", a, b), a, b)  # Min has integers from opset 12

    def _most(self, a: str, b: str) -> str:
        return self.add("Where", self.add("Less", a, b), b, a)

    def _floor_division(self, above: Int, below: Int) -> str:
        """Div rounds toward zero, which is one too high for an inexact negative quotient."""
        add, of = self.add, self._value
        top, bottom = of(above), of(below)
        quotient = add("Div", top, bottom)
        if self.facts.proves((above >= 0) & (below > 0)):
            return quotient
        rest = add("Sub", top, add("Mul", quotient, bottom))
        sign = add("Where", add("Less", bottom, of(0)), of(-1), of(1))
        high = add("Less", add("Mul", rest, sign), of(0))
        return add("Sub", quotient, add("Cast", high, to=TensorProto.INT64))

    def _read(self, source: Source) -> str:
        add, of = self.add, self._value
        if isinstance(source, SizeOf):
            return add("Gather", add("Shape", source.tensor), of(source.axis))
        listed = add("Reshape", add("Cast", source.tensor, to=TensorProto.INT64), of(-1))
        item = add("Gather", listed, of(source.position))
        if source.ends_backward:
            maximal = [add("Equal", item, of(end)) for end in (INT32_MAX, INT64_MAX)]
            item = add("Where", add("Or", *maximal), of(-FAR), item)
        return self._most(self._least(item, of(FAR)), of(-FAR))
