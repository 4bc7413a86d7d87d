import itertools
import random

import numpy as np
import pytest

import stridecut as sc
from tests.engine.oracle import by_numpy, by_stridecut, random_index, random_slice

SIZES = range(45)


def elements(slices, size):
    taken = range(size)
    for piece in slices:
        taken = taken[piece]
    return taken


def fingerprint(slices):
    return tuple(elements(slices, size) for size in SIZES)


def test_equivalence_on_one_axis_is_always_decided_and_right():
    rng = random.Random(0)
    chains = [[random_slice(rng, 3) for _ in range(rng.randint(1, 3))] for _ in range(1500)]
    groups = {}
    for slices in chains:
        groups.setdefault(fingerprint(slices)[:5], []).append(slices)
    verdicts = []
    for group in groups.values():
        for a, b in itertools.pairwise(group[:6]):
            answer = sc.equivalent(sc.chain(*a), sc.chain(*b), ("n",))
            verdicts.append(answer.holds)
            assert answer.holds is (fingerprint(a) == fingerprint(b))
            if not answer.holds:
                size = answer.counterexample["n"]
                assert elements(a, size) != elements(b, size)
    assert min(verdicts.count(True), verdicts.count(False)) > 50


def test_equivalence_with_picks_and_new_axes():
    rng, shapes = random.Random(1), list(itertools.product(range(9), repeat=2))
    for _ in range(150):
        a = [random_index(rng, 2) for _ in range(2)]
        b = rng.choice([a[::-1], a[:1], [*a, random_index(rng, 1)]])
        answer = sc.equivalent(sc.chain(*a), sc.chain(*b), ("n", "m"))
        if answer.holds:
            assert all(by_numpy(a, shape) == by_numpy(b, shape) for shape in shapes)
        else:
            shape = answer.counterexample["n"], answer.counterexample["m"]
            assert by_numpy(a, shape) != by_numpy(b, shape)


@pytest.mark.parametrize(
    ("a", "b", "assume", "counterexample"),
    [
        ("[::2][::-1]", "[::-2]", [], {"n": 2}),
        ("[::2][::-1]", "[::-2]", ["n % 2 == 1"], None),
        ("[::-1]", "[:]", [], {"n": 2}),
        ("[:-1][2]", "[2]", [], {"n": 3}),
        ("[:1000000007]", "[:]", [], {"n": 1000000008}),
        ("[::10][::-1][::100][::-1]", "[::1000]", ["n % 1000 == 1"], None),
        ("[::-1][::8][::125][::-1]", "[::-40][::25][::-1]", [], None),
        ("[::997][:1]", "[::991][:1]", [], None),
        ("[p:][:s]", "[p:p + s]", [], None),
        ("[:-k]", "[:n - k]", ["k <= n"], {"k": 0, "n": 1}),
        ("[::s][::s]", "[::s]", ["n <= 3"], {"n": 3, "s": 2}),
    ],
)
def test_proofs_and_counterexamples(a, b, assume, counterexample):
    answer = sc.equivalent(a, b, ("n",), assume)
    assert (answer.holds, answer.counterexample) == (counterexample is None, counterexample)


def test_large_combined_steps_are_decided():
    rng = random.Random(2)
    for _ in range(12):
        slices = [
            random_slice(rng, 0, (s, -s)) for s in rng.choice([(10, 10, 10), (37, 27), (8, 5, 25)])
        ]
        slices = [slice(rng.randint(0, 9), None, 1), *[slice(None, None, s.step) for s in slices]]
        doubled = [part for piece in slices for part in (np.s_[::-1], np.s_[::-1], piece)]
        assert sc.equivalent(sc.chain(*slices), sc.chain(*doubled), ("n",)).holds


def test_what_is_unknown_is_undecided_or_named():
    assert sc.equivalent("[?:]", "[?:]", (4,)).holds is None
    assert sc.equivalent("[:, :3]", "[:]", (2, None)).counterexample == {"size_1": 4}
    assert sc.equivalent("[1:]", "[..., 1:]", None).counterexample["rank"] == 2
    assert sc.equivalent("[1:][1:]", "[2:]", None).holds


def test_a_chain_fuses_wherever_one_slice_does_the_job():
    bounds = [None, *range(-10, 11)]
    steps = [sign * step for step in range(1, 11) for sign in (1, -1)]
    single = {fingerprint([slice(*parts)]) for parts in itertools.product(bounds, bounds, steps)}
    rng, fused = random.Random(3), 0
    for _ in range(250):
        slices = [random_slice(rng, 3) for _ in range(rng.randint(2, 3))]
        short = sc.simplify(sc.chain(*slices), ("n",))
        assert fingerprint([slice(*(op.index or [(None,)])[0]) for op in short]) == fingerprint(
            slices
        )
        assert len(short) <= (1 if fingerprint(slices) in single else len(slices)), slices
        fused += len(short) <= 1
    assert 100 < fused < 250


@pytest.mark.parametrize("shape", [(4, 5), (1, 0), ("n", "m"), (None, 4), None], ids=str)
def test_simplified_chains_take_the_same_elements(shape):
    rng = random.Random(str(shape))
    known = shape is not None and all(isinstance(size, int) for size in shape)
    sizes = [[s] if isinstance(s, int) else (0, 1, 2, 3, 6, 11) for s in shape or "nm"]
    for _ in range(60):
        indices = [random_index(rng, 2) for _ in range(rng.randint(1, 4))]
        try:
            short = sc.simplify(sc.chain(*indices), shape)
        except sc.InvalidSliceError:
            assert not any(by_numpy(indices, s) for s in itertools.product(*sizes))
            continue
        has_new_axis = any(None in index for index in indices)
        assert len(short) <= min(len(indices), 1 + has_new_axis if known else 4)
        for real in itertools.product(*sizes):
            wanted = by_numpy(indices, real)
            assert by_stridecut(short, real) == wanted or (shape is None and wanted is None)


@pytest.mark.parametrize(
    ("spec", "shape", "assume", "indices"),
    [
        ("[::-1][::-1]", ("n",), [], []),
        ("[:, :]", None, [], []),
        ("[:8]", ("n",), ["n <= 8"], []),
        ("[0][None]", (1, 3), [], []),
        ("[::-1]", (3,), [], ["[::-1]"]),
        ("[::2][::-1]", ("n",), [], ["[::2]", "[::-1]"]),
        ("[::2][::-1]", ("n",), ["n % 2 == 0"], ["[-2::-2]"]),
        ("[p:][:s]", ("n",), [], ["[p:p + s]"]),
        ("[:a][:b]", ("n",), [], ["[:min(a, b)]"]),
        ("[a:a + 4][1:]", ("n",), [], ["[a + 1:a + 4]"]),
        ("[1:][2]", ("n",), [], ["[3]"]),
        ("[:-1][2]", ("n",), [], ["[:-1]", "[2]"]),
        ("[..., :3][..., ::-1]", None, [], ["[..., 2::-1]"]),
        ("[1:][..., 1:]", None, [], ["[1:]", "[..., 1:]"]),
        ("[?:][1:][1:]", (9,), [], ["[?:]", "[2:]"]),
        ("[1:]" * 1000, ("n",), [], ["[1000:]"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_examples(spec, shape, assume, indices):
    assert [op.attrs["index"] for op in sc.simplify(spec, shape, assume)] == indices


@pytest.mark.parametrize("shape", [("n",), (None,), None], ids=str)
def test_ops_that_check_their_bounds_fuse_into_one_of_their_kind(shape):
    def box(begin, size):
        return sc.op("tf.Slice", begin=[begin], size=[size])

    assert list(sc.simplify(sc.chain(box(1, -1), box(2, 4)), shape)) == [box(3, 4)]
    assert len(sc.simplify(sc.chain(box(1, 5), box(1, 2)), shape)) == 2  # it needs n >= 6


def test_assume_inbound_changes_no_elements():
    op = sc.op("relax.strided_slice", axes=[0], begin=[1], end=[8], assume_inbound=True)
    assert sc.equivalent(op, "[1:8]", ("n",)).holds
    assert sc.equivalent(op, "tf.Slice(begin=[1], size=[7])", ("n",)).counterexample == {"n": 0}
    assert sc.simplify(sc.chain(op, op), ("n",)) == sc.chain("[2:8]")
