"""Each rule against onnxruntime, at every small size."""

import random

import pytest

from stridecut.models import shapes
from tests.models.onnx.shapes.execution import Comparison, program

X1, X2, X3 = "float[a] x", "float[a, b] x", "float[a, b, c] x"
SIZES = "s = Shape(x); p = Gather(s, #[0]); q = Gather(s, #[1]);"

RESOLVED = [
    ("float[a] x, float[b] w", "y = Add(x, w)"),
    ("float[a, 1] x, float[b] w, float[c, 3] v", "t = Mul(x, w); y = Max(t, v, x)"),
    ("bool[a] m, float[b] x, float[c] w", "y = Where(m, x, w)"),
    ("float[a] x, float[b] w", "y = PRelu(x, w)"),
    (X1, "t = Slice(x, #[1], #[9]); y = Sub(x, t)"),
    (X1, "t = Slice(x, #[0], #[3]); y = Less(x, t)"),
    ("float[a, b, 2] x, float[c, 2, 3] w", "y = MatMul(x, w)"),
    ("float[a] x, float[b, c, 3] w", "y = MatMul(x, w)"),
    ("float[a, b] x, float[c] w", "y = MatMul(x, w)"),
    ("float[a, b] x, float[c, d] w", "y = Gemm<transA = 1, transB = 1>(x, w)"),
    ("float[a, b] x, float[c, d] w", 'y = Einsum<equation = "ij,ik->ijk">(x, w)'),
    ("float[a, b, 2] x, float[c, 2] w", 'y = Einsum<equation = "...ik,jk">(x, w)'),
    ("float[a, b] x, float[c, d] w", "y = Concat<axis = -1>(x, w)"),
    ("float[a, b, 1] x, float[c, d, 2] w", "y = Concat<axis = 2>(x, w, x)"),
    (X2, "e = Slice(x, #[0], #[9], #[0], #[2]); o = Slice(x, #[1], #[9], #[0], #[2]);"
         "y = Concat<axis = 1>(o, e)"),
    (X2, "t, y = Split<axis = 1, num_outputs = 2>(x)"),
    (X1, "t, u, y = Split<num_outputs = 3>(x)"),
    (X2, SIZES + "r = Sub(p, q); l = Concat<axis = 0>(q, r); t, y = Split(x, l)"),
    (X2, SIZES + "c = Slice(x, #[0], q); t = Concat<axis = 0>(#[-1], q); d = Pad(c, #[0, 0, 0, 1]);"
         "y = Reshape(d, t)"),
    ("float[1, 1, a] x, float[1, 1, 3] w",
     "y = ConvTranspose<strides = [2], output_shape = [6]>(x, w)"),
    (X2, 'y = Pad<mode = "edge">(x, #[1, 0, 0, 2])'),
    (X3, "y = Flatten<axis = -1>(x)"),
    (X3, "y = Flatten<axis = 0>(x)"),
    (X3, "y = Transpose(x)"),
    (X3, "t = Squeeze(x, #[-2]); y = Unsqueeze(t, #[3, 0])"),
    (X2, "y = Expand(x, #[2, 1, 3])"),
    ("float[a, b] x, float[c] w", "s = Shape(x); y = Expand(w, s)"),
    (X2, "s = Shape(x); y = Tile(x, s)"),
    (X2, "y = Pad(x, #[1, -2, 0, 1])"),
    (X2, "s = Shape(x); y = Pad(x, s, , #[-1])"),
    (X2, 'y = Pad<mode = "reflect">(x, #[0, 1, 0, 2])'),
    (X2, "y = Gather<axis = 1>(x, #[2, -1])"),
    (X2, "s = Shape<start = 1>(x); t = Sub(s, #1); y, i = TopK<axis = 0>(x, t)"),
    (X3, "y = ReduceSum<keepdims = 0>(x, #[0, -1])"),
    (X2, "y = ReduceMax(x)"),
    (X2, "y = ReduceMean<keepdims = 0>(x, #[1])"),
    (X2, "y = ReduceSum<noop_with_empty_axes = 1>(x)"),
    (X2, "y = ArgMax<axis = 1, keepdims = 0>(x)"),
    (X2, "s = Shape(x); t = Sub(s, #2); y = ConstantOfShape(t)"),
    (X2, "s = Shape(x); p = Gather(s, #0); q = Gather(s, #1); y = Range(p, q, #2)"),
    (X2, "s = Shape(x); p = Gather(s, #0); q = Gather(s, #1); d = Sub(q, #2); y = Range(p, #1, d)"),
    (X1, "n = Size(x); f = Cast<to = 1>(n); y = Range(#.5, f, #1.5)"),
    ("int64[a] x", "n = Size(x); y = OneHot<axis = 0>(x, n, #[0.0, 1.0])"),
    ("float[1, 1, a, b] x", "y = Resize(x, , #[1.0, 1.0, 2.0, .75])"),
    ("float[1, 1, a, b] x", "y = Resize<axes = [3]>(x, , #[1.5])"),
    ("float[1, 1, a, b] x", "s = Shape(x); t = Mul(s, s); y = Resize(x, , , t)"),
    ("float[1, a, b, c] x", "y = DepthToSpace<blocksize = 2>(x)"),
    ("float[a, 1, b, c] x", "y = SpaceToDepth<blocksize = 2>(x)"),
    (X3, "y = GlobalAveragePool(x)"),
    ("float[a, b, 1] x, float[2] w", "y = STFT(x, #2, w)"),
    (X2, "l = SplitToSequence<axis = 1>(x, #[1, 2]); y = SequenceAt(l, #-1)"),
    ("float[3, a] x", "l = SplitToSequence<keepdims = 0>(x); m = SequenceErase(l);"
                      "y = ConcatFromSequence<axis = 1, new_axis = 1>(l)"),
    (X1, "e = SequenceEmpty(); l = SequenceInsert(e, x); m = SequenceInsert(l, x, #0);"
         "y = ConcatFromSequence<axis = 0>(m)"),
    ("float[a, b] x, float[b] w", "y, m, d = LayerNormalization(x, w)"),
    ("float[a, b] x, int64[c, d] i", "y = GatherElements(x, i)"),
    # These go through ONNX's own inference.
    ("float[a, b] x, int64[c, 1] i", "y = GatherND(x, i)"),
    ("float[a, b, 2] x, int64[c, 1] i", "y = GatherND<batch_dims = 1>(x, i)"),
    (X2, "y, m = Dropout(x)"),
    (X2, "y = IsNaN(x)"),
    (X2, "y = EyeLike(x)"),
    (X2, "y, s, z = DynamicQuantizeLinear(x)"),
    ("float[a, 1, 2, 2] x, float[b, c, 3, 2] w", "y = GridSample(x, w)"),
    ("float[a, 2, 1] x, float[1, 4, 1] w", "y, h, c = LSTM<hidden_size = 1>(x, w, w)"),
]  # fmt: skip

FROM_DATA = [
    (X2, "t = NonZero(x); y = Slice(t, #[1], #[-1], #[1])"),
    ("float[a] x, bool[a] m", "t = Compress(x, m); y = Add(t, x)"),
    (X1, "y = Unique(x)"),
    ("float[a, b] x, int64[1] i", "y = Slice(x, i, #[3], #[1])"),
    ("float[a, b] x, int64[1] i", "y = Slice(x, #[1], #[3], i)"),
    ("float[a, b] x, int64[2] i", "y = Reshape(x, i)"),
    ("float[a, b] x, int64[2] i", "y = Expand(x, i)"),
    ("float[a, b] x, int64[4] i", "y = Pad(x, i)"),
    ("float[a, b] x, int64[1] i", "y = ReduceSum(x, i)"),
    (X2, "y = Squeeze(x)"),
    ("float[1, 1, a, b] x", "y = Resize(x, , #[1.0, 1.0, 1.7, .3])"),
    (X1, "s = Shape(x); f = Cast<to = 1>(s); t = Cast<to = 7>(f); y = ConstantOfShape(t)"),
]


def at_small_sizes(model):
    return Comparison(model, shapes(model).hints)


@pytest.mark.parametrize(("inputs", "nodes"), RESOLVED + FROM_DATA)
def test_op(inputs, nodes):
    comparison = at_small_sizes(program(inputs, nodes))
    assert comparison.sweep(range(5))
    assert comparison.resolved == ((inputs, nodes) in RESOLVED)


@pytest.mark.parametrize(
    ("opset", "inputs", "nodes"),
    [
        (9, X2, "y = Slice<starts = [-3], ends = [-1], axes = [1]>(x)"),
        (9, X2, "y = Pad<pads = [1, 0, 0, 2]>(x)"),
        (9, X2, "y, i = TopK<k = 2>(x)"),
        (7, "float[1, 1, a, b] x", "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (10, "float[1, 1, a, b] x", "y = Resize(x, t)"),
        (11, X2, "t = Unsqueeze<axes = [-1]>(x); y = Squeeze<axes = [0]>(t)"),
        (11, X2, "t, y = Split<split = [1, 2]>(x)"),
        (11, X2, "t, y = Split<axis = 1>(x)"),
        (11, X2, "y = ReduceSum<axes = [1]>(x)"),
        (23, "float[1, 2, a] x", "y = Attention<q_num_heads = 1, kv_num_heads = 1>(x, x, x)"),
        (23, "float[1, 2, a, 4] x, float[1, 2, b, 4] w", "t, y, v = Attention(x, x, x, , w, w)"),
    ],
)
def test_other_opsets(opset, inputs, nodes):
    scales = "t = Constant<value = float[4] {1, 1, 2, 0.5}>();" if "Resize" in nodes else ""
    comparison = at_small_sizes(program(inputs, scales + nodes, opset))
    assert comparison.sweep(range(opset > 20, 6))  # Attention crashes on empty inputs
    assert comparison.resolved


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
def test_windows(op):
    count = 60
    rng, ran = random.Random(op), 0
    for _ in range(count):
        kernel, stride, dilation = rng.randint(1, 4), rng.randint(1, 4), rng.choice([1, 1, 2])
        settings = f"kernel_shape = [{kernel}], strides = [{stride}], dilations = [{dilation}]"
        padding = rng.choice(["", "", "", "VALID", "SAME_UPPER", "SAME_LOWER"])
        pads = [rng.randrange(kernel), rng.randrange(kernel)]
        settings += f', auto_pad = "{padding}"' if padding else f", pads = {pads}"
        if "Pool" in op:
            settings += f", ceil_mode = {rng.randrange(2)}"
        elif op == "ConvTranspose":
            settings += f", output_padding = [{rng.randrange(stride)}]"
        nodes = f"y = {op}<{settings}>({'x' if 'Pool' in op else 'x, w'})"
        comparison = Comparison(program(f"float[2, 1, n] x, float[1, 1, {kernel}] w", nodes, 19))
        ran += comparison.sweep(range(14))
        assert comparison.resolved or ("SAME" in padding and dilation > 1), nodes
    assert ran > 5 * count


@pytest.mark.parametrize("allowzero", [0, 1])
def test_reshape(allowzero):
    count = 70
    rng, ran = random.Random(allowzero), 0
    entries = ["p", "q", "p", "q", "pq", "less", "half", "#[0]", "#[-1]", "#[-1]", "#[2]", "#[1]"]
    for _ in range(count):
        target = ", ".join(rng.sample(entries, rng.randint(1, 4)))
        nodes = (
            f"{SIZES} pq = Mul(p, q); less = Sub(p, #1); half = Div(q, #2);"
            f"t = Concat<axis = 0>({target}); y = Reshape<allowzero = {allowzero}>(x, t)"
        )
        inputs = rng.choice([X2, "float[a, b, 2] x", "float[a, b, 4] x", "float[a, 2, b] x"])
        if target.count("-1") < 2:
            ran += Comparison(program(inputs, nodes)).sweep(range(5))
    assert ran > 2 * count


def test_arithmetic_on_sizes():
    count = 60
    rng, ran = random.Random(0), 0
    binary = ["Add", "Sub", "Sub", "Mul", "Div", "Mod", "Mod<fmod = 1>", "Min", "Max"]
    for _ in range(count):
        names, nodes = ["p", "q"], SIZES
        for step in range(5):
            a, b, c = (rng.choice([*names, *names, "#[2]", "#[-3]", "#[100]"]) for _ in range(3))
            test = rng.choice(["Equal", "Less", "GreaterOrEqual"])
            nodes += rng.choice(
                [f"v{step} = {rng.choice(binary)}({a}, {b});"] * 4
                + [
                    f"v{step} = {rng.choice(['Neg', 'Abs', 'Sign'])}({a});",
                    f"v{step} = Clip({a}, #-1, #2);",
                    f"t{step} = {test}({a}, {b}); v{step} = Where(t{step}, {c}, {a});",
                    f"t{step} = Cast<to = {rng.choice([2, 3, 6, 9])}>({a});"
                    f"v{step} = Cast<to = 7>(t{step});",
                ]
            )
            names.append(f"v{step}")
        comparison = Comparison(program(X2, nodes + "y = Slice(x, v3, v4)"))
        ran += comparison.sweep([0, 1, 2, 3, 7])
    assert ran > 15 * count


def test_chains_of_slices():
    count = 40
    rng = random.Random(0)
    bounds = [*range(-6, 7), 2**63 - 1, -(2**63), 2**31 - 1]
    for _ in range(count):
        nodes, length = "t0 = Identity(x);", rng.randint(1, 6)
        for i in range(length):
            start, end, step = rng.choice(bounds), rng.choice(bounds), rng.choice([1, 1, 2, -1, -3])
            nodes += f"t{i + 1} = Slice(t{i}, #[{start}], #[{end}], #[{i % 2}], #[{step}]);"
        comparison = Comparison(program(X2, nodes + f"y = Identity(t{length})"))
        assert comparison.sweep([0, 1, 2, 5, 6, 9, 20]) == 49
        assert comparison.resolved
