"""Ops that rearrange, repeat or pick elements."""

import numpy as np

from stridecut.models.onnx.shapes.constants import INT64, INTEGER_RANGES
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import (
    Call,
    Unreadable,
    elements,
    moved,
    numbers,
    rule,
    wrapped,
)
from stridecut.models.onnx.shapes.rules.elementwise import broadcast
from stridecut.models.onnx.shapes.rules.reshape import reshaped
from stridecut.symbolic import Int, eq, quotient


@rule("Squeeze")
def _squeeze(call: Call) -> Tensor:
    shape = call.shape()
    axes = call.axes(1, len(shape))
    if not axes:
        ones = [call.facts.decide(eq(size, 1)) for size in shape]
        if None in ones:
            return Tensor(call[0].dtype, ranks_vary=True)
        axes = [axis for axis, one in enumerate(ones) if one]
    for axis in axes:
        call.agree((shape[axis], 1), "a squeezed size and 1")
    return reshaped(call[0], [size for axis, size in enumerate(shape) if axis not in axes])


@rule("Unsqueeze")
def _unsqueeze(call: Call) -> Tensor:
    shape, listed = list(call.shape()), call.integers(1, "axes")
    for axis in sorted([wrapped(axis, len(shape) + len(listed)) for axis in listed]):
        shape.insert(axis, 1)
    return reshaped(call[0], shape)


@rule("Flatten")
def _flatten(call: Call) -> Tensor:
    shape, axis = call.shape(), call.number("axis", 1)
    return reshaped(
        call[0], [call.size_facts.product(shape[:axis]), call.size_facts.product(shape[axis:])]
    )


@rule("Transpose")
def _transpose(call: Call) -> Tensor:
    shape = call.shape()
    order = call.numbers("perm", reversed(range(len(shape))))
    if sorted(order) != list(range(len(shape))):
        raise Unreadable
    return moved([shape[axis] for axis in order], lambda x: x.transpose(order), call[0])


@rule("Expand")
def _expand(call: Call) -> Tensor:
    target = tuple([call.sized(size, "a size") for size in call.integers(1)])
    shape = broadcast(call, [call.shape(), target])
    return moved(shape, lambda x: np.broadcast_to(x, numbers(shape)), call[0])


@rule("Tile")
def _tile(call: Call) -> Tensor:
    repeats = [call.sized(count, "a repeat count") for count in call.integers(1)]
    shape = map(call.size_facts.product, zip(call.shape(), repeats, strict=True))
    return moved(shape, lambda x: np.tile(x, numbers(repeats)), call[0])


@rule("Pad")
def _pad(call: Call) -> Tensor:
    shape = list(call.shape())
    pads = call.integers(1, "paddings" if "paddings" in call.attributes else "pads")
    listed = call.axes(3, len(shape))
    axes = range(len(shape)) if listed is None else listed
    if len(set(axes)) < len(axes):
        raise Unreadable
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        padded = None
        if before is not None and after is not None:
            padded = call.size_facts.shortest(shape[axis] + before + after)
        shape[axis] = call.sized(padded, f"the padded size of axis {axis}")
    return call.like(shape)


@rule("Gather")
def _gather(call: Call) -> Tensor:
    data, indices, shape = call[0], call[1], call.shape()
    axis = call.axis(len(shape))
    size = shape[axis]
    result = (*shape[:axis], *call.shape(1), *shape[axis + 1 :])
    positions = indices.values if indices.dtype in INTEGER_RANGES else None
    if not positions or not all([type(position) is int for position in positions]):
        return Tensor(data.dtype, result)
    needed = max(max(positions) + 1, -min(positions))
    call.require(size >= needed, "the indices need {} elements on an axis of {}", needed, size)
    if not isinstance(size, int) or size < needed:
        return Tensor(data.dtype, result)
    if len(shape) == 1 and data.values:  # a size out of a shape: the commonest node of all
        return Tensor(data.dtype, result, tuple([data.values[i] for i in positions]))
    return moved(result, lambda x: x.take(elements(indices).astype(int), axis), data)


@rule("GatherND")
def _gather_points(call: Call) -> Tensor:
    *points, indexed = call.shape(1)
    if not isinstance(indexed, int):
        raise Unreadable
    return call.like((*points, *call.shape()[call.number("batch_dims") + indexed :]))


@rule("TopK")
def _top(call: Call) -> list[Tensor]:
    shape = list(call.shape())
    axis = call.axis(len(shape), -1)
    count = call.sized(call.integers(1)[0] if call.has(1) else call.number("k"), "k")
    call.require(count <= shape[axis], "k is {}, on an axis of {}", count, shape[axis])
    shape[axis] = count
    return [call.like(shape), Tensor(INT64, tuple(shape))]


@rule("OneHot")
def _one_hot(call: Call) -> Tensor:
    shape = list(call.shape())
    shape.insert(call.axis(len(shape) + 1, -1), call.sized(call.integers(1)[0], "the depth"))
    return Tensor(call[2].dtype, tuple(shape))


def _part(call: Call, size: Int, parts: int) -> Int:
    call.require(eq(size % parts, 0), "{} must be a multiple of {}", size, parts)
    return quotient(call.facts, size, parts)


@rule("DepthToSpace")
def _depth_to_space(call: Call) -> Tensor:
    (batch, depth, height, width), block = call.shape(), call.number("blocksize")
    shape = (batch, _part(call, depth, block * block), height * block, width * block)
    return call.like(shape)


@rule("SpaceToDepth")
def _space_to_depth(call: Call) -> Tensor:
    (batch, depth, height, width), block = call.shape(), call.number("blocksize")
    shape = (batch, depth * block * block, _part(call, height, block), _part(call, width, block))
    return call.like(shape)
