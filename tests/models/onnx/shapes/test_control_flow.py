"""Subgraphs and local functions."""

import random

import onnx
import pytest

from stridecut.errors import LimitError
from stridecut.models import shapes
from stridecut.models.onnx.shapes.analysis import analyse
from tests.models.onnx.shapes.execution import Comparison, open_session, program, shape_text

FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]> '


def branches(test, then, otherwise):
    return (
        f"y = If({test}) <then_branch = yes () => (float[] p) {{ {then} }},"
        f"else_branch = no () => (float[] q) {{ {otherwise} }}>"
    ).replace("float[] ", "")


def loop(arguments, body, results="y"):
    return (
        f"{results} = Loop({arguments}) <body = round (int64 i, bool go, v) => "
        f"(on, w{', row' * (results != 'y')}) {{ on = Identity(go); {body} }}>"
    )


def checked(inputs, nodes, functions="", sizes=range(5)):
    """Return the shape of `y`, having compared the model and its annotated form with execution."""
    model = program(inputs, nodes, functions=functions)
    comparison = Comparison(model)
    assert comparison.sweep(sizes)
    open_session(comparison.annotated)
    return shape_text(model)


def test_a_branch_on_a_size_gives_a_size_by_cases():
    nodes = "n = Size(x); long = Greater(n, #3);"
    nodes += branches("long", "p = Slice(x, #[0], #[3])", "q = Identity(x)")
    assert checked("float[n] x", nodes) == "min(n, 3)"


def test_a_branch_on_data_keeps_only_what_both_sides_share():
    nodes = branches("c", "p = Slice(x, #[1], #[9])", "q = Identity(x)")
    assert checked("bool c, float[n, m] x", nodes) == "unk0, m"
    assert checked("bool c, float[n] x", branches("c", "p = Flatten(x)", "q = Neg(x)")) is None


def test_what_a_branch_needs_does_not_hold_outside():
    nodes = branches("c", "p = Reshape(x, #[4])", "q = Identity(x)").replace("y =", "t =")
    model = program("bool c, float[n] x", nodes + "; y = Slice(x, #[0], #[4])")
    assert Comparison(model).sweep(range(7))
    assert shape_text(model) == "min(n, 4)"
    need = analyse(model).requirements[-1]
    assert (str(need.condition), need.body.guard) == ("n == 4", None)
    assert shapes(model).requirements == ()


def test_a_vendors_graph_keeps_its_declarations():
    nodes = "y = local.Search(x) <decoder = d (float[b, 12] v) => (float[b, 50] w) { w = Neg(v) }>"
    model = program("float[n] x", nodes)
    assert shapes(model).model.graph.node == model.graph.node


def test_a_branch_that_never_runs_teaches_nothing():
    nodes = "c = Less(#1, #2);" + branches("c", "p = Identity(x)", "q = Reshape(x, #[4])")
    assert checked("float[n] x", nodes) == "n"
    assert [body.guard for body in analyse(program("float[n] x", nodes)).bodies] == [
        True,
        True,
        False,
    ]


def test_subgraphs_are_annotated():
    nodes = branches("c", "t = Slice(x, #[-2], #[2147483647]); p = Neg(t)", "q = Identity(x)")
    annotated = shapes(program("bool c, float[n] x", nodes)).model
    then = next(a.g for a in annotated.graph.node[-1].attribute if a.name == "then_branch")
    for value in (*then.value_info, *then.output):
        assert [dim.dim_param for dim in value.type.tensor_type.shape.dim] == ["min(n, 2)"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("w = Neg(v)", "n, m"),
        ("w = Concat<axis = 0>(v, x)", "unk1, m"),
        ("w = Slice(v, #[1], #[9], #[1])", "n, unk1"),
        ("w = Transpose(v)", "unk2, unk3"),
        ("w = Unsqueeze(v, #[0])", None),
    ],
)
def test_carried_shapes_hold_after_any_number_of_rounds(body, expected):
    nodes = "k = Size(z);" + loop("k, , x", body)
    assert checked("float[n, m] x, float[k] z", nodes) == expected


def test_a_change_that_takes_several_rounds_is_seen():
    body = "w = Slice(v, #[0], #[9], #[0], #[2])"
    assert checked("float[n] z, float[3, 1] x", "k = Size(z);" + loop("k, , x", body)) == "unk1, 1"


def test_carried_values_are_not_taken_from_the_first_round():
    body = "w = Add(v, #[1]); row = ConstantOfShape(v)"
    assert checked("float[n] x", loop("#1, , #[2]", body, "t, y")) == "1, unk1"


def test_scanned_outputs_have_a_rank_only_if_the_loop_runs():
    body = "w = Neg(v); row = Abs(v)"
    assert checked("float[n] x", loop("#3, , x", body, "t, y")) == "3, n"
    assert checked("float[n] x", "k = Size(x);" + loop("k, , x", body, "t, y")) is None


def test_scan():
    nodes = (
        "t, y = Scan(s, x) <num_scan_inputs = 1, scan_output_axes = [1], body = step (a, b) => "
        "(c, d) { c = Add(a, b); d = Slice(b, #[1], #[2147483647]) }>"
    )
    sizes = range(2, 6)  # onnxruntime crashes on empty rows
    assert checked("float[m] s, float[3, m] x", nodes, sizes=sizes) == "max(m - 1, 0), 3"


def test_each_call_of_a_function_has_its_own_shapes():
    functions = FUNCTION + (
        "tail <from> (v, step) => (w) { s = Constant<value_ints: ints = @from>()\n"
        "e = Constant<value_ints = [2147483647]>()\n a = Constant<value_ints = [0]>()\n"
        "w = Slice(v, s, e, a, step) }"
    )
    nodes = "t = local.tail<from = [1]>(x, #[2]); y = local.tail<from = [-3]>(t)"
    assert checked("float[n, 2] x", nodes, functions) == "min(n // 2, 3), 2"
    model = program("float[n, 2] x", nodes, functions=functions)
    assert [site.op.starts for site in analyse(model).slices] == [(1,), (-3,)]
    (written,) = [v for v in shapes(model).model.functions[0].value_info if v.name == "w"]
    assert written.type == onnx.helper.make_tensor_type_proto(1, [None, 2])


def test_a_function_that_calls_itself_is_refused():
    functions = FUNCTION + "f (v) => (w) { w = local.f(v) }"
    with pytest.raises(LimitError, match="calls itself"):
        analyse(program("float[n] x", "y = local.f(x)", functions=functions))


@pytest.mark.parametrize(("op", "expected"), [("Neg", "n"), ("local.Mystery", None)])
def test_calls_that_look_alike_are_analysed_once(op, expected):
    functions = FUNCTION + f"f0 (v) => (w) {{ w = {op}(v) }}"
    for i in range(1, 40):
        functions += (
            f"{FUNCTION} f{i} (v) => (w) {{ t = local.f{i - 1}(v)\n w = local.f{i - 1}(t) }}"
        )
    assert shape_text(program("float[n] x", "y = local.f39(x)", functions=functions)) == expected


@pytest.mark.parametrize("seed", range(4))
def test_nodes_may_stand_in_any_order_as_onnxruntimes_quantiser_leaves_them(seed):
    choice = branches("c", "u = Neg(t); p = Abs(u)", "q = Neg(t)").replace("y =", "v =")
    nodes = f"s = Concat<axis = 0>(x, x); t = Slice(s, #[0], #[3]); {choice}; y = Relu(v)"
    model = program("bool c, float[n] x", nodes)
    (held,) = [node for node in model.graph.node if node.op_type == "If"]
    rng = random.Random(seed)
    for graph in (held.attribute[0].g, model.graph):
        graph.node.sort(key=lambda _: rng.random())
    assert shape_text(model) == "min(2*n, 3)"


def test_a_name_of_a_branchs_own_does_not_change_the_order():
    choice = branches("c", "u = Neg(x); p = Abs(u)", "q = Neg(x)").replace("y =", "v =")
    assert shape_text(program("bool c, float[n] x", f"{choice}; u = Neg(v); y = Abs(u)")) == "n"


def test_nodes_that_read_each_other_have_no_shape():
    assert shape_text(program("float[n] x", "t = Add(x, y); y = Neg(t)")) is None
