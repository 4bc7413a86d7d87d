"""Ops that sum over axes: matrix products and reductions."""

from collections import Counter
from functools import partial, reduce

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.constants import INT32, INT64, INTEGER_RANGES
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, rule
from stridecut.models.onnx.shapes.rules.elementwise import broadcast
from stridecut.models.onnx.shapes.rules.integers import INTEGER_OPS, fitted
from stridecut.symbolic import quotient


@rule("MatMul MatMulInteger QLinearMatMul")
def _matrix_product(call: Call) -> Tensor:
    op = call.node.op_type
    left, right = call.shape(0), call.shape(3 if op == "QLinearMatMul" else 1)
    call.agree((left[-1], right[-2:][0]), "the inner sizes")
    columns = right[-1:] if len(right) > 1 else ()
    shape = broadcast(call, [left[:-2], right[:-2]]) + left[-2:-1] + columns
    dtype = {"MatMulInteger": INT32, "QLinearMatMul": call[7].dtype}.get(op, call[0].dtype)
    return Tensor(dtype or call[1].dtype, shape)


@rule("MatMulNBits", "com.microsoft")
def _packed_product(call: Call) -> Tensor:
    return Tensor(call[0].dtype, (*call.shape()[:-1], call.number("N")))


@rule("Gemm")
def _general_product(call: Call) -> Tensor:
    rows, inner = call.shape(0)[:: -1 if call.number("transA") else 1]
    other, columns = call.shape(1)[:: -1 if call.number("transB") else 1]
    call.agree((inner, other), "the inner sizes")
    return Tensor(call[0].dtype, (rows, columns))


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
    return Tensor(call[0].dtype, tuple([size for part in parts for size in part]))


@rule("Attention")
def _attention(call: Call) -> list[Tensor]:
    def by_heads(position: int, attribute: str) -> Shape:
        if len(shape := call.shape(position)) == 4:
            return shape
        (batch, length, width), heads = shape, call.number(attribute)
        return batch, heads, length, quotient(call.facts, width, heads)

    batch, heads, length, _ = by_heads(0, "q_num_heads")
    keys, values = by_heads(1, "kv_num_heads"), by_heads(2, "kv_num_heads")
    total = keys[2] + (call.shape(4)[2] if call.has(4) else 0)
    flat = len(call.shape()) == 3
    result = (batch, length, heads * values[3]) if flat else (batch, heads, length, values[3])
    return [
        Tensor(call[0].dtype, result),
        Tensor(call[1].dtype, (batch, keys[1], total, keys[3])),
        Tensor(call[2].dtype, (batch, keys[1], total, values[3])),
        Tensor(call[0].dtype, (batch, heads, length, total)),
    ]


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
    if fold and values and None not in values:
        total = reduce(partial(INTEGER_OPS[fold], call), values)
        if fitted(call, total, data.dtype) == total:  # on overflow, runtimes differ
            return Tensor(data.dtype, shape, (total,))
    return Tensor(data.dtype, shape)


@rule("ArgMax ArgMin")
def _position(call: Call) -> Tensor:
    return Tensor(INT64, _reduced(call, [call.axis(len(call.shape()))]))
