import itertools
import random

import pytest

import stridecut as sc
from tests.oracle import by_numpy, by_stridecut, fingerprint, random_index, random_slice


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
