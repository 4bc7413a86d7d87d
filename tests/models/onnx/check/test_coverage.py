import json

import onnx
import pytest

from stridecut import models
from tests.models.checks.building import DATA, MAX, cut, onnx_model
from tests.models.onnx.check.planting import UNREADABLE, number
from tests.models.onnx.check.small_models import WRONG, declaring


def counts(coverage):
    return coverage.proved, coverage.run, coverage.neither


def test_each_slice_is_proved_run_or_neither():
    body = cut("a", "x", [0], [2], [1]) + cut("b", "a", [0], [50], [0]) + "y = Slice(b, k, k)"
    model = declaring("?, ?", body, "float[n, 4] x, int64[1] k")
    report = models.check(model, against=model)
    assert counts(report.coverage) == counts(report.original_coverage) == (1, 1, 1)
    assert "not covered: 'y': its bounds depend on the values of the inputs" in str(report)
    assert report.ok
    assert counts(models.check(model).coverage) == (2, 0, 1)
    assert not models.check(model, strict=True).ok


def test_an_assumption_that_rules_out_a_limit_turns_a_run_into_a_proof():
    model = WRONG / "window_mean.onnx"
    assert counts(models.check(model, against=model).coverage) == (0, 1, 0)
    assert counts(models.check(model, "T > 4", against=model).coverage) == (1, 0, 0)


def test_a_size_that_does_not_fit_is_not_covered(cli, tmp_path):
    onnx.save(declaring("?", cut("y", "x", [0], [10**9], [0])), path := tmp_path / "m.onnx")
    status, out, _ = cli("check", path, "--against", path, "--json")
    [gap] = json.loads(out)["coverage"]["gaps"]
    assert (status, gap["names"], gap["assume"]) == (0, ["y"], "n<=1000000000")
    assert "n=1000000001" in gap["reason"]
    assert "--max-memory" in gap["reason"]
    status, out, _ = cli("check", path, "--against", path, "--strict")
    assert (status, out.endswith("that fails --strict\n")) == (1, True)
    assert cli("check", path, "--against", path, "--strict", "-a", "n<=1000").status == 0


def test_a_branch_that_no_run_took_is_a_gap():
    model = declaring("?", f"""{number("k", 1000, "float[1]")} top = ReduceMax(x)
        big = Greater(top, k)
        y = If(big) <then_branch = a () => (t) {{ t = Neg(x) }},
                     else_branch = b () => (e) {{ e = Abs(x) }}>""")  # fmt: skip
    [gap] = models.check(model, against=model).coverage.gaps
    assert gap.reason == "its then branch was never taken"
    assert models.check(model, against=model, ranges={"x": (0, 1100)}, strict=True).ok


def test_a_slice_behind_an_unknown_shape_is_run_without_an_original():
    body, inputs = UNREADABLE + cut("y", "hidden", [0], [300], [1]), "float[2, n] x"
    assert counts(models.check(declaring("?, ?", body, inputs)).coverage) == (0, 1, 0)
    assert models.check(declaring("2, n", body, inputs)).errors[0].counterexample["n"] > 300


def test_a_slice_that_onnxruntime_refuses_behind_an_unknown_rank():
    body = "s = Squeeze(x)" + cut("y", "s", [0], [1], [3])
    report = models.check(onnx_model(f"g (float[n, m] x) => (y) {{ {body} }}"))
    assert [error.kind for error in report.errors] == ["invalid"]


@pytest.mark.parametrize(("declared", "errors"), [(4, []), (8, ["declared"])])
def test_a_slice_behind_a_custom_op_is_held_against_the_declarations(declared, errors):
    body = "h = local.Warp(x)" + cut("y", "h", [0], [MAX], [0], [2])
    report = models.check(
        onnx_model(f"g (float[8] x) => (float[{declared}] y) <float[8] h> {{ {body} }}")
    )
    assert [error.kind for error in report.errors] == errors
    assert report.notes[-1].names == ("y",)
    assert counts(report.coverage) == (0, 0, 1)


def test_strict_fails_on_a_warning():
    model = declaring("?", cut("y", "x", [-5], [-9], [0], [-1]))
    assert [models.check(model, strict=strict).ok for strict in (False, True)] == [True, False]


def test_formats_that_are_not_run_say_what_was_proved():
    report = models.check(DATA / "keras_attn_frozen.pb")
    assert sum(counts(report.coverage)) == report.slices
    assert report.coverage.neither == sum(len(gap.names) for gap in report.coverage.gaps) > 0
