"""What an input is for, told from how the graph uses it, so that made-up values suit it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from onnx import NodeProto, TensorProto

from stridecut.models.onnx.io import in_order
from stridecut.models.onnx.shapes.results import Analysis, Body, Tensor
from stridecut.symbolic import Int

type Kind = Literal["index", "mask", "length", "start", "end", "count"]


class Role(NamedTuple):
    kind: Kind
    size: Int | None = None
    """The length of the table or axis that it refers to, where that is known."""


_CARRIERS = frozenset({
    "Cast", "CastLike", "Compress", "Concat", "Expand", "Flatten", "Gather", "GatherElements",
    "GatherND", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose",
    "Unsqueeze",
})  # fmt: skip
"""Ops that pass on the values of their first input."""

_JOINERS = ("Concat", "Max", "Min")  # and those that may pass on the values of any

# By op and the position of the input: the position of the tensor that it refers to.
_INDICES = {
    ("Gather", 1): 0, ("GatherElements", 1): 0, ("GatherND", 1): 0,
    ("GatherBlockQuantized", 1): 0, ("ScatterElements", 1): 0, ("ScatterND", 1): 0,
    ("EmbedLayerNormalization", 0): 2, ("EmbedLayerNormalization", 1): 4,
    ("EmbedLayerNormalization", 8): 3, ("RotaryEmbedding", 1): 2, ("RotaryEmbedding", 3): 1,
}  # fmt: skip
_MASKS = {
    ("Attention", 3), ("EmbedLayerNormalization", 7), ("MultiHeadAttention", 4), ("QAttention", 5),
}  # fmt: skip
_LENGTHS = {("LSTM", 4), ("GRU", 4), ("RNN", 4)}
_COUNTS = {
    ("ConstantOfShape", 0), ("Expand", 1), ("Loop", 0), ("Pad", 1), ("Slice", 4), ("Tile", 1),
    ("TopK", 1),
}  # fmt: skip
_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)
_MASK_NAME = re.compile("mask(?!ed)", re.IGNORECASE)
_PENALTY = -1_000  # a constant below this, times a mask, shuts out attention


def roles_of(analysis: Analysis) -> dict[str, list[Role]]:
    """Return each input's roles. Those of a float can only be that of a mask."""
    readers: dict[str, list[tuple[NodeProto, Body]]] = defaultdict(list)
    ranges: dict[str, Int | None] = {}  # the tensors that count 0, 1, 2, ..., and how far
    for body in analysis.bodies:
        for node in in_order(body.proto.node[:]):
            for name in dict.fromkeys(node.input):
                readers[name].append((node, body))
            if node.op_type == "Range" and node.output:
                ranges[node.output[0]] = _size(body.tensor(node.output[0]), 0)
            elif node.op_type in _CARRIERS and node.input[:1] and node.input[0] in ranges:
                ranges |= dict.fromkeys(node.output, ranges[node.input[0]])
    tracer = _Tracer(readers, ranges)
    roles = {}
    for name in analysis.symbols.shapes:
        dtype = analysis.main.tensor(name).dtype
        found = list(tracer.roles(name, dtype))
        if _MASK_NAME.search(str(name)):
            found.append(Role("mask"))
        roles[name] = [role for role in found if role.kind == "mask" or dtype not in _FLOATS]
    return roles


def _size(tensor: Tensor, axis: int) -> Int | None:
    shape = tensor.shape or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else None


def _is_fixed(tensor: Tensor) -> bool:
    return tensor.shape is not None and all(isinstance(size, int) for size in tensor.shape)


def _scalar(tensor: Tensor) -> float | None:
    values = tensor.values or ()
    return values[0] if len(values) == 1 and isinstance(values[0], int | float) else None


class _Tracer(NamedTuple):
    readers: dict[str, list[tuple[NodeProto, Body]]]
    ranges: dict[str, Int | None]

    def roles(self, source: str, dtype: int) -> Iterator[Role]:
        pending, seen = [source], {source}
        while pending:
            name = pending.pop()
            for node, body in self.readers.get(name, ()):
                position = list(node.input).index(name)
                if role := self._role(node, body, position, dtype):
                    yield role
                elif node.op_type in _JOINERS or (node.op_type in _CARRIERS and position == 0):
                    pending += [output for output in node.output if output not in seen]
                    seen.update(node.output)

    def _role(self, node: NodeProto, body: Body, position: int, dtype: int) -> Role | None:
        op, inputs = node.op_type, [body.tensor(name) for name in node.input]
        numbers = {attribute.name: attribute.i for attribute in node.attribute}
        key, other = (op, position), inputs[1 - position] if len(inputs) == 2 else Tensor()
        if key in _INDICES and _INDICES[key] < len(inputs):
            table = inputs[_INDICES[key]]
            sizes = [n for n in table.shape or () if isinstance(n, int)]
            if op.endswith("ND"):  # the last axis of the indices runs over several axes
                return Role("index", min(sizes) if len(sizes) == len(table.shape or "?") else None)
            return Role("index", _size(table, numbers.get("axis", numbers.get("gather_axis", 0))))
        if key == ("OneHot", 0) and len(inputs) > 1:
            return Role("index", int(_scalar(inputs[1]) or 0) or None)
        if key in _LENGTHS:
            return Role("length", _size(inputs[0], numbers.get("layout", 0)))
        if key == ("ReverseSequence", 1):
            return Role("length", _size(inputs[0], numbers.get("time_axis", 0)))
        if op in _ORDERINGS and len(inputs) == 2 and node.input[1 - position] in self.ranges:
            return Role("length", self.ranges[node.input[1 - position]])
        if key in (("Slice", 1), ("Slice", 2)):
            axis = _scalar(inputs[3]) if len(inputs) > 3 else 0
            size = None if axis is None else _size(inputs[0], int(axis))
            return Role("start" if position == 1 else "end", size)
        if key in _COUNTS:
            return Role("count")
        if key in _MASKS or (op == "Cast" and numbers.get("to") == TensorProto.BOOL):
            return Role("mask")
        if key == ("Sub", 1) and _scalar(other) == 1:
            return Role("mask") if dtype not in _FLOATS or self._is_penalised(node) else None
        if dtype in (TensorProto.INT32, TensorProto.INT64):
            # Pixels are bytes, so a wide integer that weighs floats is a mask, as in mean pooling.
            weighs = op == "Mul" and other.dtype in _FLOATS and not _is_fixed(other)
            if weighs or (op == "Equal" and _scalar(other) in (0, 1)):
                return Role("mask")
        return None

    def _is_penalised(self, node: NodeProto) -> bool:
        return any(
            (_scalar(body.tensor(name)) or 0) <= _PENALTY
            for output in node.output
            for reader, body in self.readers.get(output, ())
            if reader.op_type == "Mul"
            for name in reader.input
        )
