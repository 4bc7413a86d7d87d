"""Ops that turn sizes into values, or values into sizes."""

from contextlib import suppress
from math import ceil, prod

import numpy as np
from onnx import TensorProto

from stridecut.models.onnx.shapes.constants import FLOATS, INT64, stored
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules import floats
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, is_small, rule
from stridecut.models.onnx.shapes.rules.floats import Real
from stridecut.symbolic import Facts, Int, branch, greatest, ne, quotient


@rule("Shape")
def _shape(call: Call) -> Tensor:
    shape = call.shape()
    sizes = shape[call.number("start") : call.number("end", len(shape))]
    for size in sizes:
        call.size_facts.note_size(size)
    return Tensor(INT64, (len(sizes),), sizes)


@rule("Size")
def _size(call: Call) -> Tensor:
    return Tensor(INT64, (), (call.size_facts.product(call.shape()),))


@rule("ConstantOfShape")
def _constant_of_shape(call: Call) -> Tensor:
    fill = Tensor(TensorProto.FLOAT)
    if "value" in call.attributes:
        fill = stored(call.analysis.model, call.attributes["value"].t)
    shape = tuple([call.sized(size, "a size") for size in call.integers(0)])
    if fill.values and fill.dtype not in FLOATS and is_small(shape):
        return Tensor(fill.dtype, shape, fill.values[:1] * prod(shape))  # type: ignore[operator]
    return Tensor(fill.dtype, shape)


def _steps(call: Call, span: Int, step: Int) -> Int:
    def count(facts: Facts, span: Int, step: Int) -> Int:
        return greatest(facts, quotient(facts, span + step - 1, step), 0)

    call.require(ne(step, 0), "the step {} must not be 0", step)
    if step == 1 and call.size_facts.nonnegative(span):
        return span
    return branch(
        call.facts,
        step >= 0,
        lambda f: count(f, span, step),
        lambda f: count(f, -span, -step),
    )


def _float_steps(call: Call, dtype: int, start: Real, limit: Real, step: Real) -> Int:
    span = floats.compute(call.facts, "Sub", dtype, limit, start)
    if isinstance(start, float) and isinstance(limit, float) and isinstance(step, float):
        assert isinstance(span, float)
        counts = {max(ceil(difference / step), 0) for difference in (span, limit - start)}
        return counts.pop() if len(counts) == 1 else call.fresh()  # runtimes round differently
    whole, stride = floats.as_exact(span), floats.as_exact(step)
    if whole is None or stride is None:
        return call.fresh()
    if not call.presume(whole.valid & stride.valid, "its bounds are floats"):
        return call.fresh()
    return _steps(call, whole.numerator * stride.denominator, stride.numerator * whole.denominator)


@rule("Range")
def _range(call: Call) -> Tensor:
    dtype = call[0].dtype
    bounds = [t.values[0] for t in call.operands if t.values and t.dtype == dtype]
    if len(bounds) != 3 or any([bound is None for bound in bounds]):
        return Tensor(dtype, (call.fresh(),))
    start, limit, step = bounds
    if dtype in FLOATS:
        return Tensor(dtype, (_float_steps(call, dtype, *bounds),))
    count = _steps(call, limit - start, step)
    if not isinstance(count, int) or not is_small((count,)):
        return Tensor(dtype, (count,), largest=limit - 1 if step == 1 else None)
    return Tensor(dtype, (count,), tuple([start + step * i for i in range(count)]))


def _scaled(call: Call, size: Int, scale: Real | None) -> Int:
    if isinstance(size, int) and isinstance(scale, float):
        if floats.as_exact(scale) is None:
            call.dispute(size)
        return int(np.float32(size) * np.float32(scale))
    exact = floats.as_exact(scale)
    if exact is None:
        return call.fresh()
    scaled = floats.ratio(size * exact.numerator, exact.denominator, TensorProto.FLOAT, exact.valid)
    if not call.presume(scaled.valid, "it scales sizes in float32", firm=scale == 1):
        return call.fresh()
    return quotient(call.facts, scaled.numerator, scaled.denominator)


@rule("Resize Upsample")
def _resize(call: Call) -> Tensor:
    shape = list(call.shape())
    axes = call.axes(len(call.inputs), len(shape)) or range(len(shape))
    scales = call[2 if len(call.inputs) > 2 else 1].values
    if "scales" in call.attributes:
        scales = tuple(call.attributes["scales"].floats)
    sizes: list[Int] = []
    if call.has(3) and call[3].shape != (0,):
        if call.text("keep_aspect_ratio_policy", "stretch") == "stretch":
            with suppress(Unreadable):
                sizes = [call.sized(size, "a size") for size in call.integers(3)]
    elif scales and call.text("coordinate_transformation_mode") != "tf_crop_and_resize":
        sizes = [_scaled(call, shape[axis], s) for axis, s in zip(axes, scales, strict=True)]
    sizes = sizes or [call.fresh() for _ in axes]
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return call.like(shape)
