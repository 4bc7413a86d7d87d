"""onnxruntime's own ops, and the standard ones with several outputs, against onnxruntime."""

import re

import onnx
import pytest

from stridecut.models import shapes
from stridecut.models.onnx.shapes.rules.call import RULES
from tests.models.onnx.shapes.execution import Comparison, open_session, program, shape_text

X3, ROW = "float[a, b, 8] x", "float[8] g"
QUANTISED = "uint8[a, b] x, float s, uint8 z"
IMAGE = "uint8[1, a, b, 2] x, float s, uint8 z"
HEADS = "num_heads = 2"
LENGTHS = "n = Shape<start = 1, end = 2>(x); p = Shape<start = 2, end = 3>(k); t = Add(n, p);"
LENGTHS += "total = Cast<to = 6>(t); u = Sub(t, #1); last = Cast<to = 6>(u);"

# `@Op` is an op of onnxruntime's.
RUN = [
    (f"{X3}, {ROW}", "t = @BiasGelu(x, g); u = @FastGelu(t); v = @QuickGelu(u); y = @Gelu(v)"),
    (f"{X3}, {ROW}", "y, , , u = @SkipLayerNormalization(x, x, g)"),
    (f"{X3}, {ROW}, float[1, b, 8] k", "y, , , u = @SkipSimplifiedLayerNormalization(x, k, g)"),
    (f"{X3}, {ROW}", "y, d = SimplifiedLayerNormalization(x, g)"),
    (f"{X3}, float[b, 8] g", "y, m, d = LayerNormalization<axis = 1>(x, g)"),
    (f"{X3}, {ROW}", "y = @GatedRMSNorm(x, g, x)"),
    (f"{X3}, float[a, b, 1] g", "y = @GatedAdd(x, x, g)"),
    (X3, "y = @ScaledSiLU(x)"),
    (X3, "t = @UnfoldTensor<size = 3>(x); y = @UnfoldTensor<dim = 1, size = 2, step = 2>(t)"),
    ("int32[a, b] i, float[9, 8] w, float[8] g",
     "y, m, e = @EmbedLayerNormalization(i, i, w, w, w, g, g, i)"),
    ("int32[a, b] i, uint8[9, 8] w, uint8[8] g, float s, uint8 z",
     "y, m = @QEmbedLayerNormalization(i, i, w, w, w, g, g, i, s, s, s, s, s, z, z, z, z, z)"),
    (f"{X3}, int64[a, b] i, float[9, 2] c", f"y = @RotaryEmbedding<{HEADS}>(x, i, c, c)"),
    ("float[a, b, c] x, float[a, 3, c] w", "y = @FusedMatMul<transB = 1>(x, w)"),
    ("float[b, a, c] x, float[a, b, 3] w", "y = @FusedMatMul<transA = 1, transBatchA = 1>(x, w)"),
    ("float[a, b, c] x, float[c, a, 3] w", "y = @FusedMatMul<transBatchB = 1>(x, w)"),
    ("float[a, b] x, float[c, b] w", 'y = @FusedGemm<transB = 1, activation = "Relu">(x, w)'),
    ("float[1, 2, a, b] x, float[3, 2, 2, 2] w", 'y = @FusedConv<activation = "Relu">(x, w)'),
    (f"{X3}, uint8[8, c] w, float s", "y = @DynamicQuantizeMatMul(x, w, s)"),
    (f"{QUANTISED}, int8[b, c] w", "y = @MatMulIntegerToFloat(x, w, s, s)"),
    (f"{QUANTISED}, uint8[c, b] w", "y = @QGemm<transB = 1>(x, s, z, w, s, z)"),
    (f"{QUANTISED}, uint8[b, c] w", "y = @QGemm(x, s, z, w, s, z, , s, z)"),
    (f"{QUANTISED}, uint8[b, c] w",
     "t = MatMulInteger(x, w); y = QLinearMatMul(x, s, z, w, s, z, s, z)"),
    (f"{QUANTISED}, uint8[c] w",
     "t = @QLinearAdd(x, s, z, w, s, z, s); y = @QLinearMul(w, s, z, t, s, z, s)"),
    (f"{QUANTISED}, bool[c, 1, 1] m", "y = @QLinearWhere(m, x, s, z, x, s, z, s, z)"),
    (f"{QUANTISED}, uint8[a, c] w", "y = @QLinearConcat<axis = 1>(s, z, x, s, z, w, s, z)"),
    (QUANTISED, "t = @QLinearSigmoid(x, s, z, s, z); y = @QLinearLeakyRelu(t, s, z, s, z)"),
    (QUANTISED, "y = @QLinearSoftmax<opset = 13>(x, s, z, s, z)"),
    (QUANTISED, "t = @DequantizeLinear(x, s, z); y = @QuantizeLinear(t, s, z)"),
    (f"{IMAGE}, uint8[3, 2, 2, 1] w",
     "y = @QLinearConv<channels_last = 1>(x, s, z, w, s, z, s, z)"),
    (IMAGE, "y = @NhwcMaxPool<kernel_shape = [2, 1], strides = [2, 1], pads = [1, 0, 0, 0]>(x)"),
    (IMAGE, "y = @NhwcMaxPool<kernel_shape = [3, 1], strides = [2, 2], ceil_mode = 1>(x)"),
    (IMAGE, "y = @QLinearAveragePool<kernel_shape = [1, 1], strides = [2, 1], channels_last = 1>"
            "(x, s, z, s, z)"),
    (IMAGE, "y = @QLinearAveragePool<kernel_shape = [1, 2], strides = [2, 1]>(x, s, z, s, z)"),
    (IMAGE, "y = @QLinearGlobalAveragePool<channels_last = 1>(x, s, z, s, z)"),
    ("float[a, b, 2] x, uint8[2, 2, 12] w, uint8[2, 3, 12] r, float[2] s, uint8[2] z",
     'y, h, c = @DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">'
     "(x, w, r, , , , , , s, z, s, z)"),
    ("float[a, b, 16] x, uint8[3, 1, 8] w, float[3] s",
     "y = @MatMulNBits<K = 16, N = 3, bits = 4, block_size = 16>(x, w, s)"),
    ("float[a, b, 16] x, uint8[24] w, float[3] s",
     "y = @MatMulBnb4<K = 16, N = 3, block_size = 16, quant_type = 1>(x, w, s)"),
    ("uint8[5, 8] w, int64[a, b] i, float[5, 1] s",
     "y = @GatherBlockQuantized<block_size = 16>(w, i, s)"),
    ("uint8[5, 16] w, int64[a] i, float[5, 1] s",
     "y = @GatherBlockQuantized<block_size = 16, bits = 8>(w, i, s)"),
    (f"{X3}, float[8, 20] w, float[20] g",
     f"y = @Attention<{HEADS}, qkv_hidden_sizes = [4, 4, 12]>(x, w, g)"),
    (f"{X3}, float[8, 12] w, float[12] g", f"y, k = @Attention<{HEADS}>(x, w, g)"),
    (f"{X3}, float[8, 12] w, float[12] g, float[2, a, 2, c, 2] p",
     f"y, k = @Attention<{HEADS}, unidirectional = 1>(x, w, g, , p)"),
    ("uint8[a, b, 8] x, uint8[8, 12] w, float[12] g, float s, float[2, a, 2, c, 2] p",
     f"y, k = @QAttention<{HEADS}>(x, w, g, s, s, , , , p)"),
    (f"{X3}, float[a, c, 8] k, float[a, c, 4] v", f"y = @MultiHeadAttention<{HEADS}>(x, k, v)"),
    (f"{X3}, float[a, c, 8] k", f"y, p, q = @MultiHeadAttention<{HEADS}>(x, k, k)"),
    (f"{X3}, float[a, 2, c, 4] k", f"y = @MultiHeadAttention<{HEADS}>(x, k, k)"),
    (f"{X3}, float[a, 2, c, 4] k", f"y, p, q = @MultiHeadAttention<{HEADS}>(x, k, k)"),
    (f"{X3}, float[a, 2, c, 4] k", f"y, p, q = @MultiHeadAttention<{HEADS}>(x, x, x, , , , k, k)"),
    ("float[a, 1, 8] x, float[a, 2, c, 4] k, int32[1] n",
     f"y, p, q = @DecoderMaskedMultiHeadAttention<{HEADS}, past_present_share_buffer = 1>"
     "(x, x, x, , , k, k, n)"),
    ("float[1, b, 16] x, float[1, b, 8] v, float[1, 1, c, 8] k", LENGTHS +
     f"y, q, r = @GroupQueryAttention<{HEADS}, kv_num_heads = 1>(x, v, v, k, k, last, total)"),
    ("float[1, b, 32] x, float[1, 1, c, 8] k", LENGTHS.replace("Add(n, p)", "Identity(n)") +
     f"y, q, r = @GroupQueryAttention<{HEADS}, kv_num_heads = 1>(x, , , k, k, last, total)"),
    ("float[1, b, 32] x, float[1, 1, 0, 8] k", LENGTHS +
     f"y, q, r, o = @GroupQueryAttention<{HEADS}, kv_num_heads = 1, qk_output = 1>"
     "(x, , , , , last, total)"),
    # The lengths as onnxscript's fusion computes them, from the positions.
    ("float[1, b, 16] x, float[1, b, 8] v, float[1, 1, c, 8] k",
     "n = Shape<start = 1, end = 2>(x); p = Shape<start = 2, end = 3>(k); t = Add(n, p);"
     "f = Squeeze(p); e = Squeeze(t); i = Range(f, e, #1); j = Unsqueeze(i, #[0]);"
     "m = ReduceMax<keepdims = 0>(j, #[1]); last = Cast<to = 6>(m);"
     "u = ReduceMax<keepdims = 0>(last); one = Cast<to = 6>(#1); total = Add(u, one);"
     f"y, q, r = @GroupQueryAttention<{HEADS}, kv_num_heads = 1>(x, v, v, k, k, last, total)"),
    (f"{X3}, float[a, b, 4] k, float[a, b, 3] v",
     'y, s = @LinearAttention<q_num_heads = 2, kv_num_heads = 1, update_rule = "linear">(x, k, v)'),
    ("float[a, 2, b] x, float[2, 1, c] w", "y, s = @CausalConvWithState(x, w)"),
    ("float[a, 2, b] x, float[2, 1, 3] w", "y, s = @CausalConvWithState<dilation = 2>(x, w)"),
    ("float[a, 2, b] x, float[2] g",
     "y, m, v = BatchNormalization<training_mode = 1>(x, g, g, g, g)"),
    ("float[a, 2, b] x, int64[a, b] i", 'y, p = SoftmaxCrossEntropyLoss<reduction = "none">(x, i)'),
    ("float[a, b, 1] x", "t = DFT<onesided = 1>(x); y = DFT<axis = 1, inverse = 1>(t, #5)"),
    ("float[a, 1, 3, 3] x, float[b, 4] r, int64[b] i", "y = RoiAlign<output_width = 2>(x, r, i)"),
    ("float[a, 8, 4] x", "y = Col2Im(x, #[3, 3], #[2, 2])"),
    ("float[1, 1, a] x, int64[1, 1, a] i",
     "y = MaxUnpool<kernel_shape = [3], strides = [2], pads = [1, 0]>(x, i)"),
    ("float[a, b] x", "o = Optional(x); y = OptionalGetElement(o)"),
    ("float[a, b] x", "y = CenterCropPad<axes = [1]>(x, #[3])"),
]  # fmt: skip


def built(inputs, nodes, opset=18):
    return program(inputs, nodes.replace("@", "com.microsoft."), opset)


def label(case):
    return re.findall(r"(\w+)(?:<[^>]*>)?\(", case[1])[-1]


@pytest.mark.parametrize(("inputs", "nodes"), RUN, ids=map(label, RUN))
def test_every_output(inputs, nodes):
    model = built(inputs, nodes)
    comparison = Comparison(model)
    assert comparison.sweep([1, 2, 5])  # many of these kernels crash on empty inputs
    assert not shapes(model).losses
    open_session(comparison.annotated)


# onnxruntime has no CPU kernel for these, so the expected shapes are those of their schemas.
@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        (f"{X3}, {ROW}", "y = @BiasSplitGelu(x, g)", "a, b, 4"),
        (f"{X3}, float[8, 3] w", "y = @GemmFastGelu(x, w)", "a, b, 3"),
        ("float[a, 9, 7, 2] x, float[4, 3, 1, 2] w", "y = @NhwcConv(x, w)", "a, 7, 7, 4"),
        (f"{X3}, {ROW}", "t, y = @SkipGroupNorm(x, g, g, x)", "a, b, 8"),
        ("float[a, b, 2, 3, 4] x", f"y = @MultiHeadAttention<{HEADS}>(x)", "a, b, 8"),
        ("float[32, 4] w", "y = @RelativePositionBias(w, #3, #5)", "1, 4, 3, 5"),
        (f"{X3}, int32[a] n, float[8, 12] w, float[12] g",
         f"t, o, c, m = @RemovePadding(x, n); u = @PackedAttention<{HEADS}>(t, w, g, o, c);"
         "y = @RestorePadding(u, o)", "a, b, 4"),
        ("int32[a, b] i",
         "y = @BeamSearch(i, #[20], #[1], #[4], #[2]) <decoder = d (v) => (w) { w = Neg(v) }>",
         "a, 2, 20"),
    ],
)  # fmt: skip
def test_ops_that_run_only_elsewhere(inputs, nodes, expected):
    assert shape_text(built(inputs, nodes)) == expected


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        ("float[a, b, c] x, float[d, c] w", "y = Gemm<transB = 1>(x, w)", "a, b, d"),
        ("uint8[a, b] x", "y = Pack<bits = 3>(x)", "a, (3*b + 7) // 8"),
        ("uint8[a, b] x", "y = Unpack<bits = 3, axis = 0>(x, #7)", "7, b"),
        ("float[a, 2, b] x, float[2, 1, c] w", "t, y = CausalConvWithState(x, w)", "a, 2, c - 1"),
        ("float[a, b] x", "y = SwiGLU(x, x)", "a, b"),
    ],
)
def test_the_newest_opset(inputs, nodes, expected):
    assert shape_text(built(inputs, nodes, onnx.defs.onnx_opset_version())) == expected


def test_an_op_with_a_function_body_needs_no_rule(monkeypatch):
    monkeypatch.delitem(RULES, ("", "CausalConvWithState"))
    model = built("float[a, 2, 5] x, float[2, 1, c] w", "t, y = CausalConvWithState(x, w)", 29)
    report = shapes(model, assume="c >= 2")
    assert str(report.tensors["y"]) == "(a, 2, c - 1)"
    assert [node.op_type for node in report.model.graph.node] == ["CausalConvWithState"]


@pytest.mark.parametrize("step", [1, 2, -1])
def test_the_largest_position_holds_for_an_empty_range_too(step):
    nodes = f"f = Size(x); e = Size(w); i = Range(f, e, #{step}); y = ReduceMax(i)"
    assert Comparison(program("float[a] x, float[b] w", nodes)).sweep() == 25


def test_the_path_of_a_time_warp_has_a_length_from_data():
    model = built("float[a, b] x", "y = @DynamicTimeWarping(x)")
    assert Comparison(model).sweep([1, 2, 5]) == 9
    assert shape_text(model) == "2, unk0"
