from functools import partial
from itertools import islice

import pytest

from stridecut import models
from stridecut.models.onnx.check.limits import slice_distances
from tests.models.checks.building import DATA, MAX, MIN, cut, onnx_model
from tests.models.onnx.check.planting import (
    UNREADABLE,
    number,
    optimised,
    placed,
    planted,
    real_fault,
    small_fault,
)
from tests.models.onnx.check.small_models import declaring, difference

POOLED = UNREADABLE + "h = AveragePool<kernel_shape = [7], strides = [7]>(hidden)"


def signal(body):
    return declaring("?, ?, ?", body, "float[1, 1, n] x")


@pytest.mark.parametrize(
    ("make", "count"),
    [(small_fault, 30), (partial(real_fault, names=["focus_ts", "llama_dynamo"]), 4)],
    ids=["small graphs", "exported models"],
)
def test_a_sample_of_planted_faults_is_caught(make, count):
    for fault in islice(planted(make, "sample"), count):
        kinds = [error.kind for error in models.check(fault.bad, against=fault.good).errors]
        assert "differs" in kinds, fault.description


@pytest.mark.parametrize("name", ["focus_ts", "deberta_ts", "llama_dynamo"])
def test_an_optimised_model_passes_with_every_slice_covered(name):
    path = DATA / f"{name}.onnx"
    report = models.check(optimised(path), against=path, strict=True)
    assert report.ok, report
    assert report.coverage.proved + report.coverage.run == report.slices


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_a_slice_is_empty_exactly_on_one_side_of_its_length(step):
    for start in range(-6, 7):
        for end in (*range(-6, 7), MAX, MIN):
            length = slice_distances(7, start, end, step)["length"]
            assert (length > 0) == bool(range(7)[start:end:step]), (start, end)


def test_the_limits_of_the_new_model_are_tried_too():
    frozen, whole = (declaring("?", cut("y", "x", [1], [end], [0])) for end in (3000, MAX))
    assert difference(frozen, whole).counterexample == {"n": 3001}


def test_a_limit_is_carried_back_through_pooling():
    pool = "h = MaxPool<kernel_shape = [5], strides = [5]>(x)"
    short, right = (signal(pool + cut("y", "h", [-n], [MAX], [2])) for n in (6999, 7000))
    assert difference(short, right).counterexample == {"n": 35_000}


def test_a_limit_behind_an_unknown_shape_is_hunted_down():
    short, right = (signal(POOLED + cut("y", "h", [0], [n], [2])) for n in (19_999, 20_000))
    assert difference(short, right).counterexample["n"] >= 140_000
    report = models.check(right, against=right, strict=True)
    assert (report.ok, report.coverage.run) == (True, 1)


@pytest.mark.parametrize("before", ["h = Identity(x)", POOLED], ids=["known", "observed"])
def test_a_branch_for_one_size_is_reached(before):
    def model(op):
        return signal(f"""{before} {number("k", 437)} n = Shape<start = 2>(h)  hit = Equal(n, k)
            y = If(hit) <then_branch = a () => (t) {{ t = {op}(h) }},
                         else_branch = b () => (e) {{ e = Relu(h) }}>""")

    assert difference(model("Neg"), model("Abs")).counterexample["n"] // 437 in (1, 7)


@pytest.mark.parametrize("where", ["a branch", "a function"])
def test_probes_reach_into_branches_and_functions(where):
    def model(start):
        nodes, function = placed(where, (start, MAX, 1), (0, MAX, 1), 100)
        inside = f"inner = Neg(h) {cut('t', 'inner', [start], [MAX], [2])}"
        nodes = nodes.replace(cut("t", "h", [start], [MAX], [2]), inside)
        graph = f"g (float[1, 1, n] x) => (y) {{ {POOLED} {nodes} y = ReduceMax(s) }}"
        return onnx_model(graph + function)

    assert difference(model(2049), model(2048)).counterexample["n"] // 7 == 2049
    assert models.check(model(2048), against=model(2048), strict=True).ok


def test_a_size_that_only_the_new_model_refuses_is_tried():
    table = number("k", 50_000) + "zeros = ConstantOfShape(k)  n = Shape(x)"
    table += cut("t", "zeros", [0], [0], [0]).replace("t_e,", "n,") + "y = Add(x, t)"
    error = difference(declaring("?", table), declaring("?", "y = Identity(x)"))
    assert error.counterexample == {"n": 50_001}
    assert "this model fails" in error.message
    assert "only this model has a limit here, at Slice 't'" in error.message


def test_axes_that_must_be_equal_but_are_not_said_to_be():
    def model(end):
        body = UNREADABLE + "h = Add(hidden, w)" + cut("y", "h", [0], [end], [1])
        return declaring("?, ?", body, "float[?, ?] x, float[?, ?] w")

    assert difference(model(300), model(MAX)).counterexample["x_1"] > 300


def test_a_slice_in_a_loop_is_tried_past_its_bounds():
    def model(end):
        return declaring("?", f"""two = Constant<value = int64 {{2}}>()
            y = Loop(two, "", x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] u) {{
                d = Identity(c)  {cut("u", "v", [1], [end], [0])} }}>""")  # fmt: skip

    assert difference(model(60_000), model(MAX)).counterexample["n"] > 60_000
    assert models.check(model(MAX), against=model(MAX)).coverage.neither == 1


@pytest.mark.parametrize("reduction", ["Sum", "Mean", "Max", "Min"])
def test_summing_in_another_order_is_no_difference(reduction):
    reduce = f"y = Reduce{reduction}(h)"
    flipped = declaring("?", cut("h", "x", [-1], [MIN], [0], [-1]) + reduce)
    report = models.check(flipped, against=declaring("?", "h = Identity(x)" + reduce))
    assert report.ok, report


@pytest.mark.parametrize("kind", ["float", "int64"])
@pytest.mark.parametrize("reduction", ["Sum", "Max", "Min"])
@pytest.mark.parametrize(
    "window", [(0, 4096, 0, 4095), (-4096, MAX, -4095, MAX)], ids=["head", "tail"]
)
def test_one_element_in_thousands_shows_through_a_reduction(kind, reduction, window):
    def model(start, end):
        body = cut("h", "x", [start], [end], [0]) + f"y = Reduce{reduction}(h)"
        return onnx_model(f"g ({kind}[n] x) => ({kind}[1] y) {{ {body} }}")

    assert difference(model(*window[2:]), model(*window[:2])).counterexample == {"n": 4096}
