import json

import pytest

from stridecut import models
from tests.models.checks.building import DATA, MAX, MIN, cut, onnx_model, ops


def test_identical_slices_are_grouped():
    found = models.explain(DATA / "llama_dynamo.onnx")
    group = found.groups[0]
    assert (found.slices, len(found.groups)) == (9, 5)
    assert (group.python, len(group.names)) == ("x[:, :, :, :4]", 2)
    assert (str(group.shape_in), str(group.shape_out)) == (
        "(batch, 4, seq, 8)",
        "(batch, 4, seq, 4)",
    )


def test_assumptions_shorten_the_shapes(cli):
    path = DATA / "wrong" / "window_mean.onnx"
    assert "(1, T) -> (1, min(T, 4))" in cli("explain", path).out
    [group] = json.loads(cli("explain", path, "--assume", "T>=4", "--json").out)["groups"]
    assert (group["python"], group["shape_out"], group["count"]) == ("x[:, -4:]", [1, 4], 1)


def test_faulty_slices_are_listed_with_their_faults():
    body = cut("y", "x", [-1], [MAX], [0], [-1]) + cut("z", "x", [0], [1], [0], [0])
    model = onnx_model(f"g (float[5] x) => (y, z) {{ {body} }}")
    groups = models.explain(model).groups
    assert len(groups) == ops(model).count("Slice")
    assert [group.remarks[0].partition(":")[0] for group in groups] == ["undefined", "invalid"]


@pytest.mark.parametrize("size", [4, "n"])
@pytest.mark.parametrize(
    ("bounds", "python"),
    [
        ((-1, MIN + 1, -1), "x[::-1]"),
        ((MAX, MIN, -2), "x[::-2]"),
        ((1, MAX - 1, 1), "x[1:]"),
        ((0, MAX, "k"), "x[::?]"),
        ((-3, MIN, "k"), "x[-3::?]"),
        (("k", MIN + 1, -1), "x[?::-1]"),
    ],
)
def test_bounds_read_as_people_write_them(size, bounds, python):
    start, end, step = ([1 if bound == "k" else bound] for bound in bounds)
    body = cut("y", "x", start, end, [0], step)
    for name, bound in zip(("y_s,", "y_e,", "y_p)"), bounds, strict=True):
        body = body.replace(name, "k" + name[-1]) if bound == "k" else body
    model = onnx_model(f"g (float[{size}] x, int64[1] k) => (y) {{ {body} }}")
    assert models.explain(model).groups[0].python == python
