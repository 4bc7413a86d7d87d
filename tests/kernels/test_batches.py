"""`stack`, `windows` and casts against their definition, bit for bit, between guard pages."""

import itertools
import math
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import stridecut as sc
from stridecut.kernels.cpu import transfers
from tests.kernels.arrays import DTYPES, guarded, random_index, random_layout, random_shape, same

ROUNDS = int(os.environ.get("STRIDECUT_TEST_ROUNDS", "40"))
FLOATS = ["float32", "float16"]
if find_spec("ml_dtypes"):
    import ml_dtypes  # noqa: F401 (it teaches NumPy the name)

    FLOATS.append("bfloat16")
SOURCES = ["uint8", "int8", "int16", "uint16", "int32", *FLOATS]


@pytest.fixture(params=["kernels", "streamed", "numpy"])
def way(request, kernels, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(transfers, "_streaming", lambda *_: transfers.STREAMING)
    if request.param == "numpy":
        monkeypatch.setattr(transfers, "run", None)
        monkeypatch.setattr(transfers, "fresh", None)
        monkeypatch.setattr(transfers, "_enabled", False)
    yield random.Random(request.node.name + os.environ.get("STRIDECUT_TEST_SEED", ""))
    assert (True in kernels) == (request.param != "numpy")
    assert not any(isinstance(outcome, bytes) for outcome in kernels)


def defined(x, dtype=None, scale=None, shift=None):
    dtype = np.dtype(dtype or x.dtype)
    work = np.dtype(np.float32) if dtype.itemsize == 2 else dtype
    with np.errstate(all="ignore"):
        if x.dtype != dtype and "bfloat16" in (x.dtype.name, dtype.name):
            x = x.astype(work)
        if scale is not None:
            x = x.astype(work) * np.asarray(scale).astype(work)
        if shift is not None:
            x = x.astype(work) + np.asarray(shift).astype(work)
        return np.asarray(x).astype(dtype)


def defined_windows(x, starts, size, axes, fill=None, **cast):
    shape = [dict(zip(axes, size, strict=True)).get(axis, n) for axis, n in enumerate(x.shape)]
    windows = []
    for start in starts:
        corner = dict(zip(axes, start, strict=True))
        places = np.ix_(*[np.arange(n) + corner.get(axis, 0) for axis, n in enumerate(shape)])
        clipped = [place.clip(0, n - 1) for place, n in zip(places, x.shape, strict=True)]
        window = defined(x[tuple(clipped)], **cast)
        for place, inside in zip(places, clipped, strict=True):
            if (place != inside).any():
                np.copyto(window, np.asarray(fill).astype(window.dtype), where=place != inside)
        windows.append(window)
    return np.stack(windows)


def random_term(rng, shape):
    if (roll := rng.random()) < 0.4:
        return None if roll < 0.2 else rng.uniform(-3, 3)
    varying = [size if rng.random() < (0.8 if size < 9 else 0.15) else 1 for size in shape]
    return np.random.default_rng(rng.getrandbits(32)).normal(size=varying)


def random_cast(rng, shape):
    scale, shift = random_term(rng, shape), random_term(rng, shape)
    return {"dtype": rng.choice(FLOATS), "scale": scale, "shift": shift}


def misaligned(rng, shape, dtype):
    size, skip = math.prod(shape) * np.dtype(dtype).itemsize, rng.choice([0, 0, 1, 2])
    return guarded(rng, [size + skip], "u1")[skip:].view(dtype).reshape(shape)


@pytest.mark.parametrize(("source", "dtype"), list(itertools.product(SOURCES, FLOATS)))
def test_every_value(source, dtype, kernels):
    """All of an 8-bit or 16-bit dtype; of a wider one, each top half with the low ones that tie."""
    size = np.dtype(source).itemsize
    bits = np.arange(2**16, dtype=np.uint32)
    if size == 4:
        lows = [0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF]
        bits = (bits[:, None] << 16 | np.array(lows, np.uint32)).ravel()
    x = bits.astype(f"u{size}").view(source)[::-1]
    for terms in ({}, {"scale": 1 / 255, "shift": -0.5}, {"scale": np.inf}, {"shift": -0.0}):
        assert same(sc.copy(x, dtype=dtype, **terms), defined(x, dtype, **terms)), terms
    assert kernels == [True] * 4


@pytest.mark.usefixtures("shuffles")
def test_copy_with_a_cast(way):
    for _ in range(ROUNDS):
        shape = random_shape(way, way.choice([3_000, 100_000]))
        make = way.choice([random_layout, misaligned])
        x, index = make(way, shape, way.choice(SOURCES)), random_index(way, shape)
        cast = random_cast(way, x[index].shape)
        wanted = defined(x[index], **cast)
        out = way.choice([random_layout, misaligned])(way, wanted.shape, cast["dtype"])
        assert sc.copy(x, index, out, **cast) is out
        assert same(out, wanted), (x.shape, x.strides, index, out.strides, cast)


def test_stack(way):
    for _ in range(ROUNDS // 2):
        shape, casting = random_shape(way, way.choice([300, 30_000])), way.random() < 0.5
        dtype, order = (
            way.choice(SOURCES if casting else DTYPES),
            way.sample(range(len(shape)), len(shape)),
        )
        xs, specs = [], []
        for _ in range(way.choice([1, 3, 20])):
            lead = way.randrange(4)
            xs.append(guarded(way, (shape[0] + lead, *shape[1:]), dtype).transpose(order))
            index = [
                slice(lead, None),
                *[slice(None, None, way.choice([1, -1])) for _ in shape[1:]],
            ]
            specs.append(tuple(index[axis] for axis in order))
        cast = random_cast(way, xs[0][specs[0]].shape) if casting else {}
        wanted = np.stack([defined(x[spec], **cast) for x, spec in zip(xs, specs, strict=True)])
        out = random_layout(way, wanted.shape, wanted.dtype, 0.15)
        assert same(sc.stack(xs, specs, out, **cast), wanted), (shape, order, cast)
        assert same(sc.stack(xs, specs, **cast), wanted)


def test_windows(way):
    for _ in range(ROUNDS // 2):
        shape, casting = random_shape(way, way.choice([3_000, 200_000])), way.random() < 0.5
        x = random_layout(way, shape, way.choice(SOURCES if casting else DTYPES[:6]))
        x = x[::-1] if way.random() < 0.2 else x
        axes = way.sample(range(x.ndim), way.randint(1, min(x.ndim, 2)))
        margin = way.choice([0, 0, 3])
        size = [way.randint(1, min(shape[a], way.choice([8, 50, 10**6])) + margin) for a in axes]
        count = way.choice([1, 7, 150 if x.size < 5000 else 12])
        starts = [
            [way.randint(-margin, shape[a] - n + margin) for a, n in zip(axes, size, strict=True)]
            for _ in range(count)
        ]
        window = [dict(zip(axes, size, strict=True)).get(a, n) for a, n in enumerate(shape)]
        options = random_cast(way, window) if casting else {}
        if margin:
            options["fill"] = way.choice([7, np.arange(window[-1]) % 100])
        wanted = defined_windows(x, starts, size, axes, **options)
        out = random_layout(way, wanted.shape, wanted.dtype, 0.15)
        sc.windows(x, starts, size, out, axes=axes, **options)
        assert same(out, wanted), (x.shape, x.strides, size, axes, out.strides, options)


def test_thousands_of_small_windows(way):
    x = guarded(way, (500, 3), "int16")
    starts = np.random.default_rng(0).integers(-6, 502, 40_000)
    padded = np.pad(defined(x, "float32", scale=[1, 2, 3]), [(6, 6), (0, 0)], constant_values=-1)
    result = sc.windows(x, starts, 4, fill=-1, dtype="float32", scale=[1, 2, 3])
    assert same(result, padded[starts[:, None] + 6 + np.arange(4)])


@pytest.mark.parametrize(
    ("source", "dtype", "terms"),
    [
        ("u1", "f8", {"scale": 0.1, "shift": [1, 2, 3]}),
        ("i8", "f4", {"scale": 0.1}),
        ("f8", "f2", {}),
        ("f4", "i2", {}),
        ("?", "f2", {"shift": 1}),
        (">i2", "f4", {"scale": 3}),
        ("u1", ">f4", {"scale": 3}),
        ("f4", "f4", {"scale": [1, np.nan, 2]}),
        ("f8", None, {"shift": 1e-9}),
        ("U3", "f4", {"scale": 2}),
        ("O", "f4", {"scale": 2}),
        ("i2", "U", {}),
        ("u1", "u1", {}),
    ],
)
def test_other_pairs_of_dtypes(source, dtype, terms):
    x = (np.arange(90_000).reshape(-1, 3) % 251).astype(source)
    wanted = defined(x, dtype, **terms)
    assert same(sc.copy(x, "[::-1]", dtype=dtype, **terms), wanted[::-1])
    assert same(sc.stack([x[:9], x[9:18]], dtype=dtype, **terms), wanted[:18].reshape(2, 9, 3))
    fill = wanted[0, :1]
    padded = np.stack([wanted[4:6], [np.broadcast_to(fill, 3), wanted[0]]]).astype(wanted.dtype)
    assert same(sc.windows(x, [4, -1], 2, fill=fill, dtype=dtype, **terms), padded)


def test_masks_are_kept():
    x = np.ma.masked_equal(np.arange(6), 2)
    assert sc.copy(x, "[1:4]", dtype="f4", scale=2).tolist() == [2, None, 6]
    assert sc.stack([np.arange(6), x], "[1:3]").tolist() == [[1, 2], [1, None]]
    assert sc.windows(x, [1, 5], 2, fill=9).tolist() == [[1, None], [5, 9]]


def test_masks_reach_an_out_that_has_none_yet(tmp_path):
    x = np.ma.masked_equal(np.arange(200_000.0) % 2, 1)
    assert sc.copy(x, out=np.ma.zeros(x.shape, "f4"), dtype="f4").count() == 100_000
    assert sc.stack([x, x], "[:4]", np.ma.zeros((2, 4))).count() == 4
    assert sc.windows(x, [0, 1], 3, np.ma.zeros((2, 3))).count() == 3
    assert sc.stack([np.memmap(tmp_path / "x", "f8", "w+", shape=4), x], "[:4]").count() == 6
    assert sc.copy(x, scale=2).fill_value == x.fill_value
    for call in (lambda: sc.copy(x.data, scale=x), lambda: sc.windows(x, x[:2].astype(int), 1)):
        with pytest.raises(sc.SliceError, match="masked"):
            call()


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("u1,f4", (255, 0.5), (256, 0.5)),
        ("u1,u1", 3, np.array(300)),
        ("u1,2i2", (1, [2, 3]), 1.5),
        ("m8[s]", np.timedelta64(2000, "ms"), np.timedelta64(1500, "ms")),
        ("M8[D]", "2020-01-02", 1.5),
        ("f4", 0.25, [None]),
        ("f4", -np.inf, np.datetime64("2020")),
        ("f8", 2**70, np.ma.masked),
        ("c8", 1j, 1e300j),
        ("i4", 2.0, 1 + 0j),
        ("?", 1, 2),
        ("U2", "ab", "abc"),
        ("float8_e4m3fn", 2, np.inf),
        ("float8_e5m2", 2, 1e9),
        ("float4_e2m1fn", 6, 100),
    ],
    ids=str,
)
def test_fill_is_held_or_refused(dtype, good, bad):
    if dtype.startswith("float"):
        pytest.importorskip("ml_dtypes")
    x = np.zeros(3, dtype)
    assert sc.windows(x, [0, 2], 2, fill=good)[1, 1] == np.array(good, dtype)
    with pytest.raises(sc.SliceError, match="cannot hold"):
        sc.windows(x, [0], 2, fill=bad)


def test_windows_of_arrays_that_numpy_cannot_unfold():
    assert sc.windows(np.ones((1,) * 40), [[0] * 40], (1,) * 40).sum() == 1
    assert sc.windows(np.broadcast_to(1.0, (2**30, 2**28)), [[5, 5]], (4, 4)).sum() == 16


def test_single_elements_and_empty_batches():
    x = np.arange(12).reshape(3, 4)
    assert same(sc.copy(x, (1, 2), dtype="f2", scale=0.5), np.array(3, "f2"))
    assert sc.stack([x, x.T], (1, 2), dtype="f4", shift=1).tolist() == [7, 10]
    assert sc.windows(x, [], (2, 2)).shape == (0, 2, 2)
    assert sc.windows(x, [[3, 1]], (0, 2)).shape == (1, 0, 2)
    assert sc.windows(x[:0], [0], 1, fill=5).tolist() == [[[5] * 4]]
    assert sc.windows(x, [1], 2, axes=-1).tolist() == [x[:, 1:3].tolist()]


@pytest.mark.parametrize(
    "starts",
    [np.array([2**63 - 1, -(2**63)]), np.array([2**64 - 1, 2**63], ">u8"), np.int8([127, -128])],
)
def test_far_starts_neither_wrap_nor_overflow(starts):
    assert not sc.windows(np.ones((99, 9)), starts, 100, fill=0).any()
    with pytest.raises(sc.SliceError, match=f"window 0 covers {starts[0]} to"):
        sc.windows(np.ones((99, 9)), starts, 9)


@pytest.mark.parametrize("size", [8, 4000])
def test_out_may_overlap_any_operand(size):
    def fresh():
        return np.arange(2 * size, dtype=np.float32).reshape(2, size)

    x = fresh()
    assert same(sc.stack([x[1], x[0]], "[::-1]", x), fresh()[::-1, ::-1])
    x = fresh()
    assert same(sc.copy(x, "[::-1]", x, scale=x[0]), fresh()[::-1] * fresh()[0])
    x = fresh()
    wanted = np.stack([fresh()[1], np.r_[x[0, 0], fresh()[0, :-1]]])
    assert same(sc.windows(x.ravel(), [size, -1], size, x, fill=x[0, :1]), wanted)
    x = fresh()
    assert sc.windows(x[0], [2, 0], 2, x[0, :4].reshape(2, 2)).tolist() == [[2, 3], [0, 1]]


def test_batches_from_many_threads():
    def work(seed):
        rng = np.random.default_rng(seed)
        x, starts = rng.integers(0, 256, (200, 200, 3), np.uint8), rng.integers(0, 150, (40, 2))
        specs = [np.s_[top : top + 50, left : left + 50] for top, left in starts]
        cast = {"dtype": "float32", "scale": rng.random(3)}
        wanted = defined(np.stack([x[spec] for spec in specs]), **cast)
        return same(sc.stack([x] * 40, specs, **cast), wanted) and same(
            sc.windows(x, starts, (50, 50), **cast), wanted
        )

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(36)))


def test_no_memory_beyond_the_result(way):
    x = np.ones((1500, 1500, 3), np.uint8)
    starts = np.random.default_rng(0).integers(-20, 1300, (24, 2))
    cast = {"dtype": "float16", "scale": [1, 2, 3], "shift": 1}
    for call in (
        lambda: sc.windows(x, starts, (224, 224), fill=0, **cast),
        lambda: sc.stack([x] * 4, "[:700, ::-1]", **cast),
        lambda: sc.copy(x, **cast),
    ):
        call()
        tracemalloc.start()
        size = call().nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size + 2**20


IMAGE = np.ones((8, 9, 3), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda out: sc.stack([IMAGE, IMAGE[:1]], "[:2, :2]", out),
            r"item 1 has shape \(1, 2, 3\)",
        ),
        (lambda out: sc.stack([IMAGE, IMAGE * 1.0], "[:2, :2]", out), "item 1 has dtype float64"),
        (lambda out: sc.stack([IMAGE] * 2, ["[:2, :2]", 11], out), "item 1: .*out of range"),
        (
            lambda out: sc.stack([IMAGE] * 2, ["[:2, :2]"], out),
            "2 arrays, but the list of specs has 1",
        ),
        (lambda out: sc.stack([IMAGE, b"x"], ..., out), "item 1 is a bytes"),
        (lambda out: sc.stack([], ..., out), "xs is empty"),
        (lambda out: sc.stack(IMAGE, ..., out), "must be a list"),
        (lambda out: sc.stack([IMAGE] * 2, "[:2, :2]", out, dtype="f4"), "out has dtype uint8"),
        (lambda out: sc.stack([IMAGE] * 2, "[:2, :2]", out, scale=2), "need a floating dtype"),
        (lambda out: sc.copy(IMAGE, dtype="f4", scale=[1, 2]), r"scale has shape \(2,\)"),
        (lambda out: sc.copy(IMAGE, dtype="f4", shift=np.ones((2, 8, 9, 3))), "shift has shape"),
        (lambda out: sc.copy(IMAGE, dtype="f4", shift="1"), "must hold real numbers"),
        (lambda out: sc.copy(IMAGE, dtype="f4", scale=1j), "must hold real numbers"),
        (lambda out: sc.copy(IMAGE, dtype="f4", scale=[1, None, 2]), "must hold real numbers"),
        (lambda out: sc.copy(IMAGE, dtype="flaot32"), "NumPy does not know"),
        (
            lambda out: sc.copy(np.array(["1", "x", "3"]), ..., out[0, 0, 0], dtype="u1"),
            "converted",
        ),
        (
            lambda out: sc.windows(IMAGE, [[0, 0], [0, 8]], (2, 2), out),
            "window 1 covers 8 to 10 on axis 1",
        ),
        (lambda out: sc.windows(IMAGE, [[0, 0], [-1, 0]], (2, 2), out), "window 1 covers -1 to 1"),
        (lambda out: sc.windows(IMAGE, [[0, 0]] * 2, (2, 2), out, fill=256), "uint8, cannot hold"),
        (lambda out: sc.windows(IMAGE, [[0, 0]] * 2, (2, 2), out, fill=-1), "cannot hold"),
        (lambda out: sc.windows(IMAGE, [[0, 0]] * 2, (2, 2), out, fill=0.5), "cannot hold"),
        (lambda out: sc.windows(IMAGE, [[0, 0]] * 2, (2, 2), out, fill=np.nan), "cannot hold"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, 2), fill=1e6, dtype="f2"), "cannot hold"),
        (lambda out: sc.windows(IMAGE, [[0, 0]] * 2, (2, 2), out, fill=[1, 2]), "fill has shape"),
        (lambda out: sc.windows(IMAGE, [[0.0, 0]] * 2, (2, 2), out), "must hold integers"),
        (lambda out: sc.windows(IMAGE, [0, 0], (2, 2), out), r"needs \(N, 2\)"),
        (lambda out: sc.windows(IMAGE, [[0, 0], [0]], (2, 2), out), "array of integers"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, -2), out), "negative length"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, 2.0), out), "size must be an integer"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, 2), out, axes=(0, -3)), "an axis twice"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, 2), out, axes=(0, 3)), "need axis 3"),
        (lambda out: sc.windows(IMAGE, [[0, 0]], (2, 2), out, axes=0), "one length for each"),
        (lambda out: sc.windows(IMAGE, [0], 2**70, fill=0), "past the limit"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(call, message):
    out = np.zeros((2, 2, 2, 3), np.uint8)
    with pytest.raises(sc.SliceError, match=message):
        call(out)
    assert not out.any()
