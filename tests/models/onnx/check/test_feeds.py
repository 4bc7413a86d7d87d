import numpy as np
import onnx
import pytest

from stridecut import SliceError, models
from stridecut.models.onnx.check.feeds import Feeder, Style
from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.options import RunOptions
from tests.models.checks.building import DATA, MAX, cut, onnx_model, session
from tests.models.onnx.check.planting import number
from tests.models.onnx.check.small_models import WRONG, declaring, difference

NO_OPTIONS = RunOptions((), {}, (), None, None, None, None, 1, None)
NEGATE = declaring("?", "y = Neg(x)")


def made_up(inputs, body, name="k"):
    """Return all the values that an input gets at n=500."""
    feeder = Feeder(analyse(onnx_model(f"g ({inputs}) => (y) {{ {body} }}")), NO_OPTIONS)
    feeds = [feeder.made_up({"n": 500}, Style(signed=True), p, {}) for p in range(3)]
    return set(np.concatenate([each[name].ravel() for each in feeds]).tolist())


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("int64", "f = Cast<to = 1>(k)  y = Sub(one, f)"),
        ("int32", "r = Flatten(k)  y = Cast<to = 9>(r)"),
        ("int64", "f = Cast<to = 1>(k)  y = Mul(x, f)"),
        ("float", "d = Sub(one, k)  y = Mul(d, penalty)"),
    ],
)
def test_a_mask_gets_zeros_and_ones(kind, body):
    constants = number("one", 1, "float") + number("penalty", -10000, "float")
    assert made_up(f"float[n] x, {kind}[n] k", constants + body) == {0, 1}


def test_other_floats_are_not_taken_for_masks():
    assert len(made_up("float[n] k", number("one", 1, "float") + "y = Sub(one, k)")) > 1000


def test_an_index_stays_inside_every_table():
    body = "r = Flatten(k)  a = Gather(big, r)  y = Gather<axis = 1>(small, k)"
    assert made_up("float[900, 2] big, float[2, 7] small, int64[n] k", body) == set(range(7))


def test_a_length_fits_its_axis():
    body = number("zero", 0, "int64") + number("one", 1, "int64")
    body += "size = Size(x)  places = Range(zero, size, one)  y = Less(places, k)"
    lengths = made_up("float[n] x, int64[4] k", body)
    assert min(lengths) < max(lengths) == 500


def test_values_turn_positive_where_the_original_gives_nan():
    report = models.check(declaring("?", "y = Sqrt(x)"), against=declaring("?", "y = Log(x)"))
    assert [error.kind for error in report.errors] == ["differs"]
    blank = declaring("?", "a = Abs(x)  b = Neg(a)  y = Sqrt(b)")
    assert "gave only NaN" in models.check(NEGATE, against=blank).warnings[0].message


def test_a_range_keeps_values_where_two_models_agree():
    same, rectified = declaring("?", "y = Identity(x)"), declaring("?", "y = Relu(x)")
    assert not models.check(same, against=rectified).ok
    for ranges in ({"x": (0, 9)}, "x=0:9", ["x = [0.5, 1e3]"], "x=2..3", "x=7"):
        assert models.check(same, against=rectified, ranges=ranges).ok


def test_own_inputs_show_what_made_up_ones_do_not_and_can_be_replayed(cli, tmp_path):
    onnx.save(
        declaring("?", number("k", 99, "float") + "y = Min(x, k)"), bad := tmp_path / "a.onnx"
    )
    onnx.save(declaring("?", "y = Identity(x)"), good := tmp_path / "b.onnx")
    np.savez(given := tmp_path / "real data.npz", x=np.array([1, 255]))
    check, saved = ("check", bad, "--against", good), tmp_path / "failing.npz"
    assert cli(*check, "--save-inputs", saved).status == 0
    assert not saved.exists()
    first = cli(*check, "--inputs", given, "--save-inputs", saved)
    assert (first.status, "element [1] is 99.0" in first.out) == (1, True)
    assert session(bad).run(None, dict(np.load(saved)))[0].tolist() == [1, 99]
    assert cli(*check, "--inputs", saved).out.splitlines()[0] == first.out.splitlines()[0]
    assert "also an input" in cli(*check, "--inputs", given, "--save-inputs", given).err


def test_own_inputs_serve_a_model_for_which_none_can_be_made_up():
    def model(op):
        made = declaring("?", f"y = {op}(x)")
        made.graph.input[0].type.tensor_type.ClearField("shape")
        return made

    with pytest.raises(SliceError, match="give --inputs"):
        models.check(model("Abs"), against=model("Relu"))
    assert "element [0]" in difference(model("Abs"), model("Relu"), inputs={"x": [-1]}).message


def test_a_size_on_request():
    body = number("k", 123_456.0, "float") + "n = Size(x)  f = Cast<to = 1>(n)  d = Sub(f, k)"
    odd = declaring("?", body + "s = Sign(d)  a = Abs(s)  m = Mul(x, a)  y = Neg(m)")
    assert difference(odd, NEGATE, sizes="n=123456").counterexample == {"n": 123_456}
    report = models.check(NEGATE, "n < 9", against=NEGATE, sizes=[{"n": 9}])
    assert "n=9 was not run" in report.warnings[0].message


def test_tolerances():
    half = declaring("?", "h = Cast<to = 10>(x)  f = Cast<to = 1>(h)  y = Neg(f)")
    assert models.check(half, against=NEGATE).ok
    assert not models.check(half, against=NEGATE, rtol=1e-6, atol=0).ok
    constants = number("s", 0.01, "float") + number("z", 0, "int8")
    coarse = declaring(
        "?", constants + "q = QuantizeLinear(x, s, z) f = DequantizeLinear(q, s, z) y = Neg(f)"
    )
    assert "may need --atol" in difference(coarse, NEGATE).message
    assert models.check(coarse, against=NEGATE, atol=0.01).ok
    narrowed = onnx_model("g (float16[n] x) => (float16[?] y) { y = Neg(x) }")
    assert models.check(narrowed, against=NEGATE).ok


def test_the_first_tensor_that_differs_is_named():
    def model(end):
        return declaring("?", "a = Neg(x)" + cut("w", "a", [1], [end], [0]) + "y = ReduceSum(w)")

    message = difference(model(77), model(MAX)).message
    assert message.endswith("is 'w', from Slice x[1:77] 'w', where the original has Slice x[1:]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"y": [[1.0]]}}, "unknown input 'y'"),
        ({"inputs": {"x": [1.0]}}, r"takes \(1, T\)"),
        ({"inputs": {"x": [["a"]]}}, "not float32"),
        ({"inputs": WRONG / "last3.onnx"}, "not an .npz file"),
        ({"inputs": "absent.npz"}, "not exist"),
        ({"ranges": "X=0:1"}, "did you mean 'x'"),
        ({"ranges": "x=1:0"}, "a least and a greatest"),
        ({"ranges": "x"}, "cannot read the range"),
        ({"sizes": "t=3"}, "did you mean 'T'"),
        ({"sizes": "512"}, "cannot read the sizes"),
        ({"sizes": "T=1,024"}, "cannot read the sizes"),
        ({"max_memory": "2"}, "500MB or 2GB"),
        ({"atol": float("nan")}, "from 0 up"),
        ({"save_inputs": "model.onnx"}, "end in .npz"),
        ({"against": None, "rtol": 0.1}, "add --against"),
    ],
)
def test_bad_options_get_a_message(options, message):
    model = WRONG / "window_mean.onnx"
    with pytest.raises(SliceError, match=message):
        models.check(model, **{"against": model} | options)


def test_only_onnx_models_take_inputs():
    with pytest.raises(SliceError, match="only ONNX"):
        models.check(DATA / "keras_crop.tflite", sizes="x_0=1")
