import json
from itertools import product

import numpy as np
import onnx
import pytest

from stridecut import SliceError, models
from tests.models.checks.building import (
    DATA,
    MAX,
    MIN,
    assert_same_outputs,
    cut,
    onnx_model,
    ops,
    ramp,
    session,
)
from tests.models.simplify.generated import TARGETS, trial

# Written out from each back end's documentation: steps, and the least and greatest rank.
LIMITS = {
    "ncnn": ("unit or flip", 1, 5),
    "tosa": ("unit or flip", 1, 6),
    "onnx:9": ("unit", 1, 99),
    "tensorrt:dla": ("unit", 4, 4),
    "tflite:gpu": ("forward", 3, 4),
    "webnn": ("forward or flip", 1, 5),
    "tflite:nnapi": ("any", 1, 4),
    "tflite": ("any", 1, 6),
    "onnx:coreml": ("any", 1, 5),
}
AWKWARD = [
    ([7], [0], [MAX], [0], [2]),
    ([5, 4], [0, 2], [3, 1], [0, 1], [5, -1]),
    ([5, 6], [-1, 1], [MIN, 99], [0, 1], [-2, 3]),
    ([3, 4, 5], [1, -1], [MAX, MIN], [0, 2], [1, -1]),
    ([2, 3, 8, 9], [1, 1, 0], [MAX, MAX, -1], [0, 2, 3], [1, 2, 3]),
    ([2, 3, 4, 3, 4], [1, 1], [MAX, MAX], [0, 4], [1, 2]),
    ([2, 3, 2, 3, 2, 3, 4], [1, 0, 1, -1], [MAX, 9, MAX, 0], [1, 3, 5, 6], [1, 2, 1, -1]),
]


def model_of(shape, body, opset=18, more=""):
    sizes, anything = ",".join(map(str, shape)), ",".join("?" * len(shape))
    return onnx_model(f"g (float[{sizes}] x {more}) => (float[{anything}] y) {{ {body} }}", opset)


def written_slices(model):
    """Yield each Slice's input shape and rows of bounds, as ONNX's own tools read them."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info)
    }
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Slice":
            lists = [onnx.numpy_helper.to_array(tensors[name]).tolist() for name in node.input[1:]]
            yield shapes[node.input[0]], list(zip(*lists, strict=True))


def assert_within_limits(model, target):
    steps, least, most = LIMITS[target]
    for shape, rows in written_slices(model):
        assert least <= len(shape) <= most
        for start, end, axis, step in rows:
            taken = range(shape[axis])[start:end:step]
            assert taken
            if step > 0:
                assert 0 <= start < end <= shape[axis]
                assert step == 1 or not steps.startswith("unit")
            else:
                assert steps == "any" or (steps.endswith("flip") and len(taken) == shape[axis])
            assert axis or (target, len(shape)) not in (("tensorrt:dla", 4), ("ncnn", 5))


@pytest.mark.parametrize("target", LIMITS)
def test_fixed_sizes_meet_each_target_s_limits(target):
    for shape, *lists in AWKWARD:
        model = model_of(shape, cut("y", "x", *lists))
        result = models.simplify(model, target=target).model
        assert_within_limits(result, target)
        assert_same_outputs(model, result, [{"x": ramp(*shape)}])
        assert not models.check(result, target=target).findings


@pytest.mark.parametrize("target", TARGETS)
def test_generated_models_are_bit_identical_and_pass_the_check(target):
    first = 4 * TARGETS.index(target)
    outcomes = [trial(seed, target) for seed in range(first, first + 4)]
    assert sum(outcome.startswith("refused") for outcome in outcomes) <= 1


@pytest.mark.parametrize(
    ("name", "target"),
    [("swin_ts", "ncnn"), *product(["focus_ts"], ["ncnn", "tensorrt:dla", "tflite:gpu", "tosa"])],
)
def test_real_models_are_specialised(name, target, cli, tmp_path):
    path, output = DATA / f"{name}.onnx", tmp_path / "out.onnx"
    options = ["--target", target, "-a", "batch==1", "-a", "height==36", "-a", "width==44"]
    report = json.loads(cli("simplify", path, "-o", output, *options, "--json").out)
    assert report["fixed_sizes"] == {"batch": 1, "height": 36, "width": 44}
    [x] = onnx.load(output).graph.input
    assert [dim.dim_value for dim in x.type.tensor_type.shape.dim] == [1, 3, 36, 44]
    assert_same_outputs(path, output, [{"x": np.sin(ramp(1, 3, 36, 44))}])
    assert cli("check", output, "--target", target).status == 0
    assert cli("check", output, *options).status == 0


@pytest.mark.parametrize("opset", [10, 11, 13, 14])
@pytest.mark.parametrize("assume", ["", "n % 3 == 0", "n % 3 == 1"])
def test_steps_on_dynamic_sizes_keep_empty_tensors_right(opset, assume):
    model = model_of("anm", cut("y", "x", [1, -1], [MAX, MIN], [1, 2], [3, -2]), opset)
    result = models.simplify(model, assume=assume, target="onnx:9").model
    sizes = product((0, 2), range(8), (0, 1, 4, 5))
    feeds = [{"x": ramp(a, n, m)} for a, n, m in sizes if eval(assume or "True", {"n": n})]
    assert_same_outputs(model, result, feeds)
    assert models.check(result, assume, target="onnx:9").ok


@pytest.mark.parametrize("opset", [13, 14])
def test_merged_axes_may_be_empty(opset):
    model = model_of([*"abcd", 1, 2, 3], cut("y", "x", [1], [MAX], [6]), opset)
    result = models.simplify(model, target="paddle").model
    assert "Reshape" in ops(result)
    feeds = [{"x": ramp(*sizes, 1, 2, 3)} for sizes in product((0, 2), repeat=4)]
    assert_same_outputs(model, result, feeds)


def test_focus_needs_no_more_than_a_fold_and_a_pick_for_each_step():
    assume = "height % 2 == 0, width % 2 == 0, height > 0, width > 0"
    result = models.simplify(DATA / "focus_ts.onnx", assume=assume, target="ncnn")
    assert result.slices_after == 6 + 3
    assert "Pad" not in ops(result.model)


def test_a_batch_is_not_one_of_ncnn_s_axes():
    kept = model_of(["n", 2, 3, 4, 5], cut("y", "x", [1], [3], [4]))
    assert models.simplify(kept, target="ncnn").model == kept
    assert not models.check(model_of([2] * 5, cut("y", "x", [1], [2], [0])), target="ncnn").ok
    assert not models.check(model_of([2] * 6, cut("y", "x", [1], [2], [5])), target="ncnn").ok


@pytest.mark.parametrize(
    ("target", "op"),
    [("ncnn", "Slice"), ("torch", "Slice"), ("tflite:gpu", "Gather"), ("onnx:9", "Gather")],
)
def test_a_whole_reversal_stays_a_slice_where_there_is_a_flip(target, op):
    model = model_of([1, 3, "n", 4], cut("y", "x", [-1], [MIN], [1], [-1]))
    result = models.simplify(model, target=target).model
    assert [kind for kind in ops(result) if kind != "Constant"] == [op]


def test_an_empty_slice_goes_and_so_does_its_place_in_a_concat():
    body = cut("t", "x", [4], [MAX], [1]) + "y = Concat<axis = 1>(t, x, t)"
    model = model_of(["n", 4], body)
    result = models.simplify(model, target="tosa").model
    assert [(node.op_type, node.input) for node in result.graph.node] == [("Concat", ["x"])]
    for first in ("n", 2):
        model = model_of([first, 4], cut("y", "x", [1, 3], [MAX, 2], [0, 1]))
        result = models.simplify(model, target="tosa").model
        assert "Slice" not in ops(result)
        assert_same_outputs(model, result, [{"x": ramp(n, 4)} for n in range(4)])


def test_each_call_of_a_function_is_rewritten_for_its_own_sizes():
    function = """<domain: "local", opset_import: ["": 18]> f <step: ints = [2]> (v) => (u) {
        s = Constant<value_ints = [0]>()  e = Constant<value_ints = [99]>()
        p = Constant<value_ints: ints = @step>()  u = Slice(v, s, e, s, p) }"""
    body = "t = local.f(x)  y = local.f<step = [3]>(t)"
    model = onnx_model(f"g (float[14, 2] x) => (float[?, ?] y) {{ {body} }} {function}")
    result = models.simplify(model, target="ncnn").model
    assert_within_limits(result, "ncnn")
    assert_same_outputs(model, result, [{"x": ramp(14, 2)}])


def test_a_refusal_names_the_slice_and_an_assumption_and_writes_nothing(cli, tmp_path):
    output = tmp_path / "out.onnx"
    command = ["simplify", DATA / "focus_ts.onnx", "-o", output, "--target", "tensorrt:dla"]
    status, out, _ = cli(*command, "--json")
    first = json.loads(out)["errors"][0]
    assert (status, first["names"], output.exists()) == (1, ["/Slice_1"], False)
    assert f"--assume '{first['assume']}'" in cli(*command).out
    assert cli(*command, "--assume", first["assume"]).status == 0


def test_the_mildest_assumption_is_advised():
    model = model_of(["n", "m"], cut("y", "x", [3], [-1], [1], [2]))
    with pytest.raises(models.UnfitSlicesError, match=r"x\[:, 3:-1:2\].*empty.*'m>=5'"):
        models.simplify(model, target="ncnn")


@pytest.mark.parametrize(
    ("body", "target", "reason"),
    [
        ("z = Constant<value_ints = [0]>()  y = Slice(x, z, k)", "onnx:qnn", "constant bounds"),
        (cut("y", "x", [-1], [MAX], [0], [-1]), "ncnn", "the specification gives nothing"),
        ("t = local.Mystery(x)" + cut("y", "t", [0], [9], [0], [2]), "ncnn", "rank"),
        (cut("y", "x", [1], [MAX], [0]), "tensorrt:dla", "limits on rank and size"),
    ],
)
def test_no_assumption_is_advised_where_none_would_do(body, target, reason):
    with pytest.raises(models.UnfitSlicesError, match=reason) as caught:
        models.simplify(model_of([9001], body, more=", int64[1] k"), target=target)
    assert [error.assume for error in caught.value.report.errors] == [None]


def test_a_misspelt_target_is_refused():
    with pytest.raises(SliceError, match="tflite:gpu"):
        models.simplify(DATA / "focus_ts.onnx", target="tflite-gpu")


def test_external_weights_follow_a_specialised_model(tmp_path):
    model = model_of(["n", 4], cut("t", "x", [0], [MAX], [1], [2]) + "y = MatMul(t, w)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(ramp(2, 600), "w"))
    source, output = tmp_path / "m.onnx", tmp_path / "other" / "m.onnx"
    output.parent.mkdir()
    onnx.save(model, source, save_as_external_data=True, location="weights")
    models.simplify(source, output, "n == 3", target="tensorrt:dla")
    assert_same_outputs(source, output, [{"x": ramp(3, 4)}])


def test_nested_and_unused_functions_keep_their_defaults():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    inner = f"""{header} inner <slope: float = 0.5> (v) => (u) {{
        {cut("t", "v", [0], [MAX], [0], [2])}  u = LeakyRelu<alpha: float = @slope>(t) }}"""
    outer = f"{header} outer <slope> (v) => (u) {{ u = local.inner<slope: float = @slope>(v) }}"
    unused = f"{header} unused (v) => (u) {{ {cut('u', 'v', [0], [MAX], [0], [2])} }}"
    main = "g (float[6] x) => (float[?] y) { y = local.outer(x) }"
    model = onnx_model(f"{main} {inner} {outer} {unused}")
    result = models.simplify(model, target="ncnn").model
    assert ops(result).count("Slice") == 1
    got = session(result).run(None, {"x": -ramp(6)})[0]
    assert got.tolist() == [0, -1, -2]
    assert_same_outputs(model, result, [{"x": -ramp(6)}])


def calling(*functions, body="y = local.f(x)"):
    texts = [
        f'<domain: "local", {header}> f (v) => (u) {{ {nodes} }}' for header, nodes in functions
    ]
    return onnx_model(f"g (float[6] x) => (float[?] y) {{ {body} }} {' '.join(texts)}", ir=10)


def test_a_function_may_import_other_opsets_than_the_model():
    nodes = cut("t", "v", [0], [9], [0], [2]) + "u = com.microsoft.Gelu(t)"
    model = calling(('opset_import: ["": 13, "com.microsoft": 1]', nodes))
    result = models.simplify(model, target="ncnn").model
    onnx.checker.check_model(result)
    assert not result.functions
    assert_same_outputs(model, result, [{"x": ramp(6)}])


def test_a_function_whose_ops_would_change_is_not_inlined():
    def model(step):
        nodes = cut("t", "v", [0], [5], [0], [step]) + "u = Softmax<axis = 0>(t)"
        return calling(('opset_import: ["": 11]', nodes))

    assert models.simplify(model(1), target="ncnn").model == model(1)
    with pytest.raises(models.UnfitSlicesError, match=r"x\[:5:2\]"):
        models.simplify(model(2), target="ncnn")


def test_every_overload_of_a_function_is_rewritten():
    model = calling(
        ('opset_import: ["": 18], overload: "a"', cut("u", "v", [0], [9], [0], [2])),
        ('opset_import: ["": 18], overload: "b"', "u = Neg(v)"),
        body="t = local.f:a(x)  y = local.f:b(t)",
    )
    assert_same_outputs(model, models.simplify(model, target="ncnn").model, [{"x": ramp(6)}])


def test_no_op_is_written_that_the_opset_lacks():
    model = model_of([*"abcd", 4], "y = Slice<starts = [1], ends = [9], axes = [4]>(x)", 8)
    with pytest.raises(models.UnfitSlicesError, match="opset 9") as caught:
        models.simplify(model, target="tflite:nnapi")
    result = models.simplify(
        model, assume=caught.value.report.errors[0].assume, target="tflite:nnapi"
    )
    assert_same_outputs(model, result.model, [{"x": ramp(1, 64, 64, 64, 4)}])


def test_tensorrt_s_parser_gets_axes_and_steps_within_int32():
    unnamed = (
        "s = Constant<value_ints = [1]>()  e = Constant<value_ints = [3]>()  y = Slice(x, s, e)"
    )
    for body, row in (
        (unnamed, (1, 3, 0, 1)),
        (cut("y", "x", [1], [4], [0], [2**40]), (1, 2, 0, 1)),
    ):
        result = models.simplify(model_of([4, 4], body), target="tensorrt").model
        assert list(written_slices(result)) == [([4, 4], [row])]


def test_only_the_sizes_in_the_bounds_are_fixed_where_that_will_do():
    body = "e = Shape(z)  s = Constant<value_ints = [1]>()  y = Slice(x, s, e, s)"
    with pytest.raises(models.UnfitSlicesError, match="--assume 'k==2'"):
        models.simplify(model_of("nm", body, more=", float[k] z"), target="onnx:9")


def after_a_resize(step):
    body = "s = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()  t = Resize(x, , s)"
    return model_of([1, 3, "h", "w"], body + cut("y", "t", [1], [MAX], [3], [step]))


def test_a_slice_that_passes_the_check_is_not_refused():
    model = after_a_resize(1)
    assert not models.check(model, target="ncnn").findings
    assert models.simplify(model, target="ncnn").model == model


def test_an_upper_limit_is_advised_before_a_fixed_size():
    model = after_a_resize(2)
    with pytest.raises(models.UnfitSlicesError, match="'h<=4096 and w<=4096'"):
        models.simplify(model, target="ncnn")
    result = models.simplify(model, assume="h<=4096 and w<=4096", target="ncnn").model
    assert_same_outputs(model, result, [{"x": ramp(1, 3, 2, w)} for w in (1, 2, 7)])
