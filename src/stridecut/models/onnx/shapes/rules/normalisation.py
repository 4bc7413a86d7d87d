"""Normalisations and losses, whose further outputs hold statistics or sums."""

from onnx import TensorProto

from stridecut.models.onnx.shapes.constants import INT32
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, Call, rule


def _statistic(call: Call) -> Tensor:
    dtype, shape = call.number("stash_type", TensorProto.FLOAT), call[0].shape
    if shape is None or len(call.node.output) == 1:
        return Tensor(dtype)
    axis = call.axis(len(shape), -1)
    return Tensor(dtype, shape[:axis] + (1,) * (len(shape) - axis))


@rule("LayerNormalization")
def _layer(call: Call) -> list[Tensor]:
    return [call.like(call[0].shape), *[_statistic(call)] * 2]


@rule("SimplifiedLayerNormalization RMSNormalization")
def _root_mean_square(call: Call) -> list[Tensor]:
    return [call.like(call[0].shape, 1), _statistic(call)]


@rule("SkipLayerNormalization SkipSimplifiedLayerNormalization", MICROSOFT)
def _with_skip(call: Call) -> list[Tensor]:
    same = call.like(call[0].shape)
    return [same, *[_statistic(call)] * 2, same]


@rule("SkipGroupNorm LinearAttentionGate", MICROSOFT)
def _two_alike(call: Call) -> list[Tensor]:
    return [call.like(call[0].shape)] * 2


@rule("BatchNormalization")
def _batch(call: Call) -> list[Tensor]:
    return [call.like(call[0].shape), *[call.like(call[3].shape, 3)] * 4]


@rule("EmbedLayerNormalization QEmbedLayerNormalization", MICROSOFT)
def _embedding(call: Call) -> list[Tensor]:
    batch, length = call.shape()
    typed = 2 if call.node.op_type == "EmbedLayerNormalization" else 8
    embedded = call.like((batch, length, call.shape(2)[1]), typed)
    return [embedded, Tensor(INT32, (batch,)), embedded]


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(call: Call) -> list[Tensor]:
    shape = call[1].shape if call.text("reduction") == "none" else ()
    return [call.like(shape), call.like(call[0].shape)]
