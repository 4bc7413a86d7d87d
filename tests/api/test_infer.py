import itertools
import random

import numpy as np
import pytest
import z3
from hypothesis import given
from hypothesis import strategies as st

import stridecut as sc
from stridecut.core.clamp import general_count, range_count, range_first
from stridecut.symbolic import Facts, Symbol, read_assumptions, substitute
from tests.engine.oracle import by_numpy, random_index, random_slice, satisfiable, to_z3, value_at

BOUNDS = [None, *range(-5, 6)]
LIMITS = [sign * (2**bits + d) for sign in (1, -1) for bits in (29, 31, 63) for d in (-2, -1, 0, 1)]
n = Symbol("n")


@pytest.mark.parametrize("step", [1, 2, 3, -1, -2, -3])
def test_every_small_range_matches_python(step):
    facts = Facts()
    for start, stop in itertools.product(BOUNDS, BOUNDS):
        count, first = range_count(facts, n, start, stop, step), range_first(facts, n, start, step)
        assert count == general_count(facts, n, start, stop, step)
        for size in range(13):
            taken = range(size)[start:stop:step]
            assert substitute(count, {"n": size}) == len(taken)
            assert general_count(facts, size, start, stop, step) == len(taken)
            assert not taken or substitute(first, {"n": size}) == taken[0]


@pytest.mark.parametrize("assume", [[], ["n >= 3"], ["n <= 9"], ["n <= 0 or n >= 4"]], ids=str)
def test_the_shortcut_for_ramps_agrees_with_the_definition(assume):
    rng, facts = random.Random(str(assume)), read_assumptions(assume)
    allowed = [size for size in range(40) if all(value_at(fact, n=size) for fact in assume)]
    for _ in range(400):
        size = sc.expr(rng.choice(["n", "n", "2*n + 1", "n + 3", "(n + 1) // 2"]))
        for _ in range(3):
            part = random_slice(rng, 12)
            bounds = part.start, part.stop, part.step
            count = range_count(facts, size, *bounds)
            for value in allowed:
                wanted = len(range(substitute(size, {"n": value}))[part])
                assert substitute(count, {"n": value}) == wanted, (size, part, count)
            size = count


extreme = st.none() | st.sampled_from(LIMITS) | st.integers(-3, 3)


@given(extreme, extreme, st.sampled_from([*LIMITS, 1, -1, 2, -3]))
def test_bounds_at_the_integer_limits(start, stop, step):
    (count,) = sc.infer_shape(slice(start, stop, step), ("n",))
    for size in [0, 1, 2, 5, *[limit for limit in LIMITS if 0 < limit < 2**63]]:
        assert value_at(count, n=size) == len(range(size)[start:stop:step])


def python_length(size, start, stop, step):
    """Python's rule in z3, written apart from ours."""

    def clamp(bound, default):
        low, high = (0, size) if step > 0 else (-1, size - 1)
        if bound is None:
            return (low, high)[default == (step > 0)]
        wrapped = z3.If(bound < 0, bound + size, bound)
        return z3.If(wrapped < low, low, z3.If(wrapped > high, high, wrapped))

    span = (clamp(stop, True) - clamp(start, False)) * (1 if step > 0 else -1)
    return z3.If(span > 0, (span + abs(step) - 1) / abs(step), 0)


@pytest.mark.parametrize("assume", [[], ["m + k <= n", "k >= 0"], ["n % 2 == 0"]], ids=str)
def test_symbolic_bounds_hold_at_every_size(assume):
    rng = random.Random(0)
    texts = [None, "k", "-k", "m", "-m", "m + k", "n - m", "n // 2", "n - 1", "2", "-3"]
    for _ in range(40):
        length, spec = z3.Int("n"), ""
        for _ in range(rng.randint(1, 2)):
            start, stop, step = rng.choice(texts), rng.choice(texts), rng.choice([1, 1, -1, 2, -3])
            spec += f"[{start or ''}:{stop or ''}:{step}]"
            length = python_length(length, *[b and to_z3(b) for b in (start, stop)], step)
        (count,) = sc.infer_shape(spec, ("n",), [*assume, "signed(k)"])
        assert not satisfiable(*map(to_z3, assume), to_z3(count) != length, signed="k"), spec


@pytest.mark.parametrize(
    "spec", ["[::s]", "[1:-1:s]", "[k::s]", "[:k:-s]", "[::s][::2]", "[::s*s]"]
)
def test_symbolic_steps(spec):
    (count,) = sc.infer_shape(spec, ("n",), ["signed(s, k)"])
    for size, s, k in itertools.product(range(8), (-3, -1, 1, 2, 9), range(-4, 5)):
        assert value_at(count, n=size, s=s, k=k) == len(
            eval(f"range({size}){spec}", {"s": s, "k": k})
        )


@pytest.mark.parametrize(
    ("spec", "assume", "text"),
    [
        ("[-5:]", [], "min(n, 5)"),
        ("[1:-1]", [], "max(n - 2, 0)"),
        ("[::2]", [], "(n + 1) // 2"),
        ("[1::2]", [], "n // 2"),
        ("[:n]", [], "n"),
        ("[::-1]", [], "n"),
        ("[1:][1:][:-1]", [], "max(n - 3, 0)"),
        ("[p:p+s]", ["p + s <= n"], "s"),
        ("[p:]", ["n == p + s"], "s"),
        ("[::2]", ["n % 2 == 0"], "n // 2"),
        ("[:-k]", [], "max(n - k, 0) if k >= 1 else 0"),
        ("[:-k]", ["k >= 1"], "max(n - k, 0)"),
        ("[n - 1:]", [], "min(n, 1)"),
        ("[n // 2:]", [], "(n + 1) // 2"),
        ("[axis_size // 2:]", [], "(n + 1) // 2"),
        ("[::s]", [], "(n + s - 1) // s"),
        ("[:2**63 - 1]", [], "n"),
    ],
)
def test_results_read_as_a_person_writes_them(spec, assume, text):
    assert str(sc.infer_shape(spec, ("n",), assume)[0]) == text


def test_chains_match_numpy_at_every_small_size():
    rng = random.Random(0)
    for _ in range(300):
        indices = [random_index(rng, 2) for _ in range(rng.randint(1, 4))]
        results = {s: by_numpy(indices, s) for s in itertools.product(range(8), (0, 1, 4, 9))}
        try:
            shape = sc.infer_shape(sc.chain(*indices), ("n", "m"))
        except sc.InvalidSliceError:
            assert not any(results.values())
            continue
        for sizes, result in results.items():
            if result is None:
                with pytest.raises(sc.InvalidSliceError):
                    sc.infer_shape(sc.chain(*indices), sizes)
            else:
                assert tuple(value_at(d, n=sizes[0], m=sizes[1]) for d in shape) == result[0]
                assert sc.infer_shape(sc.chain(*indices), sizes) == result[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_long_chain_stays_small(seed):
    rng = random.Random(seed)
    usual = [np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[1:-1], np.s_[-(10**7) :], np.s_[: 10**8]]
    slices = [rng.choice(usual + [np.s_[::2]] * (seed % 2)) for _ in range(1000)]
    slices.insert(500, np.s_[-(10**6) : 10**7] if seed > 1 else random_slice(rng, 10**6, (1, -2)))
    (count,) = sc.infer_shape(sc.chain(*slices), ("n",))
    assert len(str(count)) < 150
    for size in (0, 1500, 10**5, 10**7 + 5, 10**9):
        taken = range(size)
        for piece in slices:
            taken = taken[piece]
        assert value_at(count, n=size) == len(taken)


def test_unknowns_spoil_no_more_than_they_must():
    assert sc.infer_shape("[1:]", None) is None
    assert sc.infer_shape("[1:, 1:, 0:0]", (None, 5, None)) == (None, 4, 0)
    assert sc.infer_shape(np.s_[sc.UNKNOWN :, 1:], (7, 5)) == (None, 4)
    assert sc.infer_shape("[?, ::?, :2]", (7, 5, 3)) == (None, 2)
    assert sc.infer_shape("[3][None]", (None, "n")) == (1, n)
    with pytest.raises(sc.InvalidSliceError, match="step"):
        sc.infer_shape(np.s_[::0], None)


def test_types_carry_dtype_and_device():
    typed = sc.infer_type("[1:, None]", sc.TensorType(("n", None), None, "int8", "cuda:0"))
    assert typed == sc.TensorType(("max(n - 1, 0)", 1, None), 3, "int8", "cuda:0")
    assert sc.infer_type("[0]", sc.TensorType(ndim=3)) == sc.TensorType(ndim=2)
    assert sc.infer_type("[0]", sc.TensorType(dtype="bool")) == sc.TensorType(dtype="bool")
    with pytest.raises(sc.SliceError, match="ndim is 3"):
        sc.TensorType((1, 2), 3)


@pytest.mark.parametrize(
    "shape", ["n,3", 5, (-1,), (2.0,), (True,), (2**63,), ("axis_size",), ("-n - 1",)]
)
def test_bad_shapes_are_refused(shape):
    with pytest.raises(sc.SliceError):
        sc.infer_shape("[:]", shape)


def test_layouts_match_numpy():
    rng = random.Random(0)
    for _ in range(200):
        index = random_index(rng, 3)
        symbolic = sc.layout(index, ("n", 5, "m"), offset=64, itemsize=2)
        for sizes in ((3, 5, 4), (6, 5, 3)):
            x = np.zeros(sizes, np.int16)
            view = x[index if ... in index else (*index, ...)]
            offset = 64 + (view.ctypes.data - x.ctypes.data if view.size else 0)
            assert sc.layout(index, sizes, offset=64, itemsize=2) == (
                view.shape,
                view.strides,
                offset,
            )
            assert sc.layout(index, sizes, x.strides, 64) == (view.shape, view.strides, offset)
            shape, strides, start = value_at(tuple(symbolic), n=sizes[0], m=sizes[2])
            assert (shape, start) == (view.shape, offset)
            assert strides == view.strides or not view.size
