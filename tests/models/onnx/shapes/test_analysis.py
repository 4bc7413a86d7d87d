"""Real architectures, and the cases that mislead other tools."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from stridecut import UNKNOWN, InvalidSliceError, SliceError, UndefinedSliceError
from stridecut.models import shapes
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.rules.call import RULES
from tests.models.onnx.shapes.execution import (
    DATA,
    REFUSALS,
    Comparison,
    open_session,
    program,
    recorded_feeds,
    shape_text,
)

END = "#[9223372036854775807]"


def dims(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def needs(model):
    return [str(need.condition) for need in analyse(model).requirements]


@pytest.mark.parametrize("path", sorted(DATA.glob("*.onnx")), ids=lambda path: path.stem)
def test_real_models(path):
    comparison = Comparison(onnx.load(path))
    assert all(map(comparison.check, recorded_feeds(path.with_suffix(".inputs.json"))))
    assert comparison.sweep([0, 1, 4])
    counts = shapes(path).counts
    assert (counts.resolved, counts.unknown_rank) == (counts.dimensions, 0)
    onnx.checker.check_model(comparison.annotated)


@pytest.mark.parametrize("path", sorted(DATA.glob("wrong/*.bad.onnx")), ids=lambda path: path.stem)
def test_wrong_annotations_are_replaced(path):
    assert Comparison(onnx.load(path)).sweep(range(7))


def test_annotating_changes_no_result_and_is_stable():
    path = DATA / "gpt2_ts.onnx"
    annotated = shapes(path).model
    for feeds in recorded_feeds(path.with_suffix(".inputs.json")):
        before, after = (open_session(model).run(None, feeds) for model in (path, annotated))
        assert all(map(np.array_equal, before, after, strict=False))
    assert shapes(annotated).model == annotated


def test_the_callers_model_is_left_alone():
    model = onnx.load(DATA / "wrong/last3.bad.onnx")
    before = model.SerializeToString()
    assert shapes(model).model != model
    assert model.SerializeToString() == before


def test_assumptions_shorten_sizes():
    model = program("float[n] x", f"y = Slice(x, #[-4], {END})")
    assert (shape_text(model), shape_text(model, assume=["n >= 4"])) == ("min(n, 4)", "4")


def test_limits_that_slices_hide():
    nodes = "s = Shape(x); t = Slice(table, #[0], s); y = Add(x, t)"
    assert needs(program("float[n] x, float[512] table", nodes)) == ["n <= 512"]
    assert needs(DATA / "focus_ts.onnx")[:2] == ["height % 2 == 0", "width % 2 == 0"]
    assert "past + seq <= 64" in needs(DATA / "gpt2_ts.onnx")


def test_a_later_node_tells_an_earlier_size():
    model = program("float[n] x", f"y = Slice(x, #[-4], {END}); t = Reshape(y, #[2, 2])")
    assert shape_text(model) == "4"


def test_a_node_whose_output_is_unused_still_has_to_run():
    model = program("float[n] x", "t = Reshape(x, #[2, 2]); y = Neg(x)")
    assert shapes(model).requirements == ("n == 4",)
    with pytest.raises(REFUSALS, match="Reshape"):
        open_session(model).run(None, {"x": np.ones(3, np.float32)})


def test_a_size_from_data_propagates_until_it_is_told():
    nodes = "t = NonZero(x); u = Concat<axis = 1>(t, t); y = Slice(u, #[0], #[5], #[1])"
    assert shape_text(program("float[n] x", nodes)) == "1, min(2*unk0, 5)"
    nodes = "y = Compress(x, m); t = MatMul(y, x)"
    assert shape_text(program("float[n] x, bool[n] m", nodes)) == "n"


@pytest.mark.parametrize("other", ["float[k, 3] w", "float[k, m] w"])
def test_an_operand_of_a_concat_that_may_be_empty_is_not_told_by_the_others(other):
    nodes = "t = NonZero(x); f = Cast<to = 1>(t); y = Concat<axis = 0>(f, w)"
    assert Comparison(program(f"float[n] x, {other}", nodes)).sweep(range(4))


def test_sizes_from_different_data_differ():
    model = program("float[n] x, float[n] w", "t = NonZero(x); y = NonZero(w)")
    assert shape_text(model, "t") != shape_text(model, "y")


def test_onnx_is_not_believed_where_it_reads_a_name_as_zero(monkeypatch):
    monkeypatch.delitem(RULES, ("", "Attention"))
    nodes = "y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)"
    assert shape_text(program("float[b, n, w] x", nodes, 23)) in ("b, n, unk0", "b, n, w")


def test_an_unknown_op_hides_only_its_own_outputs():
    model = program("float[n] x", "t = local.Mystery(x); u = Relu(t); y = Slice(x, #[0], #[2])")
    result = shapes(model)
    assert (result.tensors["t"], result.tensors["u"]) == (None, None)
    assert str(result.tensors["y"]) == "(min(n, 2),)"


@pytest.mark.parametrize(("version", "expected"), [(3, "min(n, 2)"), (4, "unk0")])
def test_an_initializer_that_is_an_input_can_be_overridden(version, expected):
    model = program("float[n] x, int64[1] end", "y = Slice(x, #[0], end)")
    model.graph.initializer.append(numpy_helper.from_array(np.array([2]), "end"))
    model.ir_version = version
    assert shape_text(model) == expected


@pytest.mark.parametrize(("to", "size"), [(3, 200), (5, 40_000), (10, 2_049), (1, 2**24 + 1)])
def test_narrowing_casts(to, size):
    nodes = f"s = Shape<end = 1>(x); t = Cast<to = {to}>(s); e = Cast<to = 7>(t);"
    comparison = Comparison(program("float[n, 0] x", nodes + "y = Slice(x, #[0], e)"))
    assert comparison.check(comparison.feeds({"n": size}))


def test_floats_are_followed_where_they_are_proved_exact():
    nodes = "s = Shape(x); f = Cast<to = 1>(s); d = Div(f, #3.0); u = Ceil(d); e = Cast<to = 7>(u);"
    model = program("float[n] x", nodes + "y = Slice(x, #[0], e)")
    assert shape_text(model) == "unk0"
    assert shape_text(model, assume="n <= 1000000") == "(n + 2) // 3"
    tenth = program("float[n] x", nodes.replace("Div(f, #3.0)", "Mul(f, #.1)") + "y = Tile(x, e)")
    assert "unk" in shape_text(tenth, assume="n <= 1000000")


def test_limits_of_number_types_are_reported():
    resized = program("float[1, 3, h, w] x", "y = Resize(x, , #[1.0, 1.0, 2.0, 2.0])")
    assert shapes(resized).limits == ("h <= 8388608", "w <= 8388608")
    assert shape_text(resized) == "1, 3, 2*h, 2*w"
    narrowed = program("float[n] x", "s = Shape(x); y = Cast<to = 6>(s)")
    assert shapes(narrowed).limits == ("n <= 2147483647",)


@pytest.mark.parametrize(
    ("nodes", "size"),
    [
        ("y = Resize(x, , #[1.0, .9990234375])", 17_409),
        ("s = Size(x); f = Cast<to = 1>(s); y = Range(#0.0, f, #1.0)", 2**24 + 1),
    ],
)
def test_a_limit_that_a_real_run_can_pass_is_not_presumed(nodes, size):
    model = program("float[1, n] x", nodes)
    comparison = Comparison(model)
    assert comparison.check({"x": np.zeros((1, size), np.float32)})
    assert "unk" not in shape_text(model, assume=shapes(model).hints)


def test_arithmetic_that_overflows_is_not_followed():
    nodes = f"s = Shape(x); e = Add(s, {END}); y = Slice(x, #[0], e)"
    assert Comparison(program("float[n] x", nodes)).sweep() == 5


def test_pytorchs_flip_keeps_the_size():
    nodes = "y = Slice(x, #[-1], #[-9223372036854775807], #[0], #[-1])"
    assert shape_text(program("float[n] x", nodes)) == "n"


@pytest.mark.parametrize(
    ("labels", "inputs", "outputs"),
    [
        ([None, None], ["x_0", "x_1"], ["2*x_0", "x_1"]),
        (["?", "?"], ["x_0", "x_1"], ["2*x_0", "x_1"]),
        ([-1, "x_0"], ["x_0_2", "x_0"], ["2*x_0_2", "x_0"]),
        (["n", "batch size"], ["n", "batch size"], ["2*n", "batch size"]),
        (["n", "2*n"], ["n", "2*n"], ["(2*n)", "2*n"]),
        (["axis_size", "min"], ["axis_size", "min"], ["2*axis_size_2", "min"]),
    ],
)
def test_input_labels(labels, inputs, outputs):
    model = program("float[a, b] x", "y = Concat<axis = 0>(x, x)")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, labels))
    graph = shapes(model).model.graph
    assert (dims(graph.input[0]), dims(graph.output[0])) == (inputs, outputs)


def test_an_assumption_may_name_a_size_that_was_fixed():
    model = program("float[n, 640] x", "y = Slice(x, #[0], #[4])")
    model.metadata_props.add(key="stridecut.size.height", value="640")
    assert shape_text(model, assume="height == 640, n >= height") == "4, 640"
    with pytest.raises(SliceError, match="fixes height at 640"):
        analyse(model, "height == 320")


def test_fresh_symbols_avoid_the_inputs_names():
    assert shape_text(program("float[unk0] x", "y = NonZero(x)")) == "1, unk0_2"


def test_slice_records():
    nodes = (
        f"a = Slice(x, #[0], #[1], #[0], #[0]); b = Slice(x, #[2], {END}, #[0], #[-1]);"
        f"c = Slice(w, #[2], {END}, #[0], #[-1]); d = Slice(x, i, #[1]); y = Slice(x, i, #[1])"
    )
    zero, unsafe, undefined, *opaque = analyse(
        program("float[n] x, float[3] w, int64[1] i", nodes)
    ).slices
    assert isinstance(zero.error, InvalidSliceError)
    assert [(str(r.condition), r.error) for r in unsafe.requirements] == [
        ("n <= 0", UndefinedSliceError)
    ]
    assert (unsafe.error, str(unsafe.shape_out)) == (None, "(min(n, 3),)")
    assert isinstance(undefined.error, UndefinedSliceError)
    assert [site.op.starts for site in opaque] == [(UNKNOWN,)] * 2
    assert opaque[0].shape_out != opaque[1].shape_out


def random_program(rng):
    """Matrices that are cut, joined, broadcast and reshaped by one another's sizes."""
    names, nodes = ["x", "w"], []
    for step in range(rng.randint(2, 7)):
        a, b, axis, t = rng.choice(names), rng.choice(names), rng.randrange(2), f"t{step}"
        size = f"{t}s = Shape<start = {axis}, end = {axis + 1}>({b});"
        start, end = rng.randint(-3, 3), rng.choice([-1, 2, 99])
        nodes.append(
            rng.choice(
                [
                    f"{t} = Slice({a}, #[{start}], #[{end}], #[{axis}], #[{rng.choice([1, 2])}])",
                    f"{size} {t} = Slice({a}, #[0], {t}s, #[{rng.randrange(2)}])",
                    f"{size} {t}n = Neg({t}s); {t} = Slice({a}, {t}n, {END}, #[{axis}])",
                    f"{t} = Add({a}, {b})",
                    f"{t} = MatMul({a}, {b})",
                    f"{t} = Concat<axis = {axis}>({a}, {b})",
                    f"{t} = Transpose({a})",
                    f"{t} = Pad({a}, #[{start}, 0, 1, 1])",
                    f"{t}s = Shape({b}); {t} = {rng.choice(['Reshape', 'Expand'])}({a}, {t}s)",
                    f"{size} {t}c = Concat<axis = 0>(#[-1], {t}s);"
                    f"{t} = Reshape<allowzero = {rng.randrange(2)}>({a}, {t}c)",
                ]
            )
        )
        names.append(t)
    return program("float[a, b] x, float[b, c] w", ";".join([*nodes, f"y = Identity({t})"]))


def test_a_divisor_that_turns_out_to_be_zero_stops_nothing():
    assert "y" in shapes(random_program(random.Random(2346))).tensors


def test_random_programs():
    count = 40
    rng = random.Random(0)
    assert sum(Comparison(random_program(rng)).sweep(range(4)) for _ in range(count)) > 10 * count
