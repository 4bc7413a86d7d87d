"""Faults that show only past some other condition: a loop, a flag, a second size or one element."""

import onnx
import pytest

from stridecut import models
from tests.models.checks.building import DATA, MAX, cut, onnx_model
from tests.models.onnx.check.planting import UNREADABLE, number
from tests.models.onnx.check.small_models import difference

ONE, TWO = "float[1, 1, n] x", "float[1, m, n] x"
POOL = "h = MaxPool<kernel_shape = [32], strides = [32]>(x)"
WATCHED_POOL = UNREADABLE + POOL.replace("(x)", "(hidden)")


def scalar(name, value):
    return f"{name} = Constant<value = int64 {{{value}}}>()"


def branch(then, otherwise="e = Identity(x)", output="y"):
    return f"""{output} = If(c) <then_branch = yes () => (t) {{ {then} }},
                                 else_branch = no () => (e) {{ {otherwise} }}>"""


def loop(body):
    return f"""{scalar("two", 2)} y = Loop(two, "", h) <body =
        round (int64 i, bool c, float[?, ?, ?] v) => (bool d, float[?, ?, ?] u) {{
            d = Identity(c) {body} }}>"""


def head(output, source, axis=2):
    return cut(output, source, [0], ["END"], [axis])


# Each is a model's inputs and nodes, and the size that its open END is frozen to.
FROZEN = {
    "a loop after pooling": (ONE, POOL + loop(head("u", "v")), 4096),
    "a branch in a loop": (ONE, POOL + loop(branch(head("t", "v"), "e = Neg(v)", "u")), 4096),
    "a branch that noise does not take": (
        f"{ONE}, bool c",
        WATCHED_POOL + branch("t = Identity(x)", head("e", "h")),
        4096,
    ),
    "a branch on two flags": (
        f"{ONE}, bool a, bool b",
        "off = Not(b)  c = And(a, off)" + branch(head("t", "x")),
        512,
    ),
    "a branch on a mode": (
        f"{ONE}, int64 mode",
        scalar("k", 3) + "c = Equal(mode, k)" + branch(head("t", "x")),
        512,
    ),
    "a branch on another axis": (
        TWO,
        f"{UNREADABLE} {number('k', 100)} rows = Shape<start = 1, end = 2>(hidden)"
        + f"c = Greater(rows, k) {branch(head('t', 'hidden'))}",
        512,
    ),
    "another axis that starts empty": (
        TWO,
        f"{UNREADABLE} {cut('h', 'hidden', [300], [MAX], [1])} {head('s', 'h')} y = ReduceSum(s)",
        77,
    ),
    "the lesser of two sizes": (
        f"{ONE}, float[m] z",
        f"{UNREADABLE} {number('at', 0)} {number('axis', 2)} m = Shape(z)"
        + f"h = Slice(hidden, at, m, axis) {head('y', 'h')}",
        4096,
    ),
    "pooling after the slice": (
        ONE,
        WATCHED_POOL + head("s", "h") + "y = MaxPool<kernel_shape = [8], strides = [8]>(s)",
        4096,
    ),
    "a count from an input": (
        "float[4] x, int64[1] k",
        "h = Tile(x, k)" + head("y", "h", 0),
        512,
    ),
    "an end from an input": (
        f"{ONE}, int64[1] end",
        f"{number('at', 0)} {number('axis', 2)} most = Constant<value = int64[1] {{END}}>()"
        + "e = Min(most, end)  y = Slice(x, at, e, axis)",
        4096,
    ),
}


def model(inputs, nodes, end):
    return onnx_model(f"g ({inputs}) => (y) {{ {nodes.replace('END', str(end))} }}")


@pytest.mark.parametrize("case", FROZEN)
def test_a_frozen_end_is_found(case):
    inputs, nodes, end = FROZEN[case]
    assert difference(model(inputs, nodes, end), model(inputs, nodes, MAX)).names == ("y",)


@pytest.mark.parametrize(
    ("inputs", "before", "reduction", "end"),
    [
        (ONE, "Tanh", "Mean", 4096),
        ("float[1, n, 4096] x", "Identity", "Mean", 4096),
        ("float[1, 1, 4096] x", "Identity", "Max", 1000),
        ("float[1, 1, 4096] x", "Identity", "Min", 1000),
    ],
)
def test_one_element_too_few_shows_where_no_slope_does(inputs, before, reduction, end):
    nodes = f"h = {before}(x) {head('s', 'h')} y = Reduce{reduction}(s)"
    assert difference(model(inputs, nodes, end - 1), model(inputs, nodes, end)).names == ("y",)


def test_probes_leave_a_loop_as_it_was():
    looping = model(ONE, POOL + loop(head("u", "v")), 77)
    report = models.check(looping, against=looping)
    assert report.ok
    assert "only the first and last rounds" in report.coverage.gaps[0].reason


def test_a_limit_that_stops_coming_closer_is_given_up():
    few = model("int64[n] x", "h = Unique(x)" + head("y", "h", 0), 512)
    [gap] = models.check(few, against=few).coverage.gaps
    assert gap.reason == "no size was found that takes it past one of its limits"


def test_nodes_out_of_order_that_rest_on_a_custom_op_are_left_out():
    nodes = f"{head('s', 'r', 0)}  r = Relu(h)  h = local.Own(x)"
    declared = onnx_model(f"""g (float[n] x) => (float[?] s, float[3] y) {{
        {nodes.replace("END", "9")} {cut("y", "x", [0], [3], [0])} }}""")
    assert [error.names for error in models.check(declared).errors] == [("y",)]


def test_a_wrong_declaration_is_an_error_where_the_model_needs_a_relation_between_sizes():
    """An empty batch runs without it, which must not end the search."""
    proto = onnx.load(DATA / "llama_dynamo.onnx")
    source = proto.graph.input[0].name
    extra = onnx_model(f"""g (int64[batch, seq] {source}) => (int64[batch, seq] capped) {{
        {cut("capped", source, [0], [77], [1])} }}""").graph
    proto.graph.node.extend(extra.node)
    proto.graph.output.extend(extra.output)
    [error] = models.check(proto).errors
    assert (error.names, error.counterexample["seq"]) == (("capped",), 78)
