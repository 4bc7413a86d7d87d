import tracemalloc
from collections import Counter
from itertools import count, product

import h5py
import numpy as np
import pytest
import zarr

import stridecut as sc
from stridecut.arrays.adapters.stored import assigning, gathering, reading
from tests.arrays.adapters.batch_cases import check_casts, window_cases
from tests.arrays.cases import assert_same, cases, check_functions


@pytest.fixture
def file():
    with h5py.File.in_memory() as opened:
        yield opened


@pytest.fixture(params=["h5py", "chunked h5py", "zarr"])
def store(request, file):
    names = map(str, count())

    def in_hdf5(x):
        chunked = request.param == "chunked h5py" and x.ndim and x.size
        chunks = tuple(min(size, 4) for size in x.shape) if chunked else None
        return file.create_dataset(next(names), data=x, chunks=chunks)

    def in_zarr(x):
        return zarr.create_array({}, data=x, chunks=(4,) * x.ndim, compressors=None)

    return in_zarr if request.param == "zarr" else in_hdf5


@pytest.fixture(params=["one block", "many blocks"])
def _blocks(request, monkeypatch):
    if request.param == "many blocks":
        for module in (assigning, gathering, reading):
            monkeypatch.setattr(module, "block_limit", lambda x: 20)
        monkeypatch.setattr(reading, "_DIRECT_BYTES", 0)
        monkeypatch.setattr(reading, "_CALL_ELEMENTS", 1)
        monkeypatch.setattr(gathering, "_CALL_BYTES", 1)


@pytest.fixture
def reads(monkeypatch):
    """The index of each read."""
    indices = []
    for kind in (h5py.Dataset, zarr.Array):

        def record(self, index, read=kind.__getitem__):
            indices.append(index)
            return read(self, index)

        monkeypatch.setattr(kind, "__getitem__", record)
    return indices


@pytest.mark.usefixtures("_blocks")
def test_functions_match_numpy(store):
    rng = np.random.default_rng(0)
    for case in cases(10):
        check_functions(case, store, lambda x: np.asarray(x[...]))
        check_casts(case, store, np.asarray, rng)
    for case in window_cases(20):
        case.check(store, np.asarray)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize(
    "index", [np.s_[1::2, ::-3], np.s_[::5, 2::2], np.s_[::-9, ::6], np.s_[9:2, 3], np.s_[1:, :-2]]
)
def test_steps_within_and_across_chunks_into_any_out(store, index):
    values = np.arange(300).reshape(20, 15)
    x, expected = store(values), values[index]
    assert_same(sc.copy(x, index), expected)
    for out in (
        np.zeros_like(expected),
        np.zeros(expected.shape[::-1], int).T[::-1],
        np.ma.masked_all_like(expected),
    ):
        assert sc.copy(x, index, out) is out
        assert out.tolist() == expected.tolist()


@pytest.mark.usefixtures("_blocks")
def test_windows_read_each_chunk_that_they_need_once(reads):
    for case in window_cases(30, largest=25, seed=1):
        chunks = tuple(min(size, 4) for size in case.x.shape)
        with h5py.File.in_memory() as file:
            reads.clear()
            case.check(lambda x, c=chunks: file.create_dataset("x", data=x, chunks=c), np.asarray)
        numbers = np.arange(1, case.x.size + 1).reshape(case.x.shape)
        taken = sc.windows(numbers, case.starts, case.size, axes=case.keywords["axes"], fill=0)
        needed = np.transpose(np.unravel_index(taken[taken > 0] - 1, case.x.shape)) // chunks
        spans = [[range(r.start // 4, (r.stop + 3) // 4) for r in index[:-1]] for index in reads]
        read = Counter(chunk for ranges in spans for chunk in product(*ranges))
        assert read == Counter(set(map(tuple, needed.tolist())))


def test_small_steps_over_chunks_are_read_as_blocks(file, reads):
    x = file.create_dataset("x", (40, 40), "f4", chunks=(10, 10))
    sc.copy(x, "[::2, 1::3]")
    assert reads == [np.s_[0:39:1, 1:38:1, ...]]


@pytest.mark.parametrize("spec", ["[1:]", "[:0:-1]"])
def test_reading_to_out_and_filling_take_little_memory(file, spec):
    x, out = file.create_dataset("x", (2049, 4096), "f4"), np.zeros((2048, 4096), "f4")
    sc.copy(x, "[:300:-1]", out[:1748])  # so that any kernel is compiled
    tracemalloc.start()
    sc.copy(sc.assign(x, spec, 2.5), spec, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (out == 2.5).all()
    assert peak < out.nbytes / 3


RECORD = [("lat", "f8"), ("lon", "f4")]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", np.array([300, -5])),
        (">i2", np.array([1e9, -2.7])),
        ("f4", np.array([True, False])),
        ("i4", [1.5, 2]),
        (RECORD, np.array([(1, 2), (3, 4)], RECORD[::-1])),
        (RECORD, np.array([(5,)], RECORD[1:])),
        (RECORD, (1, 2)),
        ("S2", np.array([b"abc", b"d"])),
        (h5py.string_dtype(length=4), ["é", "ab"]),
        (h5py.string_dtype(), ["é", b"ab"]),
        (h5py.vlen_dtype("i4"), [[1], [2, 3]]),
        (h5py.vlen_dtype("i4"), np.array([4, 5, 6])),
    ],
    ids=str,
)
def test_assign_stores_what_h5py_stores(file, dtype, value):
    ours, theirs = (file.create_dataset(name, (3,), dtype) for name in ("ours", "theirs"))
    if ours.dtype.names:
        ours[...] = theirs[...] = np.ones(3, dtype)
    theirs[::2] = value
    sc.assign(ours, "[::2]", value)
    assert repr(ours[...]) == repr(theirs[...])


def test_rows_of_a_ragged_dataset_may_be_equally_long(file):
    x = file.create_dataset("x", (3,), h5py.vlen_dtype("i4"))
    sc.assign(sc.assign(x, "[:0:-1]", [[1, 2], [3, 4]]), 0, np.array([5]))
    assert [row.tolist() for row in sc.copy(x)] == [[5], [3, 4], [1, 2]]
    assert sc.copy(x, 1)[()].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", [1, 2, 300]),
        ("f4", np.array(["1", "2", "x"])),
        ("f4", np.array([1, 2, None])),
        (h5py.string_dtype(), ["a", "b", 3]),
        (h5py.string_dtype(), ["a", "b", "c\0d"]),
        (h5py.vlen_dtype("i4"), [[1], [2, 3], ["x"]]),
    ],
    ids=str,
)
def test_a_refused_assign_has_written_nothing(file, dtype, value):
    x = file.create_dataset("x", (3,), dtype, chunks=(1,))
    with pytest.raises(sc.SliceError, match="cannot be converted"):
        sc.assign(x, ..., value)
    assert x.id.get_num_chunks() == 0


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", [1, 300]), ("variable_length_bytes", [b"a", 3])]
)
def test_a_refused_assign_to_zarr_has_written_nothing(dtype, value):
    x = zarr.create_array({}, shape=(2,), chunks=(1,), dtype=dtype)
    with pytest.raises(sc.SliceError, match="cannot be converted"):
        sc.assign(x, ..., value)
    assert x.nchunks_initialized == 0


@pytest.mark.parametrize(
    ("specs", "sizes_read"),
    [
        ([np.s_[9:2:-3, 4]], [3]),
        ([np.s_[::2, 1::4], np.s_[10::-2, 3::4], np.s_[0:0]], [6 * 6]),
        ([np.s_[3, ::-1], np.s_[7, :]], [24]),
        ([np.s_[:2, :2], np.s_[-2:, -2:]], [4, 4]),
    ],
)
def test_only_the_needed_region_is_read_once(reads, specs, sizes_read):
    values = np.arange(144).reshape(12, 12)
    for found, spec in zip(sc.copy_many(zarr.array(values), specs), specs, strict=True):
        assert type(found) is np.ndarray
        assert found.flags.c_contiguous
        assert_same(found, values[spec])
    assert [values[index].size for index in reads] == sizes_read


@pytest.mark.parametrize("index", [np.s_[:0], np.s_[:1], np.s_[1:, :2], np.s_[9], np.s_[0, 0]])
def test_a_value_of_the_wrong_shape_is_refused(store, index):
    x = store(np.zeros((3, 3)))
    with pytest.raises(sc.SliceError):
        sc.assign(x, index, np.ones((2, 3)))
    assert sc.copy(sc.assign(x, np.s_[1:], np.ones((2, 3))), np.s_[:, 0]).tolist() == [0, 1, 1]


def test_out(store):
    x, out = store(np.arange(4.0)), np.zeros(4)
    with pytest.raises(sc.SliceError, match="shape"):
        sc.copy_many(x, [..., "[1:]"], [out, out])
    assert not out.any()
    assert sc.copy(x, "[::-1]", out) is out
    assert out.tolist() == [3, 2, 1, 0]


def test_read_only_closed_and_unusual_datasets(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["null"], file["words"] = np.arange(3), h5py.Empty("f"), ["a", "bc"]
    zarr.save_array(tmp_path / "a.zarr", np.arange(3))
    with h5py.File(tmp_path / "a.h5") as file:
        dataset = file["x"]
        for x in (dataset, zarr.open_array(tmp_path / "a.zarr", mode="r")):
            with pytest.raises(sc.SliceError, match="read-only"):
                sc.assign(x, ..., 0)
        with pytest.raises(sc.SliceError, match="null"):
            sc.copy(file["null"], ...)
        assert sc.copy(file["words"], "[::-1]").tolist() == [b"bc", b"a"]
    with pytest.raises(sc.SliceError, match="closed"):
        sc.copy(dataset, ...)
