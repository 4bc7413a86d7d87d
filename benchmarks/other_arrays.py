"""Other arrays and files, each beside its library's own way: python -m benchmarks.other_arrays"""

import tempfile
from functools import partial
from pathlib import Path

import dask.array
import h5py
import jax
import numpy as np
import zarr

import stridecut as sc
from benchmarks.timing import print_table, race

INDEX = np.s_[7:-7:2, :, ::-1]
FORWARD = np.s_[7:-7:2]


def forward_then_flip(stored):
    return stored[FORWARD][..., ::-1].copy()


def jobs(x, folder):
    """Yield a name, our way and the library's, which both return the result."""
    resident = jax.numpy.array(x)
    yield (
        "JAX, eager",
        lambda: sc.copy(resident, INDEX).block_until_ready(),
        lambda: resident[INDEX].block_until_ready(),
    )
    lazy = dask.array.from_array(x, chunks=(-(-len(x) // 4), -1, -1))
    yield (
        "Dask",
        lambda: sc.copy(lazy, INDEX).compute(),
        lambda: np.ascontiguousarray(lazy[INDEX].compute()),
    )
    with h5py.File(folder / "x.h5", "w") as file:
        dataset = file.create_dataset("x", data=x)
        yield "h5py", partial(sc.copy, dataset, INDEX), partial(forward_then_flip, dataset)
    chunked = zarr.array(x, chunks=lazy.chunksize)
    yield "Zarr", partial(sc.copy, chunked, INDEX), partial(forward_then_flip, chunked)
    yield "a buffer", partial(sc.copy, x.data, INDEX), lambda: np.asarray(x.data)[INDEX].copy()
    source, target = folder / "x.npy", folder / "y.npy"
    np.save(source, x)

    def cut():
        sc.files.cut(source, INDEX, target)
        return np.load(target, "r")

    def save():
        np.save(target, np.load(source, "r")[INDEX])
        return np.load(target, "r")

    yield "`cut`, beside `np.save`", cut, save


def main():
    rows = {}
    for shape in ((61, 67, 3), (4001, 5003, 3)):
        x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        with tempfile.TemporaryDirectory() as folder:
            for name, ours, theirs in jobs(x, Path(folder)):
                assert all(np.array_equal(way(), x[INDEX]) for way in (ours, theirs)), name
                times = race({"ours": ours, "theirs": theirs}, rounds=3)
                rows.setdefault(name, [name]).extend(
                    [times["ours"] * 1e3, times["theirs"] / times["ours"]]
                )
    print_table(["array", "12 KB: ms", "ratio", "60 MB: ms", "ratio"], rows.values())


if __name__ == "__main__":
    main()
