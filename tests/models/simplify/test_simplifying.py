import json
import random
from itertools import product

import numpy as np
import onnx
import pytest

from stridecut import models
from tests.models.checks.building import (
    DATA,
    MAX,
    MIN,
    assert_same_outputs,
    cut,
    onnx_model,
    ops,
    ramp,
)
from tests.models.onnx.shapes.execution import recorded_feeds

GRID = [{"x": ramp(n, m)} for n, m in product(range(11), (0, 1, 2, 5, 8))]


def graph(body, outputs="float[?, ?] y", extra="", **versions):
    return onnx_model(f"g (float[n, m] x) => ({outputs}) {{ {body} }} {extra}", **versions)


def simplified(model, feeds=GRID, assume=()):
    before = model.SerializeToString()
    result = models.simplify(model, assume=assume)
    assert model.SerializeToString() == before
    assert result.slices_after == ops(result.model).count("Slice") <= result.slices_before
    onnx.checker.check_model(result.model)
    assert_same_outputs(model, result.model, feeds)
    return result.model


def work(model):
    return [op for op in ops(model) if op != "Constant"]


def random_slice(rng, output, source):
    """Return a Slice whose bounds are constant, or computed from the size of some tensor."""
    axis, step = rng.choice([0, 1, -1, -2]), rng.choice([1, 1, 1, 2, 3, -1, -1, -2])
    start = rng.choice([0, 0, 1, 2, -1, -3, -6, MAX if step < 0 else MIN])
    end = rng.choice([MAX, MAX, MIN, MIN, -1, -2, -7, 0, 3, 6])
    if end == MAX and step < 0 and rng.random() < 0.8:
        end = MIN
    text = cut(output, source, [start], [end], [axis], [step])
    if rng.random() < 0.35:
        computed = f"""
            {output}_shape = Shape({rng.choice([source, source, "x"])})
            {output}_size = Gather({output}_shape, {output}_a)
            {output}_k = Constant<value = int64[1] {{{rng.choice([0, 0, 1, -1, -2])}}}>()
            {output}_b = Add({output}_size, {output}_k)
            {output} = Slice"""
        constants, inputs = text.split(f"{output} = Slice")
        text = (
            constants + computed + inputs.replace(f"{output}_{rng.choice('see')},", f"{output}_b,")
        )
    return text


@pytest.mark.parametrize("seed", range(80))
def test_generated_graphs_stay_bit_identical(seed):
    rng = random.Random(seed)
    names, body = ["x"], ""
    for i in range(rng.randint(2, 6)):
        body += random_slice(rng, f"t{i}", names[-1] if rng.random() < 0.75 else rng.choice(names))
        names.append(f"t{i}")
    outputs = dict.fromkeys([names[-1], *rng.sample(names[1:], rng.randint(0, 1))])
    model = graph(body, ", ".join(f"float[?, ?] {name}" for name in outputs))
    assert len(work(simplified(model))) <= len(work(model))


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("focus_ts", 7),
        ("gpt2_dynamo", 3),
        ("gpt2_ts", 5),
        ("llama_ts", 9),
        ("deberta_ts", 10),
        ("swin_ts", 81),
    ],
)
def test_real_models(name, left):
    path = DATA / f"{name}.onnx"
    feeds = recorded_feeds(path.with_suffix(".inputs.json"))
    assert ops(simplified(onnx.load(path), feeds)).count("Slice") <= left


def test_a_chain_becomes_one_slice_and_its_constants_go():
    body = cut("a", "x", [1], [MAX], [0]) + cut("b", "a", [0], [MAX], [-1], [2])
    assert ops(simplified(graph(body + cut("y", "b", [0], [-1], [0])))) == ["Slice"]


def test_a_chain_that_depends_on_parity_fuses_only_under_an_assumption():
    model = graph(cut("a", "x", [0], [MAX], [0], [2]) + cut("y", "a", [-1], [MIN], [0], [-1]))
    assert work(simplified(model)) == ["Slice", "Slice"]
    odd = [feeds for feeds in GRID if len(feeds["x"]) % 2]
    assert work(simplified(model, odd, "n % 2 == 1")) == ["Slice"]


def test_a_reversal_is_no_identity_but_two_are():
    flip = [-1], [MIN], [0], [-1]
    assert work(simplified(graph(cut("y", "x", *flip)))) == ["Slice"]
    assert ops(simplified(graph(cut("a", "x", *flip) + cut("y", "a", *flip)))) == ["Identity"]


def test_an_intermediate_that_others_read_stays():
    body = cut("a", "x", [1], [MAX], [0]) + cut("y", "a", [1], [MAX], [1]) + "z = Neg(a)"
    model = graph(body, "float[?, ?] y, float[?, ?] z")
    assert simplified(model) == model


def from_size(offset, starts, ends):
    return f"""
        size = Shape<end = 1>(x)  k = Constant<value = int64[1] {{{offset}}}>()  b = Add(size, k)
        zero = Constant<value = int64[1] {{0}}>()  y = Slice(x, {starts}, {ends})"""


def test_computed_bounds_become_constant_only_where_that_always_holds():
    assert ops(simplified(graph(from_size(-1, "zero", "b")))) == ["Slice"]
    window = graph(from_size(-4, "b", "size"))  # n - 4 wraps below 4, so this is not x[-4:]
    assert "Shape" in ops(simplified(window))
    long = [feeds for feeds in GRID if len(feeds["x"]) >= 4]
    assert work(simplified(window, long, "n >= 4")) == ["Slice"]


def test_bounds_from_data_are_kept_and_fuse_across_axes():
    body = "zero = Constant<value = int64[1] {0}>()  a = Slice(x, zero, k)"
    body += cut("y", "a", [1], [4], [1])
    text = f"g (float[n, m] x, int64[1] k) => (float[?, ?] y) {{ {body} }}"
    feeds = [feeds | {"k": np.array([k])} for feeds in GRID for k in (-2, 0, 3)]
    assert work(simplified(onnx_model(text), feeds)) == ["Concat", "Slice"]


def test_an_initializer_that_callers_may_override_is_no_constant():
    model = onnx_model(f"""g (float[n, m] x, int64[1] s) => (float[?, ?] y)
        <int64[1] s = {{0}}, int64[1] e = {{{MAX}}}> {{ y = Slice(x, s, e) }}""")
    assert simplified(model, [{"x": ramp(4, 2), "s": np.array([2])}]) == model


def test_a_hazard_is_respelled_and_an_undefined_slice_is_left():
    text = "g (float[3, m] x) => (float[?, ?] y) {{ {} }}"
    feeds = [{"x": ramp(3, 2)}]
    hazardous = onnx_model(text.format(cut("y", "x", [-5], [-9], [0], [-1])))
    assert models.check(hazardous).warnings
    assert models.check(simplified(hazardous, feeds)).findings == ()
    undefined = onnx_model(text.format(cut("y", "x", [-1], [MAX], [0], [-1])))
    assert simplified(undefined, feeds) == undefined


def test_subgraphs_are_rewritten_and_keep_what_they_capture():
    inner = cut("p", "a", [1], [MAX], [0]) + cut("t", "p", [1], [MAX], [1])
    whole = cut("e", "a", [0], [MAX], [1])
    body = f"""{cut("a", "x", [0], [MAX], [0])}
        n = Size(x)  k = Constant<value = int64 {{9}}>()  big = Greater(n, k)
        y = If(big) <then_branch = l () => (float[?, ?] t) {{ {inner} }},
                     else_branch = r () => (float[?, ?] e) {{ {whole} }}>"""
    assert ops(simplified(graph(body))).count("Slice") == 1


def test_a_loop_body_is_not_simplified_for_its_first_turn():
    inner = cut("a", "v", [0], [3], [0]) + "u = Concat<axis = 0>(a, v)  d = Identity(c)"
    body = f"""{cut("first", "x", [0], [2], [0])}  turns = Constant<value = int64 {{3}}>()
        y = Loop(turns, "", first) <body = b (int64 i, bool c, float[?, ?] v)
            => (bool d, float[?, ?] u) {{ {inner} }}>"""
    assert ops(simplified(graph(body))).count("Slice") == 2


def test_a_function_is_rewritten_only_in_ways_that_suit_every_call():
    steps = (
        cut("a", "v", [0], [3], [0]) + cut("b", "a", [0], [MAX], [1]) + cut("u", "b", [1], [9], [1])
    )
    function = f'<domain: "local", opset_import: ["": 18]> f (v) => (u) {{ {steps} }}'
    body = cut("short", "x", [0], [2], [0]) + "y = local.f(short)  z = local.f(x)"
    result = simplified(graph(body, "float[?, ?] y, float[?, ?] z", function))
    assert [node.op_type for node in result.functions[0].node].count("Slice") == 1


def test_a_function_with_bounds_from_its_caller_is_left():
    function = """<domain: "local", opset_import: ["": 18]> f <end> (v) => (u) {
        s = Constant<value_ints = [0]>()  e = Constant<value_ints: ints = @end>()
        u = Slice(v, s, e) }"""
    body = f"y = local.f<end = [{MAX}]>(x)  z = local.f<end = [2]>(x)"
    model = graph(body, "float[?, ?] y, float[?, ?] z", function)
    assert simplified(model) == model


@pytest.mark.parametrize("ir", [3, 7])
def test_old_opsets_keep_their_spelling(ir):
    old = "a = Slice<starts=[1], ends=[9]>(x)  y = Slice<starts=[1], ends=[-1], axes=[1]>(a)"
    assert ops(simplified(graph(old, opset=9, ir=ir))) == ["Slice"]
    new = cut("a", "x", [1], [9], [0]) + cut("y", "a", [1], [-1], [1])
    assert work(simplified(graph(new, opset=10, ir=ir))) == ["Slice"]


def test_what_was_dead_before_is_not_touched():
    model = graph("unused = Neg(x)" + cut("y", "x", [0], [MAX], [0]))
    assert ops(simplified(model)) == ["Neg", "Identity"]


def test_the_command_carries_external_data_and_spares_its_input(cli, tmp_path):
    model = graph(
        cut("a", "x", [1], [MAX], [0]) + cut("b", "a", [0], [2], [1]) + "y = MatMul(b, w)"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(ramp(2, 600), "w"))
    source, output = tmp_path / "m.onnx", tmp_path / "other földer" / "m.onnx"
    output.parent.mkdir()
    onnx.save(model, source, save_as_external_data=True, location="weights")
    report = json.loads(cli("simplify", source, "-o", output, "--json").out)
    assert (report["slices_before"], report["slices_after"]) == (2, 1)
    assert_same_outputs(source, output, GRID)
    content = source.read_bytes()
    assert cli("simplify", source, "-o", source).status == 2
    assert source.read_bytes() == content


def test_no_rewrite_rests_on_the_agreement_of_an_empty_operand():
    nodes = "c = Concat<axis = 0>(x, w)\n" + cut("y", "x", [0], [4], [1])
    model = onnx_model(f"g (float[a, n] x, float[k, 4] w) => (y, c) {{ {nodes} }}")
    feeds = [{"x": ramp(0, 7), "w": ramp(2, 4)}]
    assert_same_outputs(model, models.simplify(model).model, feeds)


@pytest.mark.parametrize(
    "through",
    [
        "f = Cast<to = 1>(size)  b = Cast<to = 7>(f)",
        "f = Cast<to = 6>(size)  b = Cast<to = 7>(f)",
        """k = Constant<value = float[2] {1, 2}>()  x = Resize(v, "", k)  b = Add(size, size)""",
    ],
)
def test_no_rewrite_presumes_that_a_size_fits_a_narrow_type(through):
    """float32 rounds a size past 2**24, and int32 wraps one past 2**31."""
    source = "x" if "Resize" in through else "v"
    body = f"""size = Shape<start = 1>(v)  {through}  zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()  y = Slice({source}, zero, b, one)"""
    model = onnx_model(f"g (float[n, m] v) => (float[?, ?] y) {{ {body} }}")
    assert models.simplify(model).slices_after == 1
    assert models.simplify(model, assume="n <= 1000, m <= 1000").slices_after == 0


SQUEEZE_IF_SINGLE = """
    one = Constant<value_ints = [1]>()  two = Constant<value_ints = [2]>()
    zero = Constant<value_ints = [0]>()  size = Shape<start = 1>(x)  middle = Div(size, two)
    half = Slice(x, zero, middle, one)  kept = Shape<start = 1>(half)  single = Equal(kept, one)
    h = If({test}) <then_branch = l () => (t) {{ t = Squeeze(half, one) }},
                    else_branch = r () => (t) <float w = {{2}}> {{ t = Mul(half, w) }}>
    y = If(c) <then_branch = p () => (t) {{ t = Neg(h) }},
               else_branch = q () => (w) {{ w = Abs(h) }}>"""


@pytest.mark.parametrize(("test", "left"), [("single", 1), ("c", 2)])
def test_a_branch_that_cannot_work_does_not_stop_the_loading(test, left):
    body = SQUEEZE_IF_SINGLE.format(test=test)
    model = onnx_model(f"g (float[n, 6] x, bool c) => (y) {{ {body} }}")
    result = models.simplify(model).model
    assert ops(result).count("If") == left
    assert_same_outputs(model, result, [{"x": ramp(2, 6), "c": np.array(c)} for c in (True, False)])
