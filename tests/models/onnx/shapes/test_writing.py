"""What becomes of the file's own annotations, and whether other tools can read ours."""

import random
from itertools import product

import numpy as np
import onnx
import pytest

from stridecut.models import shapes
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.size_text import arithmetic
from stridecut.symbolic import Symbol, eq, parse_int, substitute, where
from tests.models.onnx.shapes.execution import Comparison, open_session, program, shape_text
from tests.models.onnx.shapes.test_control_flow import branches

END = "#[9223372036854775807]"


def declaring(inputs, nodes, dtype=1, **declared):
    model = program(inputs, nodes)
    for name, shape in declared.items():
        value = onnx.helper.make_tensor_value_info(name, dtype, shape)
        (model.graph.output[0] if name == "y" else model.graph.value_info.add()).CopyFrom(value)
    return model


def written(model, name="y"):
    graph = shapes(model).model.graph
    (kind,) = [v.type.tensor_type for v in (*graph.value_info, *graph.output) if v.name == name]
    return [d.dim_param or d.dim_value for d in kind.shape.dim] if kind.HasField("shape") else None


@pytest.mark.parametrize(
    ("nodes", "declared", "expected"),
    [
        ("y = Concat<axis = 0>(x, x)", ["frames", "width"], ["frames", "width"]),
        ("y = Concat<axis = 0>(x, x)", ["Concaty_dim_0", "unk__7"], ["2*n", 4]),
        ("y = Concat<axis = 0>(x, x)", ["time (s)", "out_dim_1"], ["time (s)", "out_dim_1"]),
        ("y = Concat<axis = 0>(x, x)", ["H/8", "past + new"], ["H/8", "past + new"]),
        ("y = Concat<axis = 0>(x, x)", ["2*s77", "n/2 + unk__3"], ["2*n", 4]),
        ("y = Concat<axis = 0>(x, x)", ["n", 5], ["2*n", 4]),
        ("y = Concat<axis = 0>(x, x)", ["n + n", None], ["n + n", 4]),
        ("y = Concat<axis = 0>(x, x)", ["side", "side"], ["2*n", 4]),
        ("y = Concat<axis = 0>(x, x)", ["frames"], ["2*n", 4]),
        ("y = Compress<axis = 0>(x, m)", ["hits", 4], ["hits", 4]),
        ("y = Compress<axis = 0>(x, m)", [3, 4], ["unk0", 4]),
        ("y = Reshape(x, i)", ["n", 4], ["n", 4]),
        ("y = local.Mystery(x)", ["n", "rest"], ["n", "rest"]),
        ("t = local.Mystery(x); y = Neg(t)", ["n", 4], ["n", 4]),
    ],
)
def test_declared_outputs(nodes, declared, expected):
    model = declaring("float[n, 4] x, bool[n] m, int64[2] i", nodes, y=declared)
    assert written(model) == expected
    once = shapes(model).model
    assert shapes(once).model == once
    onnx.checker.check_model(once)


def test_a_name_for_a_size_from_data_is_used_in_other_sizes():
    model = declaring("float[n] x", "y = NonZero(x); t = Concat<axis = 1>(y, y)", 7, y=[1, "hits"])
    assert written(model, "t") == [1, "2*hits"]
    assert "output y: [1, hits]" in repr(shapes(model))


def test_a_rank_that_varies_stays_only_where_the_checker_demands_one():
    model = declaring("float[n, 1] x", "t = Squeeze(x); y = Neg(t)", t=["n"], y=["n"])
    assert (written(model, "t"), written(model)) == (None, ["n"])
    assert (shapes(model).tensors["y"], shapes(model).trusted) == (None, ("y",))


def test_the_analysis_goes_on_from_a_declaration_and_says_so():
    nodes = "t = local.Mix(x); u = Concat<axis = 0>(t, t); y = Neg(x)"
    model = declaring("float[n] x", nodes, t=["n", "k"])
    report = shapes(model)
    assert (str(report.tensors["u"]), report.trusted) == ("(2*n, k)", ("t", "u"))
    assert "taken on trust: the declared shapes after local.Mix" in repr(report)
    for analysis, basis in ((analyse(model), "missing"), (analyse(model, trust=True), "trusted")):
        assert [analysis.main.tensors[name].basis for name in "uy"] == [basis, "proved"]


def test_a_wrong_declaration_spoils_nothing_that_is_proved():
    model = declaring("float[n] x", "t = local.Mix(x); u = MatMul(t, x); y = Neg(x)", t=[7])
    assert str(shapes(model).tensors["y"]) == "(n,)"
    assert not analyse(model, trust=True).facts.proves(eq(Symbol("n"), 7))


def test_the_report_names_each_loss_and_its_cost():
    nodes = "s = Neg(x); t = local.Mix(s); u = Relu(t); v = Abs(u); w = NonZero(x); y = Neg(w)"
    assert list(shapes(program("float[n] x", nodes)).lines())[2:] == [
        "lost   3 tensors at local.Mix, which has no rule: 't'",
        "lost   2 tensors at NonZero: 'w'",
        "unknown rank for 3 of 6 tensors; 3 of the other 5 dimensions resolved",
    ]


@pytest.mark.parametrize(
    ("test", "failing"),
    [
        ("k = Size(h); c = Equal(k, #1)", "p = Squeeze(r, #[1])"),
        ("c = Identity(flag)", "p = Squeeze(r, #[1])"),
        ("c = Identity(flag)", "p = Concat<axis = 0>(r, x)"),
        ("c = Less(#2, #1); a = Mod(e, e); u = Unsqueeze(r, a)", "p = Gemm(u, u)"),
    ],
)
def test_a_branch_that_would_fail_does_not_stop_the_load(test, failing):
    nodes = "s = Shape<start = 1>(x); e = Div(s, #2); h = Slice(x, #[0], e, #[1]); r = Relu(h);"
    model = program(
        "float[2, 6] x, bool flag", f"{nodes}{test};" + branches("c", failing, "q = Neg(r)")
    )
    feeds = {"x": np.ones((2, 6), np.float32), "flag": np.array(False)}
    before, after = (open_session(m).run(None, feeds)[0] for m in (model, shapes(model).model))
    assert np.array_equal(before, after)


@pytest.mark.parametrize(
    ("node", "size"),
    [
        ("MaxPool<kernel_shape = [1], strides = [4], ceil_mode = 1>(x)", 8),
        (f"Slice(x, #[3], {END}, #[2], #[-1])", 4),
        ("Resize(x, , #[1.0, 1.0, .7])", 21),
    ],
)
def test_the_full_check_passes_where_onnxs_own_inference_is_wrong(node, size):
    model = declaring("float[1, 2, 30] x", f"t = {node}; y = Concat<axis = 2>(t, t)", y=[None] * 3)
    onnx.checker.check_model(shapes(model).model, full_check=True)
    assert written(model) == [1, 2, str(2 * size)]
    assert Comparison(model).sweep()


def test_a_harmless_dead_branch_leaves_numbers_as_numbers():
    nodes = "r = Relu(x); c = Less(#2, #1);" + branches("c", "p = Abs(r)", "q = Neg(r)")
    assert written(program("float[n, 6] x", nodes), "r") == ["n", 6]


def test_sizes_by_cases_are_arithmetic_of_the_same_value():
    rng, (a, b) = random.Random(0), (Symbol("a"), Symbol("b"))

    def size(depth):
        if not depth:
            return rng.choice([a, b, 2, a + b, 3 * a - 1, b // 2, parse_int("max(a, 1)")])
        x, y = size(rng.randrange(depth)), size(0)
        if rng.random() < 0.2:
            return where(y >= 1, x // y, 0)
        return where(rng.choice([x >= y, eq(x, y), eq(x, 1), x >= 1]), size(depth - 1), size(0))

    for expression in [size(rng.randint(1, 3)) for _ in range(150)]:
        text = arithmetic(expression)
        assert not set(text) & set("<>=!")
        for values in [{"a": i, "b": j} for i, j in product(range(4), repeat=2)]:
            assert eval(text, dict(values)) == substitute(expression, values), (expression, text)


def test_onnx_ir_reads_a_size_by_cases_even_at_zero():
    ir = pytest.importorskip("onnx_ir")
    peer = pytest.importorskip("onnx_shape_inference")
    model = ir.from_proto(shapes(program("float[a] x, float[b] w", "y = Add(x, w)")).model)
    for a, b in [(1, 3), (3, 1), (2, 2), (1, 0), (0, 1), (0, 0)]:
        expected = np.broadcast_shapes((a,), (b,))
        assert tuple(model.graph.outputs[0].shape.evaluate({"a": a, "b": b})) == expected
    peer.infer_symbolic_shapes(model)


def test_sizes_that_two_nodes_refuse_together_leave_no_cases():
    nodes = (
        "r = Shape<end = 1>(x); c = Shape<start = 1>(x); h = Div(c, #2);"
        "s = Concat<axis = 0>(h, r, #[2]); p = Reshape(x, s);"
        "t = Concat<axis = 0>(r, #[-1]); y = Reshape(p, t)"
    )
    model = program("float[batch, n] x", nodes)
    assert Comparison(model).sweep()
    assert shape_text(model) == "batch, n"


def test_broadcasting_the_same_sizes_again_adds_nothing():
    nodes = "t = Add(x, w); u = Mul(w, t); v = Sub(w, x); y = Add(u, v)"
    model = program("float[a] x, float[b] w", nodes)
    assert Comparison(model).sweep()
    assert shape_text(model) == shape_text(model, "t")


def test_halving_again_and_again_stays_short():
    step = "s{0} = Shape(t{0}); m{0} = Div(s{0}, #2); t{1} = Slice(t{0}, m{0}, {2});"
    nodes = "".join(step.format(i, i + 1, END) for i in range(7)) + "y = Neg(t7)"
    assert shape_text(program("float[n] t0", nodes)) == "(n + 127) // 128"


def test_a_resize_keeps_an_axis_of_scale_one_unless_all_must_be_proved():
    model = program("float[batch, 2, n] x", "y = Resize(x, , #[1.0, 1.0, 2.0])")
    assert (shape_text(model), shapes(model).limits) == ("batch, 2, unk0", ("batch <= 16777216",))
    assert str(analyse(model, proved_only=True).main.tensors["y"].shape) == "(unk0, 2, unk1)"


@pytest.mark.parametrize("step", ["t = Cast<to = 6>(s)", "t = Mul(s, #1099511627776)"])
def test_a_value_that_could_overflow_is_not_proved(step):
    model = program("float[n] x", f"s = Shape(x); {step}; y = Neg(x)")
    assert analyse(model).main.tensors["t"].values != (None,)
    assert analyse(model, proved_only=True).main.tensors["t"].values in (None, (None,))
