import itertools
import random

import numpy as np
import pytest

import stridecut as sc
from tests.oracle import by_numpy, elements, random_index, random_slice, value_at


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
    assert sc.infer_shape("[?:]" * 50 + "[1:][:0]", (9,)) == (0,)
    assert sc.infer_shape("[3][None]", (None, "n")) == (1, sc.expr("n"))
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


@pytest.mark.parametrize(
    "bounds",
    ["{0} // 2:", "{0} // 3:", "{0} // 2:-1", ":-({0} // 2)", "-({0} // 2):", "{0} // 2::2"],
)
def test_narrowing_by_a_share_of_the_size_stays_short(bounds):
    (count,) = sc.infer_shape(f"[{bounds.format('axis_size')}]" * 7, ("n",))
    assert len(str(count)) < 120
    for size in (*range(140), 1000, 10**6 + 1):
        taken = range(size)
        for _ in range(7):
            taken = eval(f"taken[{bounds.format('len(taken)')}]")
        assert value_at(count, n=size) == len(taken)


@pytest.mark.parametrize("seed", range(4))
def test_a_dozen_ever_narrower_windows_keep_their_size(seed):
    rng, reach, slices = random.Random(seed), 10_000, []
    for _ in range(12):
        reach = int(reach * rng.uniform(0.75, 0.98))
        slices.append(slice(-reach - rng.randint(0, 99), reach + rng.randint(0, 99)))
    (count,) = sc.infer_shape(sc.chain(*slices), ("n",))
    for size in range(0, 21_000, 97):
        assert count.evaluate(n=size) == len(elements(slices, size))
