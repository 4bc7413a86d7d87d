import pytest

from stridecut import models
from tests.models.checks.building import DATA, MAX, cut, onnx_model, tflite_model


def findings(shape, body, target, assume=()):
    inputs = f"float[{','.join(map(str, shape))}] x, int64[1] s, int64[1] e"
    report = models.check(onnx_model(f"g ({inputs}) => (y) {{ {body} }}"), assume, target=target)
    return [finding for finding in report.findings if finding.kind == "target"]


@pytest.mark.parametrize("step", [1, 2])
def test_tensorflow_s_converter_stops_at_rank_six(step):
    body = cut("y", "x", [1], [MAX], [-1], [step])
    assert not findings([2] * 5 + [4], body, "tflite")
    assert "rank 6" in findings([2] * 6 + [4], body, "tflite")[0].message


def test_bounds_from_data_are_judged_with_no_advice_that_cannot_be_followed():
    body = "a = Constant<value_ints = [1]>()  y = Slice(x, s, e, a)"
    for target in ("tf", "tflite", "torch", "stablehlo", "tensorrt"):
        assert not findings([1, 6, 8], body, target)
    for target, severity in (("tflite:gpu", "error"), ("onnx:9", "error"), ("tosa", "warning")):
        [found] = findings([1, 6, 8], body, target)
        assert (found.severity, found.assume) == (severity, None)
        assert "give " not in found.message


def test_only_an_empty_result_is_blamed_on_the_slice():
    assert not findings(["n", "m"], cut("y", "x", [0], [4], [1]), "ncnn")
    [found] = findings(["n", "m"], body := cut("y", "x", [2], [MAX], [1]), "ncnn")
    assert (found.severity, found.assume) == ("error", "m>=3")
    assert not findings(["n", "m"], body, "ncnn", found.assume)


@pytest.mark.parametrize("target", ["onnx:coreml", "onnx:qnn", "onnx:webnn", "tensorrt:dla"])
def test_some_back_ends_need_fixed_sizes(target):
    body = cut("y", "x", [1], [3], [2])
    [found] = findings(["n", 3, 4, 4], body, target)
    assert (found.severity, found.assume) == ("error", "n==1")
    assert not findings(["n", 3, 4, 4], body, target, found.assume)


@pytest.mark.parametrize(
    ("end", "result", "masks", "ok"),
    [
        (6, [1, 3, 4], {}, True),
        (2**31 - 1, [1, 3, 4], {}, False),
        (2**31 - 1, [1, 3, 4], {"EndMask": 2}, True),
        (6, [3, 4], {"ShrinkAxisMask": 1}, False),
        (6, [1, 3, 4], {"EllipsisMask": 4}, False),
    ],
)
def test_a_delegate_judges_tflite_s_own_spelling(end, result, masks, ok, tmp_path):
    bounds = [0, 0, 0], [1, end, 4], [1, 2, 1]
    path = tflite_model(tmp_path / "m.tflite", [1, 6, 4], result, *bounds, **masks)
    assert models.check(path, target="tflite").ok
    assert models.check(path, target="tflite:gpu").ok == ok


def test_unknown_sizes_make_a_warning_only_of_what_rests_on_them():
    report = models.check(DATA / "keras_crop.tflite", target="tflite:gpu")
    assert ["backward" in error.message for error in report.errors] == [False, True]
    assert ["empty" in warning.message for warning in report.warnings] == [True, True]


@pytest.mark.parametrize(
    ("target", "end", "step"),
    [("tensorrt:dla", 3, 2), ("ncnn", 8, 9), ("tflite:gpu", 1, -1), ("ncnn", 1, -1)],
)
def test_a_step_is_refused_even_where_it_takes_one_element(target, end, step):
    [found] = findings([1, 3, 8, 8], cut("y", "x", [2], [end], [2], [step]), target)
    assert (found.severity, len(found.replacement)) == ("error", 1)


def test_a_refused_slice_that_changes_nothing_is_to_be_removed():
    body = cut("y", "x", [0], [1], [1], [2])
    assert findings([2, 1], body, "ncnn")[0].message.endswith("as written; remove it")
    assert not findings([2, 1], body, "torch")


def test_a_slice_of_everything_must_still_have_a_rank_that_the_target_takes():
    for shape in ([2, 3], [2] * 5):
        [found] = findings(shape, cut("y", "x", [0], [MAX], [1]), "tensorrt:dla")
        assert found.message.endswith("remove it")


@pytest.mark.parametrize(
    ("begin", "end", "ok"), [(-1, 0, False), (2, 5, False), (2, 3, True), (-1, 6, True)]
)
def test_nnapi_shrinks_only_a_range_of_one_element(begin, end, ok, tmp_path):
    bounds = [0, begin, 0], [1, end, 4], [1, 1, 1]
    path = tflite_model(tmp_path / "m.tflite", [1, 6, 4], [1, 4], *bounds, ShrinkAxisMask=2)
    assert models.check(path, target="tflite:nnapi").ok == ok


def test_the_gpu_delegate_has_no_strided_slice_of_the_first_of_three_axes(tmp_path):
    path = tflite_model(tmp_path / "m.tflite", [3, 6, 4], [2, 6, 4], [1, 0, 0], [3, 6, 4], [1] * 3)
    [error] = models.check(path, target="tflite:gpu").errors
    assert "use tflite.Slice(" in error.message
    assert not findings([3, 6, 4], cut("y", "x", [1], [3], [0]), "tflite:gpu")
    assert findings([3, 6, 4], cut("y", "x", [1, 0], [3, 1], [0, 1], [1, 2]), "tflite:gpu")


@pytest.mark.parametrize("target", ["tflite:gpu", "tflite:nnapi"])
def test_no_delegate_takes_the_last_step_of_an_lstm_as_keras_writes_it(target):
    assert (
        "x[:, -1] as written"
        in models.check(DATA / "keras_lstm.tflite", target=target).errors[0].message
    )
