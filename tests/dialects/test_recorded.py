import json

import pytest

import stridecut as sc
from tests.dialects.support import CASES, OP_NAMES, TARGETS, convert_within_limits, recorded, run

REPORTS = [json.loads(line) for line in (CASES / "reports.jsonl").read_text().splitlines()]

# In these many cases the runtime happened to raise on a fault, or to crash on a refusal.
EITHER_ERROR = {
    "megengine.Subtensor": 21,
    "openvino.StridedSlice": 13,
    "tflite.StridedSlice": 7,
    "mnn.StridedSlice": 1,
}


def test_every_recording_is_here():
    assert sum(len(recorded(name)) for name in OP_NAMES) == 21_541


@pytest.mark.parametrize("name", OP_NAMES)
def test_recorded_results(name):
    other_error = 0
    for case in recorded(name):
        op, expect = sc.op(name, **case["attrs"]), case["expect"]
        assert op.attrs == case["attrs"]
        got = run(op, case["shape"], hazards=[])
        if isinstance(expect, str):
            assert isinstance(got, str), case
            other_error += got != expect
        elif not (got == "undefined" and case.get("or_undefined")):
            assert got == {"shape": expect["shape"], "values": expect["values"]}, case
            if "offset" in expect and expect["values"]:
                view = sc.layout(op, case["shape"], itemsize=4)
                assert view.offset == expect["offset"], case
                for size, ours, theirs in zip(
                    view.shape, view.strides, expect["strides"], strict=True
                ):
                    assert size == 1 or ours == 4 * theirs, case
    assert other_error == EITHER_ERROR.get(name, 0)


@pytest.mark.parametrize("report", REPORTS, ids=lambda report: report["kind"])
def test_reports(report):
    spec = sc.chain(*[sc.op(r["op"], **r["attrs"]) for r in (report, report.get("then")) if r])
    shape, expect = report["shape"], report["expect"]
    assert run(spec, shape) == expect
    if "then" in report:
        assert len(sc.simplify(spec, report.get("symbolic_shape", shape))) == 1
    if target := report.get("target"):
        converted = sc.convert(spec, target, shape)
        assert {op.name for op in converted} <= {target, "flip", "squeeze", "unsqueeze"}
        assert run(converted, shape) == expect
    if symbolic := report.get("symbolic_shape"):
        inferred = sc.infer_shape(spec, symbolic)
        converted = sc.convert(spec, target or "numpy", symbolic)
        for n in range(8):
            sizes = [n if isinstance(size, str) else size for size in symbolic]
            values = {size: n for size in symbolic if isinstance(size, str)}
            if isinstance(result := run(spec, sizes), dict):
                assert [
                    s if isinstance(s, int) else s.evaluate(values) for s in inferred
                ] == result["shape"]
                assert run(sc.bind(converted, **values), sizes) == result


@pytest.mark.parametrize("name", OP_NAMES)
def test_recorded_ops_convert_to_every_target(name):
    for case in recorded(name)[::50]:
        op = sc.op(name, **case["attrs"])
        if isinstance(expect := run(op, case["shape"]), dict) and len(case["shape"]) < 5:
            for target in TARGETS:
                if (chain := convert_within_limits(op, target, case["shape"])) is not None:
                    hazards = []
                    assert run(chain, case["shape"], hazards) == expect
                    assert hazards == []
