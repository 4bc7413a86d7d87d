import itertools
import random

import pytest
import z3
from hypothesis import given
from hypothesis import strategies as st

import stridecut as sc
from stridecut.core.clamp import general_count, range_count, range_first, range_is_empty
from stridecut.symbolic import Facts, Symbol, read_assumptions, substitute
from tests.oracle import random_slice, value_at
from tests.symbolic.by_z3 import satisfiable, to_z3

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


def test_emptiness_matches_python():
    for start, stop, step in itertools.product(BOUNDS[1:], BOUNDS[1:], (2, -1)):
        empty = range_is_empty(Facts(), n, start, stop, step)
        for size in range(13):
            assert substitute(empty, {"n": size}) == (not range(size)[start:stop:step])
