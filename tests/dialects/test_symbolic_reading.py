"""Reading an op on symbols agrees with reading it on each small integer."""

import itertools
import random
import re

import pytest

import stridecut as sc
from stridecut.api.reading import open_scope, select
from stridecut.core.scope import Indeterminate
from stridecut.symbolic import substitute
from tests.dialects.support import OP_NAMES, REFUSALS, recorded, run

BOUND_KEYS = [
    "begin",
    "end",
    "size",
    "starts",
    "ends",
    "start",
    "stop",
    "index",
    "start_indices",
    "limit_indices",
    "offsets",
    "sizes",
]


def with_a_symbol(attrs, rng):
    """Return the attributes with one bound replaced by `k`, if they have a bound."""
    keys = [key for key in BOUND_KEYS if attrs.get(key) not in (None, [])]
    if "slice_items" in attrs and attrs["items"] and any(flags := attrs["items"][0][1:]):
        first, *rest = attrs["slice_items"]
        at = flags.index(True)
        return {**attrs, "slice_items": [[*first[:at], "k", *first[at + 1 :]], *rest]}
    if not keys:
        return attrs
    value = attrs[key := rng.choice(keys)]
    return {**attrs, key: ["k", *value[1:]] if isinstance(value, list) else "k"}


def elements(selection, sizes, values):
    strides = [1] * len(sizes)
    for axis in range(len(sizes) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * sizes[axis]
    counts = [substitute(count, values) for count in selection.shape]
    first = sum(substitute(f, values) * s for f, s in zip(selection.firsts, strides, strict=True))
    steps = [
        0 if a.source is None else substitute(a.step, values) * strides[a.source]
        for a in selection.axes
    ]
    places = itertools.product(*map(range, counts))
    return {
        "shape": counts,
        "values": [first + sum(map(int.__mul__, p, steps, strict=False)) for p in places],
    }


@pytest.mark.parametrize("name", OP_NAMES)
def test_shape_elements_and_validity_agree(name):
    rng = random.Random(name)
    cases = [c for c in recorded(name) if 1 <= len(c["shape"]) <= 2 and c["expect"] != "invalid"]
    compared = 0
    for turn, case in enumerate(rng.sample(cases, 40)):
        attrs = {k: False if k == "assume_inbound" else v for k, v in case["attrs"].items()}
        op = sc.op(name, **(with_a_symbol(attrs, rng) if turn % 4 == 0 else attrs))
        shape = list(case["shape"])
        shape[axis := rng.randrange(len(shape))] = "n"
        scope = open_scope([op], ["signed(k)"])
        try:
            selection = select([op], scope.shape(shape), scope)
        except Indeterminate:
            continue
        except REFUSALS:
            selection = None
        for n, k in itertools.product(range(9), range(-4, 5) if op.symbols else [0]):
            shape[axis], values = n, {"n": n, "k": k}
            expect = run(sc.bind(op, k=k), shape)
            conditions = (substitute(r.condition, values) for r in scope.requirements)
            if selection is not None and all(conditions):
                assert elements(selection, shape, values) == expect, (op, shape, k)
                compared += 1
            elif not isinstance(expect, str):
                # A faulty shrink is harmless beside an empty axis; symbols do not count on that.
                assert (name, expect["values"]) == ("tflite.StridedSlice", []), (op, shape, k)
    assert compared > 50


@pytest.mark.parametrize(
    ("spec", "shape", "expect"),
    [
        ("torch.slice(dim=0, step=2)", ("n", "m"), "((n + 1) // 2, m)"),
        ("tf.StridedSlice(begin=[?, 1], end=[3, ?], shrink_axis_mask=2)", (5, 4, 3), "(None, 3)"),
        ("tf.StridedSlice(begin=?, end=?, strides=?)", (5, 4), "(None, None)"),
        ("tf.Slice(begin=?, size=[2, -1])", (5, 4), "(2, None)"),
        ("tflite.StridedSlice(begin=[?], end=[3], strides=[1])", (5, 4), "(None, 4)"),
        ("stablehlo.slice(start_indices=[?, 1], limit_indices=[3, 3])", (5, 4), "(None, 2)"),
        ("relax.strided_slice(axes=[0], begin=?, end=[3])", (5, 4), "(None, 4)"),
        ("relax.strided_slice(axes=?, begin=[0], end=[3])", (5, 4), "(None, None)"),
        ("relax.strided_slice(axes=[], begin=[], end=[])", ("n", 4), "(n, 4)"),
        (
            "relax.strided_slice(axes=[0], begin=[p], end=[p + s], assume_inbound=True)",
            ("n",),
            "(s,)",
        ),
        (
            "relax.strided_slice(axes=[0], begin=[5], end=[2], strides=[-1], assume_inbound=True)",
            ("n",),
            "(3,)",
        ),
        ("paddle.slice(axes=?, starts=[0], ends=[1], decrease_axis=[0])", (5, 4), "(None,)"),
        ("paddle.slice(axes=[1], starts=[1], ends=[axis_size], infer_flags=[1])", (5, 4), "(5, 3)"),
        ("torch.select(dim=?, index=0)", (5, 4), "(None,)"),
        ("acl.Slice(starts=[1], ends=[3])", ("n", 4), "None"),
        ("acl.Slice(starts=[?], ends=[3])", (5, 4), "(5, None)"),
        ("tosa.slice(start=?, size=[2, 3])", (5, "n"), "(2, 3)"),
        ("mlir.extract_slice(offsets=[?, 0], sizes=[2, k], strides=[2, 1])", (5, 9), "(2, k)"),
        ("tensorrt.Slice(start=[?], size=[3], stride=[-1], axes=[1])", ("n", "m"), "(n, 3)"),
        ("coreml.slice_by_size(begin=[?, 1], size=[2, -1])", (5, "n"), "(2, n - 1)"),
        ("coreml.slice_by_index(begin=?, end=?, squeeze_mask=[1, 0])", (5, 4), "(None,)"),
        ("ncnn.Crop(starts=[1], ends=[-233], axes=[1])", (5, "n"), "(5, n - 1)"),
        ("mnn.StridedSlice(begin=[1], end=[-1])", ("n", 4), "(max(n - 2, 0), 4)"),
        ("webnn.slice(starts=[0], sizes=[5], strides=[2])", (None,), "(3,)"),
    ],
)
def test_inference_degrades_no_further_than_it_must(spec, shape, expect):
    assert str(sc.infer_shape(spec, shape)) == expect


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("relax.strided_slice(axes=[0], begin=[0, 1], end=[3])", "same length"),
        ("tf.StridedSlice(begin=[0], end=[1], strides=[0])", r"strides\[0\] is 0"),
        ("torch.slice(dim=0, step=-1)", "step is -1"),
        ("acl.Slice(starts=[-1], ends=[1])", r"starts\[0\] is -1"),
    ],
)
def test_what_is_wrong_at_every_shape_needs_no_shape(spec, message):
    with pytest.raises(sc.InvalidSliceError, match=message):
        sc.infer_shape(spec, None)


@pytest.mark.parametrize(
    ("spec", "shape", "hazardous"),
    [
        ("onnx.Slice(starts=[-5], ends=[-5], steps=[-1])", [3], True),
        ("onnx.Slice(starts=[-5], ends=[-5], steps=[-1])", [5], False),
        ("openvino.StridedSlice(begin=[-5], end=[-5], strides=[-1])", [3], True),
        ("tflite.StridedSlice(begin=[0, 1], end=[0, 2], ellipsis_mask=1)", [3], True),
        ("tflite.StridedSlice(begin=[0, 1], end=[0, 2], ellipsis_mask=1)", [3, 3], False),
        ("tflite.StridedSlice(begin=[-5], end=[0], shrink_axis_mask=1)", [3], True),
        ("paddle.slice(axes=[-1], starts=[1], ends=[3])", [2, 3], True),
        ("relax.strided_slice(axes=[0], begin=[4], end=[6], assume_inbound=True)", [5], True),
        ("relax.strided_slice(axes=[0], begin=[4], end=[6], assume_inbound=True)", [6], False),
        ("acl.StridedSlice(starts=[5], ends=[9])", [3], True),
        ("acl.Slice(starts=[1], ends=[-2])", [5], True),
        ("ncnn.Crop(starts=[2], ends=[0])", [5], True),
        ("ncnn.Crop(starts=[-233], ends=[2])", [300], True),
        ("ncnn.Crop(starts=[-233], ends=[2])", [5], False),
        ("mnn.StridedSlice(begin=[3], end=[3], strides=[2])", [5], True),
        ("mnn.StridedSlice(begin=[-7], end=[5])", [5], True),
        ("mnn.StridedSlice(begin=[-7], end=[0], shrink_axis_mask=1)", [5], True),
        ("mnn.StridedSlice(begin=[4], end=[-2], strides=[-1])", [5], True),
        (
            "mnn.StridedSlice(begin=[0, 0], end=[0, 0], ellipsis_mask=2, new_axis_mask=1)",
            [3, 2],
            True,
        ),
        ("mlir.extract_slice(offsets=[2], sizes=[3], strides=[-1])", [3], True),
        ("mlir.extract_slice(offsets=[2], sizes=[3], strides=[-1])", [4], False),
        (
            "mlir.extract_slice(offsets=[2, 0], sizes=[1, 1], strides=[2, 1], dropped_dims=[0])",
            [3, 2],
            True,
        ),
    ],
)
def test_hazards(spec, shape, hazardous):
    hazards = []
    assert isinstance(run(spec, shape, hazards), dict)
    assert bool(hazards) == hazardous


@pytest.mark.parametrize(
    ("bounds", "size", "hazard"),
    [
        ((-1, -(2**63), -3), "n", "returns nothing"),
        ((-1, -(2**63), -3), 8, None),
        ((-1, -(2**63), -1), "n", None),
        ((-2, -(2**63), -3), "n", None),
        ((0, 2**63 - 1, 2**63 - 5), "n", r"overflows.*\(where n >= 6\)"),
        ((0, 2**63 - 1, 2**63 - 5), "min(n, 5)", None),
        ((0, 2**63 - 1, 2**62), "n", None),
    ],
)
def test_tvm_s_overflows_on_a_dynamic_axis_are_hazards(bounds, size, hazard):
    begin, end, stride = bounds
    op = sc.op("relax.strided_slice", axes=[0], begin=[begin], end=[end], strides=[stride])
    hazards = sc.explain(op, (size,)).hazards
    assert len(hazards) == bool(hazard)
    assert not hazard or re.search(hazard, hazards[0])


@pytest.mark.parametrize("shape", [("n", 5), (None, None)], ids=str)
def test_acl_s_hazards_are_reported_where_its_rank_is_not_known(shape):
    found = sc.explain("acl.Slice(starts=[1], ends=[-2])", shape)
    assert (found.shape, len(found.hazards)) == (None, 1)


def test_megengine_refuses_an_index_that_leaves_the_buffer():
    def pick(axis):
        items, row = [[axis, 0, 0, 0, 1]], [-(2**31), 2**31 - 1, 2**31 - 1, 3]
        return sc.op("megengine.Subtensor", items=items, slice_items=[row])

    assert (run(pick(0), (2, 3)), run(pick(1), (2, 3))) == ("invalid", "undefined")
