"""Ops that keep some of the elements, so that a size depends on data."""

from onnx import TensorProto

from stridecut.models.onnx.shapes.constants import BOOL, INT64
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, Call, rule
from stridecut.symbolic import Int


def _count(call: Call, mask: Tensor) -> Int:
    """Return how many elements are not zero."""
    values = mask.values
    if values is not None and all([isinstance(value, int | float) for value in values]):
        return sum(map(bool, values))
    return call.varying()


@rule("NonZero")
def _nonzero(call: Call) -> Tensor:
    return Tensor(INT64, (len(call.shape()) or call.fresh(), _count(call, call[0])))


@rule("Compress")
def _compress(call: Call) -> Tensor:
    flat = "axis" not in call.attributes
    shape = [call.size_facts.product(call.shape())] if flat else list(call.shape())
    axis, mask = call.axis(len(shape)), call[1]
    covered = mask.dtype == BOOL and call.facts.proves(shape[axis] >= len(mask.values or ()))
    shape[axis] = _count(call, mask) if covered else call.varying()
    return call.like(shape)


@rule("Unique")
def _unique(call: Call) -> list[Tensor]:
    flat = "axis" not in call.attributes
    shape = [call.size_facts.product(call.shape())] if flat else list(call.shape())
    axis, count = call.axis(len(shape)), call.varying()
    each, inverse = Tensor(INT64, (count,)), Tensor(INT64, (shape[axis],))
    shape[axis] = count
    return [call.like(shape), each, inverse, each]


@rule("NonMaxSuppression")
def _suppress(call: Call) -> Tensor:
    return Tensor(INT64, (call.varying(), 3))


@rule("DynamicTimeWarping", MICROSOFT)
def _warp(call: Call) -> Tensor:
    return Tensor(TensorProto.INT32, (2, call.varying()))


@rule("ImageDecoder")
def _decode(call: Call) -> Tensor:
    channels = 1 if call.text("pixel_format") == "Grayscale" else 3
    return Tensor(TensorProto.UINT8, (call.varying(), call.varying(), channels))
