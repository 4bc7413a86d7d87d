"""Ops that sum over axes: matrix products and reductions."""

from collections import Counter
from functools import partial, reduce

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.constants import INT64, INTEGER_RANGES
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, rule
from stridecut.models.onnx.shapes.rules.elementwise import broadcast
from stridecut.models.onnx.shapes.rules.integers import INTEGER_OPS, fitted


def _operand(call: Call, position: int, letter: str) -> Shape:
    """Return a factor's shape, after the transpositions that some products make first."""
    shape = call.shape(position)
    if call.number(f"transBatch{letter}") and len(shape) > 2:
        shape = (*shape[1:-1], shape[0], shape[-1])
    return shape[:-2] + shape[-2:][::-1] if call.number(f"trans{letter}") else shape


@rule("MatMul Gemm")
def _matrix_product(call: Call) -> Tensor:
    left, right = _operand(call, 0, "A"), _operand(call, 1, "B")
    call.agree((left[-1], right[-2:][0]), "the inner sizes")
    columns = right[-1:] if len(right) > 1 else ()
    shape = broadcast(call, [left[:-2], right[:-2]]) + left[-2:-1] + columns
    return Tensor(call[0].dtype or call[1].dtype, shape)


@rule("Einsum")
def _einsum(call: Call) -> Tensor:
    terms, arrow, result = (
        call.text("equation").replace(" ", "").replace("...", ".").partition("->")
    )
    found: dict[str, list[Shape]] = {}
    for position, term in enumerate(terms.split(",")):
        shape = call.shape(position)
        for label in term:
            width = len(call.shape(position)) - len(term) + 1 if label == "." else 1
            found.setdefault(label, []).append(shape[:width])
            shape = shape[width:]
        if shape:
            raise Unreadable
    if not arrow:
        once = [label for label, count in Counter(terms).items() if count == 1 and label.isalpha()]
        result = "." * ("." in found) + "".join(sorted(once))
    parts = [broadcast(call, found[label]) for label in result if label != "." or "." in found]
    return call.like(tuple([size for part in parts for size in part]))


def _reduced(call: Call, axes: list[int]) -> Shape:
    kept = call.number("keepdims", 1)
    return tuple(
        [1 if i in axes else n for i, n in enumerate(call.shape()) if kept or i not in axes]
    )


_FOLDS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMin": "Min", "ReduceMax": "Max"}


@rule("ReduceProd ReduceSum ReduceMin ReduceMax ReduceMean ReduceL1 ReduceL2 ReduceLogSum")
@rule("ReduceLogSumExp ReduceSumSquare")
def _reduce(call: Call) -> Tensor:
    data, rank = call[0], len(call.shape())
    axes = call.axes(1, rank) or ([] if call.number("noop_with_empty_axes") else [*range(rank)])
    shape, fold = _reduced(call, axes), _FOLDS.get(call.node.op_type)
    values = data.values if data.dtype in INTEGER_RANGES and set(shape) <= {1} else None
    if fold == "Max" and data.largest is not None and set(shape) <= {1}:
        empty, least = call.size_facts.is_empty(*call.shape()), INTEGER_RANGES[data.dtype][0]
        values = (call.size_facts.choose(empty, least, data.largest),)
    if fold and values and None not in values:
        total = reduce(partial(INTEGER_OPS[fold], call), values)
        if fitted(call, total, data.dtype) == total:  # on overflow, runtimes differ
            return Tensor(data.dtype, shape, (total,))
    return Tensor(data.dtype, shape)


@rule("ArgMax ArgMin")
def _position(call: Call) -> Tensor:
    return Tensor(INT64, _reduced(call, [call.axis(len(call.shape()))]))
