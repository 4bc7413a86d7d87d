import onnx
import pytest

from stridecut import SliceError, models
from tests.models.checks.building import DATA, MAX, cut, onnx_model
from tests.models.onnx.check.small_models import WRONG, declaring

DROPOUT = "p = Constant<value=float {0.5}>() t = Constant<value=bool {1}>() y = Dropout(x, p, t)"


def test_against_finds_what_folding_erased():
    folded = onnx.load(WRONG / "window_mean.bad.onnx")
    del folded.graph.value_info[:]
    assert models.check(folded).ok
    [error] = models.check(folded, against=WRONG / "window_mean.onnx").errors
    assert (error.kind, error.counterexample) == ("differs", {"T": 1})
    assert models.check(folded, "T >= 4", against=WRONG / "window_mean.onnx").ok


@pytest.mark.parametrize("name", ["n", "length"])
def test_against_takes_assumptions_in_the_symbols_of_either_model(name):
    original = declaring("?", cut("y", "x", [0], [7], [0]))
    renamed = declaring("?", "y = Identity(x)", "float[length] x")
    assert models.check(renamed, f"{name} <= 7", against=original).ok
    assert not models.check(renamed, f"{name} <= 8", against=original).ok
    with pytest.raises(SliceError, match="lenght"):
        models.check(renamed, "lenght <= 7", against=original)


def test_against_takes_an_assumption_on_a_size_that_one_model_has_fixed():
    fixed = declaring(5, "y = Neg(x)", "float[5] x")
    assert models.check(fixed, "n >= 4", against=declaring("?", "y = Neg(x)")).ok


def test_against_goes_to_the_size_where_a_slice_starts_to_clamp():
    original = declaring("?", cut("y", "x", [0], [700], [0]))
    [error] = models.check(declaring("?", "y = Identity(x)"), against=original).errors
    assert error.counterexample == {"n": 701}


def test_against_reports_a_model_that_fails_where_the_original_runs():
    changed = declaring(
        "?", "s = Constant<value = int64[2] {2, -1}>() t = Reshape(x, s) y = Neg(x)"
    )
    [error] = models.check(changed, against=declaring("?", "y = Neg(x)")).errors
    assert "this model fails" in error.message


@pytest.mark.parametrize(
    ("original", "message"),
    [
        (declaring("?", "y = Neg(w)", "float[n] w"), "no input named 'x'"),
        (declaring("?", DROPOUT, "float[50] x"), "is random"),
        (DATA / "keras_crop.tflite", "is a TFLite file"),
    ],
    ids=["names", "random", "format"],
)
def test_against_refuses_what_it_cannot_compare(original, message):
    with pytest.raises(SliceError, match=message):
        models.check(declaring("?", "y = Neg(x)"), against=original)


def test_against_compares_models_that_add_noise():
    noisy = "a = RandomNormalLike<scale = 2.0>(x)  b = RandomUniformLike(x)  y = Sum(x, a, b)"
    assert models.check(declaring("?", noisy), against=declaring("?", noisy)).ok
    assert not models.check(declaring("?", "y = Identity(x)"), against=declaring("?", noisy)).ok


def test_a_model_that_does_not_load_as_written_is_an_error():
    def model(kind):
        return onnx_model(
            f"g (float[n] x) => (float[n] y) <{kind}[n] h> {{ h = Abs(x) y = Neg(h) }}"
        )

    [error] = models.check(model("float16"), against=model("float")).errors
    assert (error.kind, "Type Error" in error.message) == ("load", True)


def test_an_invalid_slice_is_still_reported_as_such():
    bad, good = (declaring("?", cut("y", "x", [1], [MAX], [axis])) for axis in (1, 0))
    assert "invalid" in [error.kind for error in models.check(bad, against=good).errors]


def test_a_dropped_output_is_a_warning():
    both = onnx_model("g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }")
    [warning] = models.check(declaring("?", "y = Neg(x)"), against=both).warnings
    assert warning.names == ("z",)


def test_failing_on_an_empty_cache_is_an_error_but_on_an_empty_batch_is_not():
    def model(extra):
        body = f"zero = Constant<value = int64 {{0}}>() {extra} y = Concat<axis = 1>(cache, x)"
        return declaring("?, ?", body, "float[batch, past] cache, float[batch, n] x")

    [error] = models.check(model("z = Gather<axis = 1>(cache, zero)"), against=model("")).errors
    assert error.counterexample["past"] == 0
    assert models.check(model("z = Gather(x, zero)"), against=model(""), strict=True).ok


def test_a_slice_that_differs_by_less_than_the_tolerance_is_a_warning():
    def model(end):
        return declaring("?", cut("w", "x", [0], [end], [0]) + "s = Sigmoid(w)  y = ReduceMean(s)")

    report = models.check(model(19_999), against=model(20_000))
    assert "this slice gives (19999,) and the original's (20000,)" in report.warnings[0].message


def test_a_bound_from_an_input_is_tried_up_to_the_size_of_its_axis():
    def model(end):
        body = (
            f"most = Constant<value = int64[1] {{300}}>() f = Min(e, most) y = Slice(x, s, {end})"
        )
        return declaring("?", body, "float[n] x, int64[1] s, int64[1] e")

    assert not models.check(model("e"), against=model("f")).ok
    assert not models.check(model("f"), against=model("e")).ok
