import itertools
import random

import numpy as np
import pytest

import stridecut as sc
from stridecut.core.index import Reach
from stridecut.dialects.base.op import OP_CLASSES
from tests.oracle import by_numpy, elements, fingerprint, random_index, random_slice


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


@pytest.fixture
def keep():
    """An op that changes nothing, and refuses any rank above `most`."""

    class Keep(sc.Op, name="toy.keep"):
        most: int

        def reach(self):
            return Reach(0)

        def read(self, shape, scope):
            scope.require(len(shape) <= self.most, "the rank is too high")
            return ()

    yield Keep
    del OP_CLASSES[Keep.name]


@pytest.mark.parametrize("most", [9, 10, 11, 32, 700])
def test_a_limit_on_rank_is_a_difference(keep, most):
    for other in ("[...]", keep(most + 4)):
        assert sc.equivalent(keep(most), other, None).counterexample["rank"] == most + 1
    assert sc.equivalent(keep(most), sc.chain(keep(most + 4), keep(most)), None).holds


def test_a_proof_at_every_rank_holds_at_each():
    rng, proofs = random.Random(4), 0
    for _ in range(150):
        a = [random_index(rng, 2) for _ in range(3)]
        b = [a[1], a[0], a[2]]
        if sc.equivalent(sc.chain(*a), sc.chain(*b), None):
            proofs += 1
            assert all(by_numpy(a, (3,) * rank) == by_numpy(b, (3,) * rank) for rank in range(8))
    assert proofs > 20


def test_our_own_limit_on_rank_is_no_difference():
    assert sc.equivalent(sc.chain("unsqueeze(axes=[0])", "[0]"), "[...]", None).holds
