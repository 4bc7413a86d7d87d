import subprocess
import sys

import pytest

from stridecut import SliceError, models
from tests.models.checks.building import DATA, graphdef_model, tflite_model

FILES = sorted([*DATA.glob("*.tflite"), *DATA.glob("*.pb")])


def listing(path):
    return [(g.python, str(g.shape_in), str(g.shape_out)) for g in models.explain(path).groups]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_sound_models_have_no_findings(path):
    report = models.check(path)
    assert (report.slices >= 5, report.findings) == (True, ())


def test_both_formats_read_the_same_network_alike():
    lite, frozen = listing(DATA / "keras_crop.tflite"), listing(DATA / "keras_crop_frozen.pb")
    assert lite[0] == frozen[0]
    assert lite[0][::2] == ("x[:, 1:-2, 3:-1]", "(x_0, max(x_1 - 3, 0), max(x_2 - 4, 0), 3)")
    assert [row[0] for row in lite[:4]] == [row[0] for row in frozen[:4]]


def test_neither_format_loads_a_framework():
    code = (
        "import sys; from stridecut import models; [models.check(p) for p in sys.argv[1:]];"
        "sys.exit(bool({'tensorflow', 'onnx', 'onnxruntime'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code, *FILES], check=True)


def test_new_axes_alone_are_reported_for_tflite():
    [error] = models.check(DATA / "keras_attn_frozen.pb", target="tflite").errors
    assert error.names == ("functional_2/multi_head_attention/strided_slice_3",)
    assert error.replacement == ("unsqueeze(axes=[0, 1])",)


def pick(tmp_path, size):
    return tflite_model(tmp_path / "m.tflite", [size, 2], [2], [3], [4], [1], ShrinkAxisMask=1)


def test_a_pick_past_a_static_axis_is_an_error(tmp_path):
    assert [error.kind for error in models.check(pick(tmp_path, 3)).errors] == ["undefined"]
    assert models.check(pick(tmp_path, 4)).findings == ()


def test_the_default_of_a_dynamic_size_is_not_its_size(tmp_path):
    [finding] = models.check(pick(tmp_path, -1)).findings
    assert (finding.severity, finding.assume) == ("warning", "x_0>=4")
    assert models.check(pick(tmp_path, -1), finding.assume).findings == ()


def test_an_assumption_about_no_input_is_refused(tmp_path):
    with pytest.raises(SliceError, match="dynamic sizes are: x_0"):
        models.check(pick(tmp_path, -1), "n >= 4")


def test_a_fault_at_every_large_size_of_an_input_is_an_error(tmp_path):
    [error] = models.check(tflite_model(tmp_path / "m.tflite", [-1], [-1], [1], [0], [1])).errors
    assert (error.kind, error.counterexample) == ("undefined", {"x_0": 2})


def test_a_wrong_held_shape_is_an_error(tmp_path):
    [error] = models.check(tflite_model(tmp_path / "m.tflite", [5], [4], [2], [9], [1])).errors
    assert error.message == "axis 0 is declared 4, is 3"


def constant(name, values, length=1):
    tensor = f"dtype: 3 shape {{ dim {{ size: {length} }} }} int_val: {values}"
    return f"""node {{ name: "{name}" op: "Const"
        attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}"""


def placeholder(*sizes):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return f"""node {{ name: "x" op: "Placeholder"
        attr {{ key: "shape" value {{ shape {{ {dims} }} }} }} }}"""


BOX = 'node { name: "y" op: "Slice" input: ["x", "begin", "size", "^begin"] }'


def test_graphdef_nodes_in_any_order_and_repeated_values(tmp_path):
    text = BOX + constant("begin", [1], 2) + constant("size", [2], 2) + placeholder(-1, 4)
    path = graphdef_model(tmp_path / "m.pb", text)
    assert listing(path) == [("x[1:3, 1:3]", "(x_0, 4)", "(2, 2)")]
    [note] = models.check(path).findings
    assert (note.severity, note.assume) == ("note", "x_0>=3")


def test_graphdef_keeps_the_constant_bounds_beside_a_computed_one(tmp_path):
    stack = 'node { name: "size" op: "Pack" input: ["two", "k"] } node { name: "k" op: "Size" }'
    text = placeholder(5, 4) + constant("begin", [0], 2) + constant("two", [2]) + stack + BOX
    assert listing(graphdef_model(tmp_path / "m.pb", text))[0][2] == "(2, None)"


def test_graphdef_output_shapes_are_used(tmp_path):
    source = """node { name: "x" op: "Split" attr { key: "_output_shapes" value { list {
        shape { dim { size: 9 } } shape { dim { size: 2 } } } } } }"""
    bounds = source + constant("begin", [1]) + constant("size", [2])
    assert models.check(graphdef_model(tmp_path / "a.pb", bounds + BOX)).ok
    second = graphdef_model(tmp_path / "b.pb", bounds + BOX.replace('"x"', '"x:1"'))
    assert [error.kind for error in models.check(second).errors] == ["invalid"]


def test_graphdef_functions_are_read(tmp_path):
    box = BOX.replace('"begin", "size"', '"begin:output:0", "size:output:0"')
    function = f"""library {{ function {{ signature {{ name: "f" input_arg {{ name: "x" }} }}
        {constant("begin", [1])} {constant("size", [2])} {box} }} }}"""
    [group] = models.explain(graphdef_model(tmp_path / "m.pb", placeholder(3) + function)).groups
    assert (group.python, group.names) == ("x[1:3]", ("f/y",))


@pytest.mark.parametrize(
    ("text", "message"),
    [(BOX, "which is missing"), ('node { name: "a" op: "Identity" input: "a" }', "cycle")],
)
def test_a_broken_graphdef_is_refused(tmp_path, text, message):
    with pytest.raises(SliceError, match=message):
        models.check(graphdef_model(tmp_path / "m.pb", text))
