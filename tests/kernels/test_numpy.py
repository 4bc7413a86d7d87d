import itertools
import random

import numpy as np
import pytest

import stridecut as sc
from tests.kernels.arrays import same

pytestmark = pytest.mark.usefixtures("kernels")


def test_views_share_memory_with_any_array(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.int32, (4, 6))
    base = np.arange(96).reshape(8, 12)
    for x in (base[::-2, ::2], np.broadcast_to(base[0, :6], (4, 6)), mapped, base[:6, :4].T):
        for spec in (np.s_[1:, ::-2], "[1:, ::-2]", sc.chain("[1:]", "[:, ::-2]")):
            view = sc.view(x, spec)
            assert same(view, x[1:, ::-2])
            assert np.shares_memory(view, x)
            assert view.flags.writeable == x.flags.writeable


@pytest.mark.parametrize("spec", [(1, 2), "[1, 2]", (np.int64(1), 2), "[1][2]"], ids=str)
@pytest.mark.parametrize("dtype", [int, object])
def test_a_single_element_is_a_0d_view(spec, dtype):
    x = np.zeros((2, 3), dtype)
    sc.view(x, spec)[()] = 5
    assert x[1, 2] == 5
    assert type(sc.copy(x, spec)) is np.ndarray


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        ">i4",
        "f2",
        np.longdouble,
        "M8[ns]",
        "U3",
        object,
        "T",
        "bfloat16",
        [("a", "u1"), ("b", "f8")],
        [("a", "O"), ("b", "i2")],
    ],
    ids=str,
)
def test_every_dtype(dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    x = (np.arange(6000).reshape(-1, 3) % 97).astype(dtype)
    index, out = np.s_[::-2, ::-1], np.empty((1000, 3), dtype)
    wanted = np.zeros_like(x)
    wanted[index] = x[index]
    assert np.array_equal(sc.copy(x, index), x[index])
    assert np.array_equal(sc.copy(x, index, out), x[index])
    assert np.array_equal(sc.copy_many(x, [index, 0])[0], x[index])
    assert np.array_equal(sc.assign(np.zeros_like(x), index, x[index]), wanted)
    assert np.array_equal(sc.grad(x[index], index, x.shape), wanted)
    assert np.array_equal(sc.grad(x[index], index, x.shape, x.copy()), wanted)


def test_fields_outside_a_view_are_kept():
    x = np.ones(3000, [("a", "i4"), ("b", "i4"), ("c", "i4")])
    other = np.zeros_like(x)[["a", "c"]]
    sc.assign(x[["a", "c"]], "[::-1]", other)
    sc.copy(other, "[::-1]", x[["a", "c"]])
    assert set(x.tolist()) == {(0, 1, 0)}


def test_masks_are_kept():
    x = np.ma.masked_less(np.arange(4000), 2)
    assert sc.copy(x, "[::-1]").tolist() == x[::-1].tolist()
    assert sc.grad(x, "[::-1]", x.shape).tolist() == x[::-1].tolist()
    assert sc.assign(x.copy(), "[::-1]", x).tolist() == x[::-1].tolist()


@pytest.mark.parametrize("size", [12, 60_000])
def test_overlapping_operands(size):
    rng = random.Random(size)
    for _ in range(40):
        count = size // 4

        def window(count=count):
            step, start = rng.choice([1, 1, 2, 3]), rng.randrange(3)
            return sc.chain(slice(start, start + count * step, step), rng.choice(["[:]", "[::-1]"]))

        x, a, b = np.arange(size), window(), window()
        wanted, taken = x.copy(), sc.view(x, b).copy()
        sc.view(wanted, a)[...] = taken
        y, z, w, v = (x.copy() for _ in range(4))
        sc.copy(y, b, sc.view(y, a))
        sc.assign(z, a, sc.view(z, b))
        _, second = sc.copy_many(w, [b, a], [sc.view(w, a), np.empty(count, int)])
        assert same(y, wanted)
        assert same(z, wanted)
        assert same(w, wanted)
        assert same(second, sc.view(x, a))
        assert same(sc.grad(sc.view(v, b), a, v.shape, v), sc.grad(taken, a, v.shape))


@pytest.mark.parametrize(
    "value",
    [
        7,
        2.9,
        True,
        [1, 2, 3],
        np.float32(-1.5),
        np.arange(3.0),
        np.ones((1, 1, 900, 3)),
        np.arange(900)[:, None],
        "12",
    ],
    ids=lambda value: type(value).__name__,
)
def test_assign_casts_and_broadcasts_as_numpy_does(value):
    x, wanted = np.zeros((2, 1800, 3), np.int16)
    wanted[::2, ::-1] = value
    assert same(sc.assign(x, "[::2, ::-1]", value), wanted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sc.copy(x + 1, "[::2]", x), "out has shape"),
        (lambda x: sc.copy(x + 1.0, "[:]", x), "out has dtype"),
        (lambda x: sc.copy(x, "[:]", x.tolist()), "must be a NumPy array"),
        (lambda x: sc.copy(x, "[:]", np.broadcast_to(x, x.shape)), "read-only"),
        (lambda x: sc.copy(x + 1, np.s_[::0], x), "zero"),
        (lambda x: sc.copy_many(x + 1, ["[:]", "[1:]"], [x, x.copy()]), "out has shape"),
        (lambda x: sc.copy_many(x + 1, ["[:]", "[::-1]"], [x, x]), "share memory"),
        (lambda x: sc.copy_many(x + 1, [0] * 12, [*x[:11], x[5]]), "share memory"),
        (lambda x: sc.copy_many(x, ("[:]", "[:]")), "must be a list"),
        (lambda x: sc.assign(x, 2000, 1), "out of range"),
        (lambda x: sc.assign(x, (0, 0, 0), 1), "too many indices"),
        (lambda x: sc.assign(x, "[:]", [1, 2]), "does not broadcast"),
        (lambda x: sc.assign(x, "[:]", 300), "cannot be converted"),
        (lambda x: sc.assign(x, 0, np.array(["1", "2", "x"])), "cannot be converted"),
        (lambda x: sc.grad(x + 1, "[1:]", x.shape, x), "dy has shape"),
        (lambda x: sc.view(x, (None,) * 70), "NumPy cannot hold"),
    ],
)
def test_bad_input_writes_nothing(call, message):
    x = np.zeros((2000, 3), np.uint8)
    with pytest.raises(sc.SliceError, match=message):
        call(x)
    assert not x.any()


def test_empty_slices():
    x = np.ones((0, 5000))
    assert sc.copy(x, "[::-1, 1:]").shape == (0, 4999)
    assert [r.shape for r in sc.copy_many(np.ones(5000), ["[:0]", "[1:]"])] == [(0,), (4999,)]
    assert sc.copy_many(x, []) == []
    assert not sc.grad(x, "[:0]", (3, 5000), np.ones((3, 5000))).any()


def test_a_repeated_copy_notices_what_has_changed():
    x, out = np.arange(3000, dtype=np.int32).reshape(50, 60), np.empty((50, 60), np.int32)
    frozen = out.copy()
    frozen.flags.writeable = False
    for wrong in (out.view(np.float32), out.reshape(60, 50), out.ravel(), out[:25], frozen):
        assert same(sc.copy(x, "[:, ::-1]", out), x[:, ::-1])
        with pytest.raises(sc.SliceError):
            sc.copy(x, "[:, ::-1]", wrong)
    for source, target in ((x[::-1], out), (x, out[::-1]), (np.asfortranarray(x), out), (x, x)):
        sc.copy(x, "[:, ::-1]", out)
        wanted = source[:, ::-1].copy()
        assert same(sc.copy(source, "[:, ::-1]", target), wanted)


@pytest.mark.parametrize(
    "index", [([0, 1],), (slice(None), [0]), (True,), (np.eye(3) > 0,)], ids=str
)
def test_advanced_indexing_is_refused(index):
    for x in (np.zeros((3, 3)), np.zeros(9).reshape(3, 3)):
        with pytest.raises(sc.SliceError, match="advanced indexing"):
            sc.view(x, index)


@pytest.mark.parametrize("side", [3, 300])
def test_an_out_whose_elements_share_memory_is_refused(side):
    x, memory = np.ones((side, side)), np.zeros(2 * side - 1)
    out = np.lib.stride_tricks.sliding_window_view(memory, side, writeable=True)
    for call in (
        lambda: sc.copy(x, "[::-1]", out),
        lambda: sc.copy_many(x, ["[::-1]"], [out]),
        lambda: sc.grad(x[1:], "[1:]", x.shape, out),
    ):
        with pytest.raises(sc.SliceError, match="elements that share memory"):
            call()
    assert not memory.any()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i2", np.array([1, None])),
        ("f4", np.ma.array(["1", "x"])),
        ("O,f4", np.array(["1", "x"])),
        ("O,f4", "x"),
    ],
)
def test_a_cast_that_fails_part_way_writes_nothing(dtype, value):
    x = np.zeros(4, dtype)
    with pytest.raises(sc.SliceError, match="cannot be converted"):
        sc.assign(x, "[::2]", value)
    assert x.tolist() == np.zeros(4, dtype).tolist()


def test_an_array_can_be_an_element_of_an_object_array():
    image = np.ones((2, 3))
    assert sc.assign(np.empty(3, object), 1, image)[1] is image


def test_strings_of_no_bytes_are_not_read():
    x = np.ones(3000, [("a", "S0"), ("b", "u1")])["a"]
    assert set(sc.copy(x, "[::-1]").tolist()) == {b""}


@pytest.mark.parametrize("value", [np.ma.masked, np.array(7), np.arange(2), [1, 2]], ids=str)
def test_one_object_is_assigned_as_numpy_does(value):
    x, wanted = np.empty(3, object), np.empty(3, object)
    wanted[1] = value
    assert repr(sc.assign(x, 1, value)) == repr(wanted)


def test_an_out_is_refused_exactly_when_two_of_its_elements_meet():
    memory = np.zeros(200)
    for shape in [(4, 3), (2, 3, 2)]:
        x = np.arange(12.0).reshape(shape)
        for strides in itertools.product([-24, 8, 12, 16, 32, 40], repeat=len(shape)):
            out = np.lib.stride_tricks.as_strided(memory[100:], shape, strides)
            offsets = sorted(np.dot(index, strides) for index in np.ndindex(shape))
            if min(np.diff(offsets)) >= 8:
                assert same(sc.copy(x, ..., out), x)
            else:
                with pytest.raises(sc.SliceError, match="elements that share memory"):
                    sc.copy(x, ..., out)


@pytest.mark.parametrize("make", [np.array, np.ma.array], ids=["plain", "masked"])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("i1", [9, 9, 300]), ("f4", [1, 2, "x"]), ("i2", (1, 2, None)), ("f2", np.array([1, 2, 1e9]))],
)
def test_a_refused_value_writes_nothing(make, dtype, value):
    x = make([5, 6, 7], dtype)
    with np.errstate(all="raise"), pytest.raises(sc.SliceError, match="cannot be converted"):
        sc.assign(x, "[:]", value)
    assert x.tolist() == [5, 6, 7]


@pytest.mark.parametrize("make", [np.array, np.ma.array], ids=["plain", "masked"])
def test_the_gradient_of_a_picked_object_holds_the_object(make):
    dy = sc.copy(make(["a", "b", "c"], object), 1)
    assert [type(item) for item in sc.grad(dy, 1, (3,)).tolist()] == [int, str, int]


def test_many_tiles_of_many_sizes(kernels):
    x = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    boxes = np.random.default_rng(1).integers(0, 80, (1200, 4)).tolist()
    specs = [np.s_[top : top + tall, left : left + wide] for top, left, tall, wide in boxes]
    assert all(map(same, sc.copy_many(x, specs), [x[spec] for spec in specs], strict=True))
    assert kernels == [True] * 10
    with pytest.raises(sc.SliceError, match=r"item 1200: .*advanced indexing"):
        sc.copy_many(x, [*specs, ([0, 1],)])


def test_the_masked_constant_is_no_date():
    with pytest.raises(sc.SliceError):
        sc.assign(np.zeros(2, "M8[s]"), 0, np.ma.masked)
