from itertools import count

import h5py
import numpy as np
import pytest
import zarr

import stridecut as sc
from tests.arrays.cases import assert_same, cases, check_functions


@pytest.fixture(params=["h5py", "zarr"])
def store(request, tmp_path):
    if request.param == "zarr":
        yield lambda x: zarr.create_array({}, data=x, chunks=(4,) * x.ndim)
    else:
        names = map(str, count())
        with h5py.File(tmp_path / "arrays.h5", "w") as file:
            yield lambda x: file.create_dataset(next(names), data=x)


def test_functions_match_numpy(store):
    for case in cases(15):
        check_functions(case, store, lambda x: np.asarray(x[...]))


@pytest.mark.parametrize(
    ("specs", "sizes_read"),
    [
        ([np.s_[9:2:-3, 4]], [3]),
        ([np.s_[::2, 1::4], np.s_[10::-2, 3::4], np.s_[0:0]], [6 * 6]),
        ([np.s_[3, ::-1], np.s_[7, :]], [24]),
        ([np.s_[:2, :2], np.s_[-2:, -2:]], [4, 4]),
    ],
)
def test_only_the_needed_region_is_read_once(store, monkeypatch, specs, sizes_read):
    values = np.arange(144).reshape(12, 12)
    x, sizes = store(values), []
    read = type(x).__getitem__

    def record(self, index):
        sizes.append((region := read(self, index)).size)
        return region

    monkeypatch.setattr(type(x), "__getitem__", record)
    for found, spec in zip(sc.copy_many(x, specs), specs, strict=True):
        assert type(found) is np.ndarray
        assert found.flags.c_contiguous
        assert_same(found, values[spec])
    assert sizes == sizes_read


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
