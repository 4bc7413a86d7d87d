"""The shortcuts of `bind` and `take` give what the general code gives."""

import itertools
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stridecut as sc
from stridecut.api import viewing
from stridecut.core.text import parse_indices
from stridecut.symbolic import Symbol, substitute
from tests.dialects.support import OP_NAMES, arange, recorded
from tests.oracle import random_text

UNSEEN = itertools.count(1000)
BOUND_KEYS = ("begin", "end", "size", "start", "stop", "limit", "stride", "step", "index", "offset")


def outcome(call, *arguments, **named):
    try:
        result = call(*arguments, **named)
    except sc.SliceError as error:
        return type(error), str(error)
    return (result.shape, result.tolist()) if isinstance(result, np.ndarray) else result


def resolved(x, spec):
    for index in viewing.numpy_indices(spec, x.shape):
        x = x[index]
    return x


def substituted(spec, **values):
    ops = [op.map_bounds(lambda bound: substitute(bound, values)) for op in sc.chain(spec)]
    return sc.Chain(ops) if len(ops) > 1 or isinstance(spec, sc.Chain) else ops[0]


def test_a_bound_spec_is_the_same_value_on_every_call():
    rng, x = random.Random(0), arange((7, 5))
    for _ in range(80):
        a, b, c = (random_text(rng, depth=2, nonlinear=True) for _ in range(3))
        spec = rng.choice(
            [
                f"[{a}:{b}, ..., ::{c}]",
                f"[{a}, {b}]",
                f"[None, {a}:][:, :{b}, {c}]",
                f"[axis_size - {a}:, ?:]",
                (slice(a, b), c),
                sc.chain(f"[:{a}]"),
                sc.op("onnx.Slice", starts=[a], ends=[b], axes=[-1], steps=[c]),
            ]
        )
        for kind in (int, np.int64, int, np.int64, np.int8):
            values = {name: rng.randint(-3, 5) for name in "nmk"}
            bound = sc.bind(spec, **{name: kind(value) for name, value in values.items()})
            wanted = substituted(spec, **values)
            assert outcome(viewing.take, x, bound) == outcome(resolved, x, wanted)
            assert (bound, hash(bound), isinstance(bound, type(wanted))) == (
                wanted,
                hash(wanted),
                True,
            )
            assert (repr(bound), pickle.loads(pickle.dumps(bound))) == (repr(wanted), wanted)


@pytest.mark.parametrize(
    "values",
    [
        {"a": 1},
        {"a": 1, "b": "n + 1"},
        {"a": 1, "b": 0},
        {"a": True, "b": 2},
        {"a": np.True_, "b": 2},
        {"a": 1.0, "b": 2},
        {"a": 2**600, "b": 2},
        {"a": 2**70, "b": np.array(2)},
        {"a": 1, "b": 2, "unused": None},
        {"a": 1, "b": 2, "axis_size": 3},
    ],
    ids=lambda values: str(values)[:40],
)
def test_odd_values_get_the_first_call_s_answer(values):
    spec = f"[a:8 // b, :{next(UNSEEN)}]"
    first = outcome(sc.bind, spec, **values)
    sc.bind(spec, a=1, b=2)
    assert hasattr(sc.bind(spec, a=1, b=np.int64(2)), "numpy_index")
    assert outcome(sc.bind, spec, **values) == first


def test_a_bound_past_the_limit_of_bits_is_refused_on_every_call():
    op = sc.op("onnx.Slice", starts=["a * a"], ends=[next(UNSEEN)])
    for _ in range(3):
        with pytest.raises(sc.LimitError):
            sc.bind(op, a=2**300)


@pytest.mark.parametrize(("begin", "advice"), [("a", "unbound symbols"), ("?", "run time")])
def test_a_masked_entry_needs_its_value_too(begin, advice):
    op = sc.op("tf.StridedSlice", begin=[begin], end=[2], strides=[1], begin_mask=1)
    with pytest.raises(sc.SliceError, match=advice):
        sc.view(arange((3,)), op)


@pytest.mark.parametrize("length", [1, 5])
def test_a_chain_of_any_length_has_the_size_limit_of_its_narrowest_op(length):
    spec = sc.chain(*["[:4]"] * length, sc.op("tflite.Slice", begin=[0], size=[1]))
    with pytest.raises(sc.InvalidSliceError, match="2147483647"):
        sc.view(np.broadcast_to(np.int8(0), (2**31,)), spec)


def test_names_stay_text_in_generated_functions(monkeypatch):
    monkeypatch.setattr(viewing, "_READS_BEFORE_COMPILING", 0)
    for name in ("values", "v1", "c0", "shape", "'] + 1 #", "a\nb", "{b}"):
        op = sc.op("onnx.Slice", starts=[Symbol(name) + 1], ends=[4])
        for start in range(3):
            taken = sc.view(arange((5,)), sc.bind(op, **{name: start}))
            assert taken.tolist() == [*range(start + 1, 4)]


@pytest.mark.parametrize("name", OP_NAMES)
def test_a_compiled_op_takes_and_refuses_what_the_op_does(name, monkeypatch):
    monkeypatch.setattr(viewing, "_READS_BEFORE_COMPILING", 0)
    rng = random.Random(name)
    cases = [case for case in recorded(name) if len(case["shape"]) <= 2]
    for case in rng.sample(cases, 12):
        attrs = dict(case["attrs"])
        keys = [key for key in attrs if key.startswith(BOUND_KEYS) and "mask" not in key]
        for key in rng.sample(keys, min(len(keys), 2)):
            if isinstance(attrs[key], list) and attrs[key]:
                attrs[key] = [rng.choice("ab"), *attrs[key][1:]]
            elif type(attrs[key]) is int:
                attrs[key] = rng.choice("ab")
        if not isinstance(op := outcome(sc.op, name, **attrs), sc.Op):
            continue
        for _ in range(20):
            x = arange([rng.choice([size, rng.randint(0, 5)]) for size in case["shape"]])
            values = {name: rng.choice([*range(-4, 6), 2**31 - 1]) for name in "ab"}
            wanted = outcome(resolved, x, substituted(op, **values))
            assert outcome(viewing.take, x, sc.bind(op, **values)) == wanted, (op, values, x.shape)


@given(st.lists(st.sampled_from([*"::,, -012", "...", "None", "10"]), max_size=9).map("".join))
def test_plain_text_reads_as_python_reads_it(inside):
    quick, parsed = (outcome(parse_indices, f"{name}[{inside}]") for name in ("", "y = x"))
    assert quick == parsed or quick[0] is parsed[0] is sc.InvalidSliceError
    x = arange((3, 4))
    assert outcome(viewing.take, x, f"[{inside}]") == outcome(resolved, x, f"[{inside}]")
