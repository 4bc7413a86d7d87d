"""`.npz`, HDF5 and Zarr as inputs."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import stridecut as sc
from stridecut.files import datasets, writing
from tests.arrays.cases import assert_same, cases
from tests.files.outcomes import refused


def save_hdf5(arrays, chunked):
    with pytest.importorskip("h5py").File("in", "w", userblock_size=512 * chunked) as file:
        for name, x in arrays.items():
            chunks = (
                tuple(min(3, size) for size in x.shape) if chunked and x.ndim and x.size else None
            )
            file.create_dataset(name, data=x, chunks=chunks, compression=chunks and "gzip")


def save_zarr(arrays, version):
    group = pytest.importorskip("zarr").open_group("in", mode="w", zarr_format=version)
    for name, x in arrays.items():
        group.create_array(name, data=x, chunks=(5,) * x.ndim)


def save_npz(arrays, write):
    with open("in", "wb") as file:
        write(file, **{name: np.array(x, order="F") for name, x in arrays.items()})


@pytest.fixture(
    params=[
        (save_npz, np.savez), (save_npz, np.savez_compressed), (save_hdf5, False),
        (save_hdf5, True), (save_zarr, 2), (save_zarr, 3),
    ],
    ids=["npz", "compressed npz", "hdf5", "chunked hdf5", "zarr 2", "zarr 3"],
)  # fmt: skip
def save(request):
    return lambda arrays: request.param[0](arrays, request.param[1])


def test_slices_match_numpy(save, monkeypatch):
    monkeypatch.setattr(writing, "TILE_BYTES", 100)
    monkeypatch.setattr(datasets, "_LARGE_CHUNK_BYTES", 100)
    named = {f"group/{at}": case for at, case in enumerate(cases(10))}
    save({name: case.input() for name, case in named.items()})
    for name, case in named.items():
        sc.files.cut("in", case.spec, "out.npy", name)
        assert_same(np.load("out.npy"), case.of(case.input()))


def test_a_whole_file_is_listed_and_cut_by_rules(save, cli):
    save({"a/b": np.arange(6, dtype=">f4").reshape(2, 3), "c": np.arange(3)})
    assert [tensor[:2] for tensor in sc.files.list_tensors("in")] == [("a/b", (2, 3)), ("c", (3,))]
    refused(cli("cut", "in", "[0]", "-t", "a", "-o", "out.npy"), "Some are 'a/b', 'c'")
    assert cli("cut", "in", "--rule", "a/*=[:, ::-2]", "-o", "all.safetensors").status == 0
    sc.files.cut("all.safetensors", ..., "out.npy", "a/b")
    assert_same(np.load("out.npy"), np.array([[2, 0], [5, 3]], "<f4"))
    assert sc.files.cut("in", "[0]", "out.npy", "/a/b").shape == (3,)


def test_a_zarr_array_alone_and_a_damaged_chunk(cli):
    pytest.importorskip("zarr").create_array("x.zarr", data=np.arange(1, 9), chunks=(4,))
    Path("x.zarr/c/1").write_bytes(b"damaged")
    refused(cli("cut", "x.zarr", "[3:]", "-o", "out.npy"), "cannot read 'x.zarr'")
    assert cli("cut", "x.zarr", "[:3]", "-o", "out.npy").status == 0
    assert np.load("out.npy").tolist() == [1, 2, 3]


def test_what_has_no_fixed_size_is_refused_but_spoils_nothing_else(cli):
    h5py = pytest.importorskip("h5py")
    with h5py.File("in.h5", "w") as file:
        file["words"], file["null"], file["x"] = ["a", "bc"], h5py.Empty("f"), np.arange(3)
        file["broken"] = h5py.SoftLink("/gone")
    refused(cli("cut", "in.h5", "[0]", "-t", "words", "-o", "out.npy"), "strings of any length")
    refused(cli("cut", "in.h5", "--rule", "x=[0]", "-o", "out.safetensors"), "null")
    np.savez("in.npz", objects=np.array([None]), x=np.arange(3))
    refused(cli("cut", "in.npz", "[0]", "-t", "objects", "-o", "out.npy"), "never loaded")
    for source in ("in.h5", "in.npz"):
        assert sc.files.cut(source, "[1:]", "x.npy", "x").shape == (2,)


def test_other_archives_and_truncated_hdf5_are_refused(cli):
    with zipfile.ZipFile("in.pt", "w") as archive:
        archive.writestr("data.pkl", b"")
    refused(cli("cut", "in.pt", "[0]", "-o", "out.npy"), "no .npy file")
    save_hdf5({"x": np.arange(999)}, False)
    Path("in").write_bytes(Path("in").read_bytes()[:-99])
    refused(cli("cut", "in", "[0]", "-o", "out.npy"), "truncated")


def test_a_linked_hdf5_group_is_read_under_every_name(monkeypatch):
    h5py = pytest.importorskip("h5py")
    with h5py.File("in", "w") as file:
        file["g/x"], file[b"caf\xe9"] = np.arange(3), np.arange(2)
        file["alias"], file["soft"], file["g/up"] = file["g"], h5py.SoftLink("/g"), file["/"]
    written = sc.files.cut_checkpoint("in", {"*": "[1:]"}, "out.safetensors")
    assert [tensor.name for tensor in written] == ["alias/x", "caf\udce9", "g/x", "soft/x"]
    monkeypatch.setattr(datasets, "MAX_GROUP_ALIASES", 1)
    with pytest.raises(sc.SliceError, match="extra names"):
        sc.files.list_tensors("in")


def test_the_file_that_holds_a_dataset_s_elements_is_an_input(cli):
    np.save("raw.npy", np.arange(4, dtype="i8"))
    with pytest.importorskip("h5py").File("in", "w") as file:
        file.create_dataset("x", (4,), "i8", external=[("raw.npy", 128, 32)])
    refused(cli("cut", "in", "[:1]", "-o", "raw.npy"), "is also an input")


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_group_is_read_as_it_is_now(version):
    zarr = pytest.importorskip("zarr")
    save_zarr({"a": np.arange(3)}, version)
    zarr.consolidate_metadata("in")
    group = zarr.open_group("in", use_consolidated=False)
    group["a"].append(np.arange(2))
    group.create_array("g/b", data=np.arange(2))
    assert [tensor[:2] for tensor in sc.files.list_tensors("in")] == [("a", (5,)), ("g/b", (2,))]
    assert sc.files.cut("in", ..., "out.npy", "a").shape == (5,)


def test_a_damaged_zarr_array_is_not_left_out(cli):
    save_zarr({"a": np.arange(3), "b": np.arange(3)}, 3)
    Path("in/b/zarr.json").write_text('{"zarr_format": 3, "node_type": "array"}')
    refused(cli("cut", "in", "--rule", "a=[:1]", "-o", "out.safetensors"), "cannot read")


def test_fields_out_of_order_are_refused(cli):
    dtype = np.dtype({"names": ["a", "b"], "formats": ["i4", "f8"], "offsets": [8, 0]})
    save_hdf5({"x": np.zeros(3, dtype)}, chunked=False)
    refused(cli("cut", "in", "[:1]", "-o", "out.npy"), "out of order")
