"""JAX, Dask, h5py and Zarr, each beside its library's own way: python -m benchmarks.other_arrays

A job is given a new offset on every call. The ratio is the library's time over ours.
"""

import itertools
import tempfile
from pathlib import Path

import dask.array
import h5py
import jax
import numpy as np
import zarr

import stridecut as sc
from benchmarks.timing import print_table, race

SIDE, PATCH = 2011, 24
STARTS = np.random.default_rng(1).integers(0, SIDE // 2, (300, 2))


def crop(at):
    return np.s_[at : at + 61, 5:72]


def mirrored(at):
    return np.s_[at : at + SIDE // 2, ::-1]


def each_window(x, at):
    return [x[a : a + PATCH, b : b + PATCH] for a, b in (STARTS + at).tolist()]


def our_windows(x, at):
    return sc.windows(x, STARTS + at, (PATCH, PATCH))


def jax_jobs(values):
    """Each of these yields a name, our way and the library's, which return the same."""
    x = jax.numpy.array(values)
    for name, index in (("small crop", crop), ("8 MB mirrored", mirrored)):
        yield (
            f"JAX, eager: {name}",
            lambda at, index=index: sc.copy(x, index(at)).block_until_ready(),
            lambda at, index=index: x[index(at)].block_until_ready(),
        )
    gather = jax.jit(jax.vmap(lambda x, at: jax.lax.dynamic_slice(x, at, (PATCH,) * 2), (None, 0)))
    yield (
        "JAX: 300 windows, beside a jitted vmap",
        lambda at: our_windows(x, at).block_until_ready(),
        lambda at: gather(x, STARTS + at).block_until_ready(),
    )


def dask_jobs(values):
    x = dask.array.from_array(values, chunks=500)
    yield "Dask: small view, not computed", lambda at: sc.view(x, crop(at)), lambda at: x[crop(at)]
    for name, index in (("small crop", crop), ("8 MB mirrored", mirrored)):
        yield (
            f"Dask: {name}",
            lambda at, index=index: sc.copy(x, index(at)).compute(),
            lambda at, index=index: np.ascontiguousarray(x[index(at)].compute()),
        )
    yield (
        "Dask: 300 windows",
        lambda at: our_windows(x, at).compute(),
        lambda at: np.stack(dask.compute(*each_window(x, at))),
    )


def stored_jobs(kind, x):
    def halved(at):
        return np.s_[at : at + SIDE // 2 : 2, ::2]

    def write(at, value, index):
        x[index(at)] = value
        return x

    def rows(at):
        return np.s_[at : at + SIDE // 2]

    yield f"{kind}: small crop", lambda at: sc.copy(x, crop(at)), lambda at: x[crop(at)]
    yield f"{kind}: every second pixel", lambda at: sc.copy(x, halved(at)), lambda at: x[halved(at)]
    yield (
        f"{kind}: 8 MB mirrored",
        lambda at: sc.copy(x, mirrored(at)),
        lambda at: x[rows(at)][:, ::-1].copy(),
    )
    yield (
        f"{kind}: 300 windows",
        lambda at: our_windows(x, at),
        lambda at: np.stack(each_window(x, at)),
    )
    for name, value, index in (
        ("write a small crop", np.ones((61, 67), "f4"), crop),
        ("fill 8 MB", 2.5, rows),
    ):
        yield (
            f"{kind}: {name}",
            lambda at, value=value, index=index: sc.assign(x, index(at), value),
            lambda at, value=value, index=index: write(at, value, index),
        )


def with_new_offsets(job):
    offsets = itertools.cycle(
        np.random.default_rng(2).integers(SIDE // 2 - PATCH, size=9999).tolist()
    )
    return lambda: job(next(offsets))


def main():
    values, rows = np.random.default_rng(0).random((SIDE, SIDE), "float32"), []
    with tempfile.TemporaryDirectory() as folder, h5py.File(Path(folder, "x.h5"), "w") as file:
        for name, ours, theirs in itertools.chain(
            jax_jobs(values),
            dask_jobs(values),
            stored_jobs("h5py", file.create_dataset("plain", data=values)),
            stored_jobs("h5py, chunked", file.create_dataset("x", data=values, chunks=(128, 128))),
            stored_jobs(
                "Zarr", zarr.create_array(Path(folder, "z"), data=values, chunks=(256, 256))
            ),
        ):
            assert np.array_equal(np.array(ours(7)), np.array(theirs(7))), name
            times = race({"ours": with_new_offsets(ours), "own": with_new_offsets(theirs)}, 3)
            rows.append([name, times["ours"] * 1e3, times["own"] / times["ours"]])
    print_table(["work", "stridecut: ms", "ratio"], rows)


if __name__ == "__main__":
    main()
