"""Concat and Split."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, is_small, moved, numbers, rule
from stridecut.symbolic import Int, all_of, combine, eq, negate, quotient

_MAX_DISTINCT = 8


def _common(call: Call, shapes: Sequence[Shape], axis: int) -> Int:
    """Return the output's size on an axis that is not joined.

    The specification makes the operands agree. onnxruntime does not look at empty ones: it
    takes the sizes of the first that has elements, or else of the first.
    """
    size_facts, what = call.size_facts, f"the operands' sizes on axis {axis}"
    sizes = list(dict.fromkeys([shape[axis] for shape in shapes]))
    if len(sizes) == 1:
        return sizes[0]
    best = size_facts.plainest(sizes)
    empties = [size_facts.is_empty(*shape) for shape in shapes]
    filled = [shape[axis] for shape, empty in zip(shapes, empties, strict=True) if empty is False]
    agreed = call.agree(filled, what) if filled else None
    for size in sizes:
        call.require(
            eq(size, best), "{} must agree, and are {} and {}", what, best, size, enforced=False
        )
    if agreed is not None:
        return agreed
    if len(shapes) > _MAX_DISTINCT or not all(map(call.analysis.symbols.determine, sizes)):
        return call.fresh()
    result = sizes[0]
    if not call.facts.proves(negate(empties[0]) | all_of(empties[1:])):
        for shape, empty in zip(shapes[::-1], empties[::-1], strict=True):
            result = size_facts.choose(empty, result, shape[axis])
    return result


def joined(call: Call, tensors: Sequence[Tensor]) -> Tensor:
    shapes = [tensor.shape for tensor in tensors if tensor.shape is not None]
    if len(shapes) < len(tensors) or len(set(map(len, shapes))) != 1:
        raise Unreadable
    axis, distinct = call.axis(len(shapes[0]), 1), list(dict.fromkeys(shapes))
    total = combine([(shape[axis], 1) for shape in shapes])
    sizes = [
        call.size_facts.shortest(total) if other == axis else _common(call, distinct, other)
        for other in range(len(shapes[0]))
    ]
    if len({tensor.dtype for tensor in tensors}) > 1:
        return Tensor(max([tensor.dtype for tensor in tensors]), tuple(sizes))
    if len(sizes) == 1 and all([tensor.values for tensor in tensors]) and is_small(sizes):
        values = tuple([value for tensor in tensors for value in tensor.values or ()])
        return Tensor(tensors[0].dtype, tuple(sizes), values)
    return moved(sizes, lambda *arrays: np.concatenate(arrays, axis), *tensors)


@rule("Concat")
def _concat(call: Call) -> Tensor:
    return joined(call, call.operands)


def pieces(call: Call, lengths: Sequence[Int | None]) -> list[Tensor]:
    """Return the first input cut into these lengths along the `axis` attribute."""
    shape = call.shape()
    axis = call.axis(len(shape))
    sizes = [call.sized(length, "a part's length") for length in lengths]
    call.agree((shape[axis], combine([(size, 1) for size in sizes])), "the parts and the whole")
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    ends = list(accumulate(numbers(sizes)))
    data = call[0] if len(ends) == len(sizes) else Tensor(call[0].dtype)
    return [moved(s, lambda x, i=i: np.split(x, ends, axis)[i], data) for i, s in enumerate(shapes)]


@rule("Split")
def _split(call: Call) -> list[Tensor]:
    if (call.has(1) or "split" in call.attributes) and (lengths := call.integers(1, "split")):
        return pieces(call, lengths)
    shape, parts = call.shape(), len(call.node.output)
    size = shape[call.axis(len(shape))]
    if "num_outputs" not in call.attributes:
        return pieces(call, [quotient(call.facts, size, parts)] * parts)
    if call.number("num_outputs") != parts:
        raise Unreadable
    length = quotient(call.facts, size + parts - 1, parts)
    last = call.size_facts.shortest(size - length * (parts - 1))
    return pieces(call, [length] * (parts - 1) + [last])
