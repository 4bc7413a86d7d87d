"""Ops whose shapes are those of another op: fused, quantised, or with the channels last."""

from dataclasses import replace
from functools import partial

from onnx import TensorProto

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, NCHWC, RULES, Call, outputs_of, rule

type Dtype = int | tuple[int, ...]
"""A data type; or input positions, of which the first that is given has the type."""

FLOAT, INT32, UINT8 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.UINT8
_FIRST = (0,)
_NHWC = "com.ms.internal.nhwc"


def same_as(
    op: str,
    names: str,
    inputs: tuple[int, ...] | slice = _FIRST,
    dtype: Dtype = _FIRST,
    default: int = 0,
    domain: str = MICROSOFT,
) -> None:
    """Give these ops the shapes that the standard `op` has on the inputs at these positions."""
    rule(names, domain)(partial(_through, op, inputs, dtype, default))


def _through(
    op: str, inputs: tuple[int, ...] | slice, dtype: Dtype, default: int, call: Call
) -> list[Tensor]:
    if not isinstance(dtype, int):
        dtype = next((call[position].dtype for position in dtype if call.has(position)), default)
    chosen = call.operands[inputs] if isinstance(inputs, slice) else [call[i] for i in inputs]
    shapes = [tensor.shape for tensor in chosen]
    named = "Nhwc" in call.node.op_type or call.node.domain == _NHWC
    turned = op != "Identity" and (named or call.number("channels_last"))
    if turned:
        moving = 2 if call.node.op_type == "NhwcConv" else 1  # its weights are turned too
        shapes[:moving] = [shape and channels_first(shape) for shape in shapes[:moving]]
    results = outputs_of(RULES["", op], replace(call, inputs=[Tensor(dtype, s) for s in shapes]))
    shapes = [tensor.shape for tensor in results]
    return [Tensor(dtype, s and (s[0], *s[2:], s[1]) if turned else s) for s in shapes]


def channels_first(shape: Shape) -> Shape:
    return shape[0], shape[-1], *shape[1:-1]


same_as("Identity", "BiasGelu BiasAdd BiasSoftmax BiasDropout Gelu FastGelu QuickGelu ScaledSiLU")
same_as("Identity", "GroupNorm GatedRMSNorm BranchwiseRMSNorm GatedAdd HyperConnectionPostMix")
same_as("Identity", "RotaryEmbedding MRotaryEmbedding MoE QMoE Inverse Trilu LongformerAttention")
same_as("Identity", "QLinearSigmoid QLinearLeakyRelu QLinearSoftmax AllReduce")
same_as("Identity", "QOrderedGelu QOrderedLayerNormalization QOrderedLongformerAttention")
same_as("Identity", "QuantizeLinear", dtype=(2,), default=UINT8)
same_as("Identity", "DequantizeLinear", dtype=(1,))
same_as("Identity", "QuantizeWithOrder", dtype=TensorProto.INT8)
same_as("Identity", "RotaryEmbedding", domain="ai.onnxruntime._fusion")
same_as("Identity", "MemcpyFromHost MemcpyToHost Affine ImageScaler Scale ScaledTanh", domain="")
same_as("Identity", "ParametricSoftplus", domain="")

same_as("Add", "QLinearAdd QLinearMul", (0, 3))
same_as("Add", "QLinearWhere", (0, 1, 4), dtype=(1,))
same_as("Add", "StringConcat", (0, 1), domain="")
same_as("Concat", "QLinearConcat", slice(2, None, 3), dtype=(1,))
same_as("Identity", "GatherElements", (1,), domain="")
same_as("GatherND", "GatherND", (0, 1))

same_as("MatMul", "MatMulInteger", (0, 1), INT32, domain="")
same_as("MatMul", "QLinearMatMul", (0, 3), dtype=(7,), domain="")
same_as("MatMul", "MatMulInteger16", (0, 1), INT32)
same_as("MatMul", "MatMulIntegerToFloat", (0, 1), dtype=(2,))
same_as("MatMul", "DynamicQuantizeMatMul GemmFastGelu", (0, 1))
same_as("MatMul", "FusedMatMul FusedMatMulActivation TransposeMatMul", (0, 1))
same_as("MatMul", "QOrderedMatMul", (0, 2))
same_as("Gemm", "FusedGemm", (0, 1))
same_as("Gemm", "QGemm", (0, 3), dtype=(8,), default=FLOAT)

same_as("Conv", "ConvInteger", (0, 1), INT32, domain="")
same_as("Conv", "QLinearConv", (0, 3), dtype=(7,), domain="")
same_as("Conv", "QLinearConv", (0, 3), dtype=(7,))
same_as("Conv", "FusedConv NhwcConv NhwcFusedConv", (0, 1))
same_as("Conv", "Conv", (0, 1), domain=NCHWC)
same_as("Conv", "DeformConv", (0, 1), domain="")
same_as("MaxPool", "NhwcMaxPool QLinearAveragePool")
same_as("MaxPool", "MaxPool AveragePool", domain=NCHWC)
same_as("GlobalMaxPool", "QLinearGlobalAveragePool")
same_as("GlobalMaxPool", "GlobalMaxPool GlobalAveragePool", domain=NCHWC)
same_as("MaxPool", "MaxPool AveragePool QLinearAveragePool", domain=_NHWC)
same_as("GlobalMaxPool", "GlobalMaxPool GlobalAveragePool", domain=_NHWC)
same_as("GridSample", "GridSample", (0, 1))
same_as("LSTM", "DynamicQuantizeLSTM")
