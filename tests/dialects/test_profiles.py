"""Profiles and `subsample`: what is written stays inside each back end's limits."""

import random

import pytest

import stridecut as sc
from stridecut.api.convert import profiles
from stridecut.dialects.base import registry
from tests.dialects import generate
from tests.dialects.support import HELPERS, convert_within_limits, run


def on_the_gpu(op, shape):
    assert len(shape) in (3, 4)
    assert len(op.begin) == len(shape)
    if op.name == "tflite.StridedSlice":
        assert min(op.strides) > 0
        assert not any([op.shrink_axis_mask, op.ellipsis_mask, op.new_axis_mask, op.offset])
        assert all(0 <= b <= e <= n for b, e, n in zip(op.begin, op.end, shape, strict=True))
        assert len(shape) == 4 or op.begin_mask & op.end_mask & 1


def on_nnapi(op, shape):
    assert 1 <= len(op.begin) == len(shape) <= 4
    if op.name == "tflite.StridedSlice":
        assert not any([op.ellipsis_mask, op.new_axis_mask, op.offset])
        assert op.shrink_axis_mask < 2 ** len(shape) - 1
        for i, (begin, end) in enumerate(zip(op.begin, op.end, strict=True)):
            assert not op.shrink_axis_mask >> i & 1 or 0 <= begin == end - 1


def on_the_dla(op, shape):
    assert (op.start[0], op.size[0], op.stride, op.axes) == (0, shape[0], (1, 1, 1, 1), None)


@pytest.mark.parametrize(
    ("target", "accept"),
    [("tflite:gpu", on_the_gpu), ("tflite:nnapi", on_nnapi), ("tensorrt:dla", on_the_dla)],
)
def test_every_slice_is_one_that_the_back_end_takes(target, accept):
    rng, seen = random.Random(target), 0
    for _ in range(600):
        shape = generate.shape(rng, rng.randint(1, 4))
        index = generate.index(rng, len(shape))
        if generate.numpy_result([index], shape) != "invalid":
            for op in convert_within_limits(index, target, shape) or ():
                if op.name not in HELPERS:
                    accept(op, shape)
                    seen += 1
                shape = sc.infer_shape(op, shape)
    assert seen > 50


@pytest.mark.parametrize(
    ("spec", "target", "shape", "message"),
    [
        ("[1:]", "tflite:gpu", (2,) * 5, "rank 4 at most"),
        ("[::-1]", "tflite:gpu", (2, 3), "backward, as axis 0"),
        ("[:k]", "tflite:nnapi", (4,), "only constants"),
        ("[k]", "tflite:nnapi", (4, 2), "only constants"),
        ("[::2]", "tensorrt:dla", (4, 3, 8, 8), "cannot slice axis 0"),
        ("[:, ::2]", "tensorrt:dla", (1, 4, 2, 2, 2), "rank 4 at most"),
        ("[:, 1:]", "tensorrt:dla", (1, 3, 8, 8193), "up to 8192"),
        ("[:, 1:]", "tensorrt:dla", (4097, 3, 8, 8), "up to 4096"),
        ("[1:]", "onnx:coreml", (16_385,), "up to 16384"),
        ("[1:]", "onnx:qnn", (2,) * 6, "rank 5 at most"),
        ("[1:]", "onnx:webnn", None, "give a shape"),
    ],
)
def test_a_refusal_names_the_profile_and_its_limit(spec, target, shape, message):
    with pytest.raises(sc.NotExpressibleError, match=f"{target}.*{message}"):
        sc.convert(spec, target, shape, ["k < 4"])


@pytest.mark.parametrize(
    ("target", "shape"), [("tensorrt:dla", (4096, 8192, 1, 2)), ("onnx:coreml", (2, 16_384))]
)
def test_a_size_at_the_limit_is_taken(target, shape):
    assert len(sc.convert("[:, 1:]", target, shape)) == 1


def test_the_gpu_delegate_counts_from_the_end_but_does_not_clamp():
    (op,) = sc.convert("[:, :-2]", "tflite:gpu", (1, "n", 3), ["n >= 3"])
    assert op.end[1] == -2
    with pytest.raises(sc.NotExpressibleError, match="n >= 5"):
        sc.convert("[:, :5]", "tflite:gpu", (1, "n", 3), ["n >= 3"])


def test_the_names_and_rows():
    assert {"tflite:nnapi", "tensorrt:dla", "onnx:qnn"} < set(profiles())
    found = registry.target(" TFLite : GPU ")
    assert (found.name, found.limits.steps, found.limits.max_rank) == ("tflite:gpu", "forward", 4)


@pytest.mark.parametrize(
    ("spec", "shape", "expect"),
    [
        ("[::2]", (5,), "subsample(axes=[0], steps=[2])"),
        ("[::-3]", ("n",), "flip(axes=[0]), subsample(axes=[0], steps=[3])"),
        (
            "[1:4:2]",
            (9,),
            "onnx.Slice(starts=[1], ends=[5], axes=[0]), subsample(axes=[0], steps=[2])",
        ),
        ("[1:2:5]", (9,), "onnx.Slice(starts=[1], ends=[2], axes=[0])"),
    ],
)
def test_a_target_with_no_step_subsamples_whole_steps(spec, shape, expect):
    assert repr(sc.convert(spec, "onnx:9", shape)) == f"chain({expect})"


def test_subsample_is_one_slice_to_the_core():
    op = "subsample(axes=[-1, 0], steps=[2, 3])"
    assert sc.equivalent(op, "[::3, ::2]", ("n", "m")).holds
    assert [step.name for step in sc.convert(op, "onnx", ("n", "m"))] == ["onnx.Slice"]
    for attrs in ("axes=[0], steps=[1]", "axes=[0, -1], steps=[2, 2]", "axes=[0], steps=[]"):
        assert run(f"subsample({attrs})", (4,)) == "invalid"


@pytest.mark.parametrize("target", ["mlir", "tflite:nnapi"])
@pytest.mark.parametrize("shape", [(0, 1), ("n", 1)])
def test_removing_an_axis_of_size_1_needs_no_elements(target, shape):
    assert repr(sc.convert("[:, 0]", target, shape)) == "chain(squeeze(axes=[1]))"


def test_a_helper_is_kept_as_it_is_unless_it_passes_a_limit():
    op = sc.op("squeeze", axes=[0])
    assert list(sc.convert(op, "tensorrt", ("n", 3))) == list(sc.convert(op, "coreml")) == [op]
    with pytest.raises(sc.NotExpressibleError, match="result has rank 0"):
        sc.convert(op, "ncnn", ("n",))
