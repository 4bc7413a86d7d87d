import pytest

from tests.live.jobs import jobs
from tests.live.runner import load, mismatches, traced


@pytest.mark.parametrize(
    ("target", "count"),
    [
        ("numpy", 200),
        ("onnx", 200),
        ("onnx:9", 100),
        ("onnx:10", 50),
        ("onnx:11", 50),
        ("onnx:coreml", 30),
        ("torch", 200),
        ("stablehlo", 100),
    ],
)
def test_generated_code_gives_numpy_s_result(target, count):
    assert mismatches(target, jobs(target, count)) == []


def test_a_wrong_result_is_reported():
    job = {
        "code": "def apply(x): return x[1:]",
        "shape": [2],
        "expect": {"shape": [1], "values": [0]},
    }
    assert [wrong["got"] for wrong in mismatches("numpy", [job])] == [{"shape": [1], "values": [1]}]


@pytest.mark.parametrize(
    ("target", "op"), [("mlir", "tensor.extract_slice"), ("tosa", "tosa.slice")]
)
def test_emitted_mlir_has_the_result_s_type(target, op):
    """The values need MLIR's tools: see `python -m tests.live`."""
    work = jobs(target, 40)
    lines, _, outputs = traced([load(job) for job in work])
    assert [y.shape for y in outputs] == [job["expect"]["shape"] for job in work]
    assert any(op in line for line in lines)
