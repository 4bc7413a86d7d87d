"""Weights and codes that are packed several to a byte, or channels that are packed in blocks."""

from onnx import TensorProto

from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, NCHWC, Call, rule, wrapped
from stridecut.models.onnx.shapes.rules.variants import channels_first
from stridecut.symbolic import quotient

UINT8 = TensorProto.UINT8
_WIDEST_BLOCK = 16


@rule("MatMulNBits MatMulBnb4 MatMulPacked", MICROSOFT)
def _packed_product(call: Call) -> Tensor:
    rows = call.shape()[:-1]
    return call.like((*rows, call.number("N" if call.number("transB", 1) else "K")))


@rule("MatMulFpQ4", MICROSOFT)
def _product_with_stated_shape(call: Call) -> Tensor:
    return call.like((*call.shape()[:-1], call.sized(call.integers(2)[1], "the width")))


@rule("MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight", MICROSOFT)
def _product_with_packed_rows(call: Call) -> Tensor:
    return call.like((*call.shape()[:-1], call.shape(1)[0]))


@rule("GatherBlockQuantized", MICROSOFT)
def _packed_gather(call: Call) -> Tensor:
    shape = list(call.shape())
    if call[0].dtype == UINT8:  # a byte holds several elements
        shape[-1] *= 8 // call.number("bits", 4)
    axis = wrapped(call.number("gather_axis"), len(shape))
    shape[axis : axis + 1] = call.shape(1)
    return call.like(shape, 2)


@rule("GatherPacked", MICROSOFT)
def _gather_of_packed_rows(call: Call) -> Tensor:
    dtype = call.number("output_dtype", TensorProto.FLOAT)
    return Tensor(dtype, (*call.shape(1), call.number("K")))


@rule("Pack")
def _pack(call: Call) -> Tensor:
    shape, dtype = list(call.shape()), call.number("output_type", UINT8)
    axis, word = call.axis(len(shape), -1), 8 if dtype == UINT8 else 32
    group = min(call.number("group_size", 1), 64)
    width = call.number("bits") or (call.number("radix") ** group - 1).bit_length()
    groups = quotient(call.facts, shape[axis] + group - 1, group)
    shape[axis] = quotient(call.facts, groups * width + word - 1, word)
    return Tensor(dtype, tuple(shape))


@rule("Unpack")
def _unpack(call: Call) -> Tensor:
    shape = list(call.shape())
    shape[call.axis(len(shape), -1)] = call.sized(call.integers(1)[0], "the count")
    return Tensor(UINT8, tuple(shape))


@rule("DequantizePacked")
def _dequantize_packed(call: Call) -> Tensor:
    return Tensor(call.number("output_dtype", TensorProto.FLOAT), tuple(call.numbers("shape")))


@rule("ReorderInput", NCHWC)
def _into_blocks(call: Call) -> Tensor:
    shape = call.shape()
    batch, channels, *sizes = channels_first(shape) if call.number("channels_last") else shape
    # The channels are padded to a block that depends on the processor. Weights tell it later.
    return call.like((batch, channels if channels % _WIDEST_BLOCK == 0 else call.fresh(), *sizes))


@rule("ReorderOutput", NCHWC)
def _out_of_blocks(call: Call) -> Tensor:
    (batch, _, *sizes), channels = call.shape(), call.number("channels")
    last = call.number("channels_last")
    return call.like((batch, *sizes, channels) if last else (batch, channels, *sizes))


@rule("Upsample", NCHWC)
def _upsample_blocks(call: Call) -> Tensor:
    return call.like([n * k for n, k in zip(call.shape(), call.numbers("scales"), strict=True)])
