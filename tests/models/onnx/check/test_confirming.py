import json

import numpy as np
import onnx
import pytest

from stridecut import models
from stridecut.models.onnx.shapes.dim_text import read_claim
from stridecut.symbolic import substitute
from tests.models.checks.building import DATA, MAX, cut, onnx_model, ramp, session
from tests.models.onnx.check.small_models import WRONG, declaring

BAD = sorted(WRONG.glob("*.bad.onnx"))
SOUND = sorted(DATA.glob("*.onnx")) + [WRONG / path.name.replace(".bad", "") for path in BAD]


@pytest.mark.parametrize("path", BAD, ids=lambda path: path.stem)
def test_each_wrong_model_is_caught_and_the_suggestion_works(path):
    [error] = models.check(path).errors
    assert error.kind == "declared"
    if error.counterexample:
        assert models.check(path, error.assume).findings == ()
    else:
        assert error.assume is None


@pytest.mark.parametrize("path", SOUND, ids=lambda path: path.stem)
def test_sound_models_pass(path):
    report = models.check(path)
    assert report.errors == report.warnings == []


def test_the_command_prints_the_truth_a_counterexample_and_a_way_out(cli):
    status, out, _ = cli("check", WRONG / "window_mean.bad.onnx")
    assert status == 1
    assert "declared 4, is min(T, 4); T=2 gives 2; accept with --assume 'T>=4'" in out
    assert cli("check", WRONG / "window_mean.bad.onnx", "--assume", "T>=4").status == 0
    report = json.loads(cli("check", WRONG / "drop2.bad.onnx", "--json").out)
    assert not report["ok"]
    assert report["errors"][0]["counterexample"] == {"N": 1}


@pytest.mark.parametrize(
    ("declared", "bounds", "assume"),
    [
        ('"floor(n/2)"', (0, MAX, 2), "n % 2==0"),
        ('"n/2"', (1, MAX, 2), "n % 2==0"),
        ("n", (0, 100, 1), "n<=100"),
        ("4", (2, 6, 1), "n>=6"),
    ],
)
def test_a_counterexample_is_real_and_its_assumption_removes_it(declared, bounds, assume):
    start, end, step = bounds
    model = declaring(declared, cut("y", "x", [start], [end], [0], [step]))
    [error] = models.check(model).errors
    n = error.counterexample["n"]
    top, bottom = read_claim(declared.strip('"'))
    assert len(range(n)[start:end:step]) * bottom != substitute(top, {"n": n})
    assert error.assume == assume
    assert models.check(model, assume).findings == ()


@pytest.mark.parametrize(
    "declared",
    ['"ceiling(n/2)"', '"floor(n/2 - 1/2) + 1"', '"n - Mod(n, 2)*0 - n//2"', "unk__7", "-1"],
)
def test_right_claims_and_free_labels_pass(declared):
    assert models.check(declaring(declared, cut("y", "x", [0], [MAX], [0], [2]))).findings == ()


def test_a_size_that_the_model_refuses_is_no_counterexample():
    body = cut("t", "x", [-4], [MAX], [0]) + "c = Constant<value = float[4] {1, 2, 3, 4}>()"
    assert models.check(declaring(4, body + "y = Concat<axis = 0>(t) z = MatMul(t, c)")).ok


def test_a_limit_that_only_a_run_reveals_turns_the_error_into_a_warning():
    # The index is data to the analysis, but it is always 3, so shorter inputs fail.
    body = """
        h = Constant<value = float {1.4}>()  s = Sign(h)  m = Tanh(s)  c = Ceil(m)
        k = Constant<value = float {3}>()  f = Mul(c, k)  i = Cast<to = 7>(f)  z = Gather(x, i)
    """
    report = models.check(declaring(4, cut("y", "x", [-4], [MAX], [0]) + body))
    assert report.ok
    assert "no run confirmed" in report.warnings[0].message


def test_a_size_that_depends_on_data_is_settled_by_a_run():
    text = "g (float[n] x) => (int64[1, {}] y) {{ y = NonZero(x) }}"
    assert (
        "is declared 7; n=2 gives 2" in models.check(onnx_model(text.format(7))).errors[0].message
    )


def test_a_wrong_rank():
    [error] = models.check(declaring("n, 1", "y = Neg(x)")).errors
    assert error.message == "declared rank 2, is 1"


def test_the_arithmetic_in_an_inputs_label_is_respected():
    inputs = 'float[a] x, float[b] w, float["a + b"] mask'
    assert models.check(declaring('"a + b"', "y = Concat<axis = 0>(x, w)", inputs)).findings == ()


def test_custom_ops_are_left_out_of_the_run():
    report = models.check(declaring(4, cut("y", "x", [0], [4], [0]) + "z = vendor.Magic(y)"))
    assert report.errors[0].counterexample == {"n": 2}
    assert "custom ops" in report.notes[0].message


def test_a_branch_is_checked_at_sizes_that_reach_it():
    text = f"""g (float[n] x) => (float[?] y) {{
        n = Shape(x)  k = Constant<value = int64[1] {{LIMIT}}>()  long = Greater(n, k)
        y = If(long) <
            then_branch = a () => (float[8] t) {{ {cut("t", "x", [0], [8], [0])} }},
            else_branch = b () => (float[?] e) {{ e = Neg(x) }}>
    }}"""
    [error] = models.check(onnx_model(text.replace("LIMIT", "5"))).errors
    assert error.counterexample == {"n": 6}
    assert models.check(onnx_model(text.replace("LIMIT", "7"))).findings == ()


@pytest.mark.parametrize(
    ("bounds", "kind"),
    [
        (([0], [3], [0], [0]), "invalid"),
        (([0], [3], [1], [1]), "invalid"),
        (([0, 0], [3, 3], [0, -1], [1, 1]), "invalid"),
        (([-1], [MAX], [0], [-1]), "undefined"),
    ],
)
def test_faulty_slices_are_errors(bounds, kind):
    [error] = models.check(declaring("?", cut("y", "x", *bounds))).errors
    assert error.kind == kind
    assert error.counterexample["n"] > 0


def test_a_hazard_is_a_warning_with_a_real_example():
    model = declaring("?", cut("y", "x", [-5], [-9], [0], [-1]))
    report = models.check(model)
    [warning] = report.findings
    x = ramp(warning.counterexample["n"])
    assert (report.ok, warning.kind) == (True, "hazard")
    assert session(model).run(None, {"x": x})[0].shape != x[-5:-9:-1].shape
    assert models.check(model, warning.assume).findings == ()


@pytest.mark.parametrize(
    ("name", "limits"),
    [("focus_ts", ["height % 2==0", "width % 2==0"]), ("deberta_ts", ["seq<=64"])],
)
def test_hidden_limits_are_notes(name, limits):
    assert [note.assume for note in models.check(DATA / f"{name}.onnx").notes] == limits
    assert models.check(DATA / f"{name}.onnx", limits).notes == []


def test_a_counterexample_names_the_empty_axis_that_lets_the_model_run():
    nodes = cut("y", "table", [0], [MAX], [0]).replace("y_e,", "n,", 1)
    nodes = f"n = Shape<start = 1>(x) {nodes} b = Shape<end = 1>(x) k = Shape(y)"
    nodes += "s = Concat<axis = 0>(b, k) z = Reshape<allowzero = 1>(x, s)"
    report = models.check(declaring("n", nodes, "float[batch, n] x, float[9] table"))
    assert "batch=0, n=10 gives 9" in report.warnings[0].message
    assert report.notes[0].assume == "n<=9"


def test_external_weights_are_found_from_any_folder(tmp_path, monkeypatch):
    model = declaring(4, cut("t", "x", [0], [4], [0]) + "y = Mul(t, w)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, np.float32), "w"))
    (folder := tmp_path / "a modèl").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    monkeypatch.chdir(tmp_path)
    report = models.check("a modèl/m.onnx")
    assert (len(report.errors), report.notes) == (1, [])
    (folder / "w").unlink()
    assert "absent weights" in models.check("a modèl/m.onnx").warnings[0].message


@pytest.mark.parametrize(("start", "end"), [(0, 1), (-1, MAX)])
def test_a_declaration_that_is_wrong_only_on_an_empty_input_is_a_warning(start, end):
    [finding] = models.check(declaring(1, cut("y", "x", [start], [end], [0]))).findings
    assert (finding.severity, finding.assume) == ("warning", "n>=1")


def test_no_hint_is_met_only_by_empty_inputs():
    [error] = models.check(declaring("n", cut("y", "x", [1], [MAX], [0]))).errors
    assert error.assume is None


def test_a_hint_asks_for_no_more_than_it_must():
    body = (
        cut("a", "x", [0], [2], [0]) + cut("b", "w", [0], [13], [0]) + "y = Concat<axis = 0>(a, b)"
    )
    model = declaring(15, body, "float[m] x, float[n] w")
    [error] = models.check(model).errors
    assert sorted(error.assume.split(" and ")) == ["m>=2", "n>=13"]
    assert models.check(model, error.assume).findings == ()


@pytest.mark.parametrize(
    ("bounds", "node", "message"),
    [
        ("int64 s, int64 e", "Slice(x, s, e)", "starts has rank 0"),
        ("int64[1] s, int64[1, 1] e", "Slice(x, s, e)", "ends has rank 2"),
        ("int64[1] s, int32[1] e", "Slice(x, s, e)", "all int64, or all int32"),
        ("float[1] s, float[1] e", "Slice(x, s, e)", "all int64, or all int32"),
        ("int64[1] s, int64[1] e", "Slice(x, s)", "its inputs are"),
        ("int64[1] s, int64[1] e", "Slice<starts = [0], ends = [1]>(x)", "its inputs are"),
    ],
)
def test_a_slice_that_onnxruntime_refuses_is_invalid(bounds, node, message):
    model = declaring("?", f"y = {node}", f"float[n] x, {bounds}")
    with pytest.raises(Exception, match="ONNXRuntimeError"):  # noqa: PT012
        loaded = session(model)
        feeds = {v.name: np.zeros(v.shape, np.int64) for v in loaded.get_inputs()[1:]}
        loaded.run(None, feeds | {"x": ramp(3)})
    [error] = models.check(model).errors
    assert (error.kind, message in error.message) == ("invalid", True)


def test_an_opset_that_is_newer_than_the_runtime_is_still_run():
    model = declaring(4, cut("y", "x", [0], [4], [0]))
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    assert models.check(model).errors[0].counterexample == {"n": 2}


def test_target_lists_the_replacement_ops(cli):
    model = onnx_model(
        f"g (float[n, m] x) => (y) {{ {cut('y', 'x', [-1], [-MAX - 1], [1], [-2])} }}"
    )
    [error] = models.check(model, target="torch").errors
    assert [op.partition("(")[0] for op in error.replacement] == ["flip", "torch.slice"]
    assert models.check(model, target="tf").ok
    assert "subsample" in models.check(model, target="onnx:9").errors[0].message
    status, _, err = cli("check", WRONG / "last3.onnx", "--target", "tflit")
    assert (status, "did you mean 'tflite'" in err) == (2, True)
