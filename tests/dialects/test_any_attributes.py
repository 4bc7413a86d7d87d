"""Whatever an op's attributes hold, every function answers or raises `SliceError`."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest

import stridecut as sc
from stridecut.api.convert import targets
from tests.dialects.support import OP_NAMES, recorded

ODD_VALUES = [
    None, True, 0, -1, 7, 1.5, float("nan"), 1j, 2**31, -(2**63), 2**64, 10**5000,
    "", "?", "k", "-k", "n - 1", "axis_size", "1 +", b"1", sc.UNKNOWN, ..., slice(1), object(),
    [], [[]], [None], ["?"], ["k"], [0, 0], [2**63], (1,), {1}, {"a": 1}, range(2), range(2**64),
    np.int8(1), np.uint64(2**63), np.float32(1), np.True_, np.array(1), np.array([0]),
    np.zeros((2, 2), int), np.array([]), np.array(["k"]), np.array([None]),
]  # fmt: skip


def spoil(value, rng):
    if isinstance(value, list) and value and rng.random() < 0.6:
        position = rng.randrange(len(value))
        return [spoil(item, rng) if i == position else item for i, item in enumerate(value)]
    return sc.UNKNOWN if rng.random() < 0.2 else rng.choice(ODD_VALUES)


def use(op, shape, target):
    for function in (sc.infer_shape, sc.layout, sc.simplify, sc.explain):
        with suppress(sc.SliceError):
            str(function(op, shape))
    with suppress(sc.SliceError):
        sc.convert(op, target, shape)
    with suppress(sc.SliceError):
        sc.equivalent(op, "[1:]", shape)


@pytest.mark.parametrize("name", OP_NAMES)
def test_odd_attributes_give_only_slice_errors(name):
    rng, built = random.Random(name), 0
    for case in rng.sample([case for case in recorded(name) if len(case["shape"]) < 3], 80):
        key = rng.choice(list(case["attrs"]))
        try:
            op = sc.op(name, **{**case["attrs"], key: spoil(case["attrs"][key], rng)})
        except sc.SliceError:
            continue
        built += 1
        assert sc.chain(repr(op)) == sc.chain(sc.op(name, **json.loads(json.dumps(op.attrs))))
        shape = case["shape"]
        use(op, rng.choice([shape, shape, None, [*shape[1:], "n"]]), rng.choice(targets()))
    assert 0 < built < 80


@pytest.mark.parametrize(
    "spec",
    [
        "onnx.Slice(starts=[0], ends=[1], axes=[2**31])",
        "torch.select(dim=-2**40, index=0)",
        "paddle.slice(axes=[0], starts=[0], ends=[1], decrease_axis=[2**40])",
    ],
)
def test_a_vast_axis_on_an_unknown_rank_is_refused_at_once(spec):
    with pytest.raises(sc.LimitError, match="rank"):
        sc.explain(spec)
    with pytest.raises(sc.LimitError, match="rank"):
        sc.convert(spec, "tf")
