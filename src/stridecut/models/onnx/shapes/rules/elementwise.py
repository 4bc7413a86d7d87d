"""Ops that work element by element: broadcasting, and the values of small tensors."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.constants import BOOL, FLOATS, INTEGER_RANGES
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules import floats, integers
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, Call, Unreadable, moved, rule
from stridecut.models.onnx.shapes.rules.integers import BOOLEAN_OPS, COMPARISONS, INTEGER_OPS
from stridecut.symbolic import Int, choose, eq, greatest, ne, quotient

_MAX_OPERANDS = 16
_FOLLOWED = {BOOL: (*BOOLEAN_OPS,)} | dict.fromkeys(FLOATS, (*floats.FLOAT_OPS,))
_FOLLOWED |= dict.fromkeys(INTEGER_RANGES, (*INTEGER_OPS, *COMPARISONS))


def _broadcast_pair(call: Call, a: Int, b: Int) -> Int:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    # The order of the operands and their repeats make no difference, so one expression serves.
    operands, results = call.size_facts.operands, call.size_facts.broadcasts
    sizes = operands.get(a, frozenset([a])) | operands.get(b, frozenset([b]))
    if sizes not in results:
        results[sizes] = _broadcast_unlike(call, a, b)
        if results[sizes] not in (a, b) and len(sizes) <= _MAX_OPERANDS:
            operands.setdefault(results[sizes], sizes)
    return call.size_facts.settled(results[sizes])


def _broadcast_unlike(call: Call, a: Int, b: Int) -> Int:
    size_facts, what = call.size_facts, "sizes that broadcast"
    a_stays, b_stays = (call.facts.proves(ne(x, 1) | eq(y, 1)) for x, y in ((a, b), (b, a)))
    if a_stays and b_stays:
        return call.agree((a, b), what)
    call.require(eq(a, b) | eq(a, 1) | eq(b, 1), "{} and {} must be equal, or one be 1", a, b)
    if a_stays or b_stays:
        return a if a_stays else b
    if size_facts.is_empty(a, b) is False:
        return greatest(call.facts, a, b)
    if size_facts.plainest((a, b)) is not a:
        a, b = b, a
    return choose(call.facts, eq(a, 1), b, a)


def broadcast(call: Call, shapes: Sequence[Shape]) -> Shape:
    """Return the shape that these broadcast to. A size may turn out to be 1, or 0."""
    if len(distinct := set(shapes) - {()}) <= 1:
        return distinct.pop() if distinct else ()
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple([reduce(partial(_broadcast_pair, call), column) for column in columns])[::-1]


def _each(shape: Shape, dtype: int, function: Callable[..., object], *operands: Tensor) -> Tensor:
    values: tuple[object, ...] | None
    if all([tensor.values and tensor.shape == shape for tensor in operands]):
        values = tuple(map(function, *[tensor.values or () for tensor in operands], strict=True))
    else:
        values = moved(shape, np.frompyfunc(function, len(operands), 1), *operands).values
    return Tensor(dtype, shape, values if any([v is not None for v in values or ()]) else None)


def _element(call: Call, dtype: int, *values: Any) -> object:
    op = call.node.op_type
    if any([value is None for value in values]):
        return None
    if dtype in FLOATS:
        return floats.compute(call.facts, op, dtype, *values)
    if dtype == BOOL or op in COMPARISONS:
        return (BOOLEAN_OPS if dtype == BOOL else COMPARISONS)[op](call, *values)
    return integers.fitted(call, INTEGER_OPS[op](call, *values), dtype)


@rule(" ".join(COMPARISONS))
@rule("Add Sub Mul Div Mod Pow Min Max Sum Mean And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
@rule("BitShift Neg Abs Relu Sign Not Floor Ceil")
def _arithmetic(call: Call) -> Tensor:
    op, operands = call.node.op_type, call.operands
    given = call[0].dtype or (0 if op == "Pow" else call[1].dtype)
    dtype = BOOL if op in COMPARISONS else given
    if call.number("broadcast"):  # before opset 7, the second operand follows the first
        return Tensor(dtype, call[0].shape)
    shape = broadcast(call, [call.shape(position) for position in range(len(operands))])
    if op in _FOLLOWED.get(given, ()) and all(
        [t.values is not None and t.dtype == given for t in operands]
    ):
        return _each(shape, dtype, partial(_element, call, given), *operands)
    return Tensor(dtype, shape)


@rule("Where")
def _where(call: Call) -> Tensor:
    dtype = call[1].dtype or call[2].dtype
    shape = broadcast(call, [call.shape(position) for position in range(3)])
    if call[0].dtype != BOOL or call[1].dtype != call[2].dtype:
        return Tensor(dtype, shape)
    return _each(shape, dtype, partial(integers.select, call, dtype=dtype), *call.operands)


@rule("Clip")
def _clip(call: Call) -> Tensor:
    data = call[0]
    if data.values is None or data.dtype not in INTEGER_RANGES or call.attributes:
        return Tensor(data.dtype, data.shape)
    limits = [(op, call.integers(i)[0]) for i, op in ((1, "Max"), (2, "Min")) if call.has(i)]

    def clip(value: Int | None) -> Int | None:
        for op, limit in limits:
            value = None if value is None or limit is None else INTEGER_OPS[op](call, value, limit)
        return value

    return data._replace(values=tuple(map(clip, data.values)))


def _converted(call: Call, source: int, target: int, value: Any) -> object:
    facts = call.facts
    if value is None or source == target:
        return value
    if source in FLOATS and target == BOOL:
        return value != 0 if isinstance(value, float) else None
    if source in FLOATS:
        whole = floats.to_integer(facts, value) if target in INTEGER_RANGES else None
        if whole is None:
            return None
        low, high = INTEGER_RANGES[target]  # outside these, the result depends on the processor
        return whole if facts.proves((whole >= low) & (whole <= high)) else None
    if source == BOOL:
        value = choose(facts, value, 1, 0)
    if target in INTEGER_RANGES:
        return integers.fitted(call, value, target)
    if target in FLOATS:
        if isinstance(value, int):
            return float(np.array(value).astype(FLOATS[target]))
        return floats.ratio(value, 1, target)
    return integers.decided(call, ne(value, 0)) if target == BOOL else None


@rule("Cast CastLike")
def _cast(call: Call) -> Tensor:
    data, dtype = call[0], call.number("to", call[1].dtype)
    if data.values is None:
        return Tensor(dtype, data.shape)
    values = tuple([_converted(call, data.dtype, dtype, value) for value in data.values])
    followed = dtype in INTEGER_RANGES or dtype in FLOATS or dtype == BOOL
    return Tensor(dtype, data.shape, values if followed else None)


@rule("Identity")
def _identity(call: Call) -> Tensor:
    return call[0]


@rule("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Erf Exp Log Sqrt Reciprocal")
@rule("Round Sigmoid HardSigmoid HardSwish Swish Softplus Softsign Elu Selu Celu Gelu Mish")
@rule("LeakyRelu ThresholdedRelu Shrink Softmax LogSoftmax Hardmax CumSum Trilu BitwiseNot LRN")
@rule("InstanceNormalization GroupNormalization LpNormalization MeanVarianceNormalization")
@rule("ScatterND ScatterElements")
def _same_shape(call: Call) -> Tensor:
    return call.like(call[0].shape)


@rule("BiasSplitGelu SwiGLU", MICROSOFT)
def _gated(call: Call) -> Tensor:
    """One half of the last axis gates the other, unless the halves come as two inputs."""
    *rows, width = call.shape()
    apart = call.node.op_type == "SwiGLU" and call.has(1)
    return call.like((*rows, width if apart else quotient(call.facts, width, 2)))


@rule("GemmaRotaryEmbedding", MICROSOFT)
def _rotate_both(call: Call) -> list[Tensor]:
    return [call.like(call[position].shape, position) for position in (1, 3)]


@rule("PRelu")
def _leaky(call: Call) -> Tensor:
    if call.body.opset < 7:
        raise Unreadable
    # The specification broadcasts the slope alone, but onnxruntime broadcasts both.
    return call.like(broadcast(call, [call.shape(0), call.shape(1)]))
