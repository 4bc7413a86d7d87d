"""Sequences of known length, which exporters write for `split`, `unbind` and lists."""

from stridecut.models.onnx.shapes.constants import INT64, MAX_VALUES
from stridecut.models.onnx.shapes.results import OPAQUE, Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, rule, wrapped
from stridecut.models.onnx.shapes.rules.joining import joined, pieces
from stridecut.models.onnx.shapes.rules.reshape import reshaped


def _items(call: Call) -> tuple[Tensor, ...]:
    if (items := call[0].items) is None:
        raise Unreadable
    return items


def _sequence(items: list[Tensor]) -> Tensor:
    return Tensor(items=tuple(items)) if len(items) <= MAX_VALUES else OPAQUE


@rule("SequenceConstruct SequenceEmpty")
def _construct(call: Call) -> Tensor:
    return _sequence(call.operands)


@rule("SequenceInsert")
def _insert(call: Call) -> Tensor:
    items = list(_items(call))
    position = call.integers(2)[0] if call.has(2) else len(items)
    items.insert(len(items) if position == len(items) else wrapped(position, len(items)), call[1])
    return _sequence(items)


@rule("SequenceAt")
def _at(call: Call) -> Tensor:
    items = _items(call)
    return items[wrapped(call.integers(1)[0], len(items))]


@rule("SequenceLength")
def _length(call: Call) -> Tensor:
    items = call[0].items
    return Tensor(INT64, (), None if items is None else (len(items),))


@rule("SplitToSequence")
def _split(call: Call) -> Tensor:
    if call.has(1) and call.shape(1):
        return _sequence(pieces(call, call.integers(1)))
    shape = call.shape()
    axis = call.axis(len(shape))
    size, length = shape[axis], call.integers(1)[0] if call.has(1) else 1
    if not isinstance(size, int) or not isinstance(length, int) or size > MAX_VALUES * length:
        return OPAQUE
    parts = pieces(call, [min(length, size - first) for first in range(0, size, length)])
    if call.number("keepdims", 1):
        return _sequence(parts)
    if call.has(1):
        return OPAQUE  # onnxruntime's versions differ on whether it counts here
    return _sequence([reshaped(part, shape[:axis] + shape[axis + 1 :]) for part in parts])


@rule("ConcatFromSequence")
def _concat(call: Call) -> Tensor:
    items = list(_items(call))
    if call.number("new_axis"):
        for position, item in enumerate(items):
            if item.shape is None:
                raise Unreadable
            axis = call.axis(len(item.shape) + 1)
            items[position] = reshaped(item, (*item.shape[:axis], 1, *item.shape[axis:]))
    return joined(call, items)


@rule("Optional")
def _optional(call: Call) -> Tensor:
    return Tensor(items=(call[0],), optional=True)


@rule("OptionalGetElement")
def _content(call: Call) -> Tensor:
    return _items(call)[0] if call[0].optional else call[0]
