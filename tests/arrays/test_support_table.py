"""The table in docs/arrays.md says what really happens."""

from pathlib import Path

import dask.array as da
import h5py
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import zarr

import stridecut as sc
from tests.arrays.stand_ins import DeviceArray, Exported, Standard

PAGE = Path(__file__).parents[2] / "docs" / "arrays.md"
TABLE = PAGE.read_text("utf-8").split("## What works on what")[1].split("\n## ")[0]
ROWS = [line.strip("| ").split(" | ") for line in TABLE.splitlines() if line.startswith("| ")][1:]


@pytest.fixture
def makers(request, tmp_path):
    def cuda_tensor(values):
        return torch.from_numpy(values).to(request.getfixturevalue("gpu"))

    def cuda_array(values):
        request.getfixturevalue("streams")
        return DeviceArray(values)

    with h5py.File(tmp_path / "arrays.h5", "w") as file:
        yield {
            "NumPy": np.asarray,
            "PyTorch, CPU": torch.from_numpy,
            "PyTorch, CUDA": cuda_tensor,
            "JAX": jnp.asarray,
            "Dask": da.from_array,
            "h5py": lambda values: file.create_dataset(None, data=values),
            "Zarr": zarr.array,
            "DLPack with an array namespace, CPU": Standard,
            "DLPack with an array namespace, CUDA": cuda_array,
            "Other DLPack or buffer object, CPU": Exported,
        }


def listed(x):
    return (
        x.tolist() if isinstance(x, torch.Tensor) else np.asarray(getattr(x, "array", x)).tolist()
    )


def test_the_table_has_a_row_for_each_kind(makers):
    assert [row[0] for row in ROWS] == list(makers)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_row(row, makers):
    make = makers[row[0]]
    x = make(np.arange(3, dtype="float32"))

    def kind(call, expected):
        try:
            result = call()
        except sc.NotExpressibleError:
            return "no"
        assert listed(result) == expected
        return {np.ndarray: "NumPy", type(x): "same kind"}[type(result)]

    def takes_out(call, expected):
        zeros = np.zeros_like(expected, "float32")
        out = zeros if row[0] in ("h5py", "Zarr") else make(zeros)
        return (
            "no" if kind(lambda: call(out), expected) == "no" else listed(out) == expected and "yes"
        )

    copies = [
        lambda out=None: sc.copy(x, "[::-1]", out),
        lambda out=None: sc.copy_many(x, ["[::-1]"], None if out is None else [out])[0],
        lambda out=None: sc.grad(x, "[::-1]", (3,), out),
        lambda out=None: sc.copy(x, "[::-1]", out, dtype="float32", scale=1, shift=0),
        lambda out=None: sc.stack([x] * 3, [2, 1, 0], out, scale=1),
    ]
    assert kind(lambda: sc.view(x, "[1:]"), [1, 2]) == row[1]
    assert kind(lambda: sc.view(x, "[::-1]"), [2, 1, 0]) == row[2]
    assert {kind(call, [2, 1, 0]) for call in copies} == {row[3]}
    assert {takes_out(call, [2, 1, 0]) for call in copies} == {row[4]}

    def windows(out=None):
        return sc.windows(x, [1, -1], 2, out, fill=9, scale=2)

    assert kind(windows, [[2, 4], [9, 0]]) == row[3]
    assert takes_out(windows, [[2, 4], [9, 0]]) == row[4]
    assigned = sc.assign(x, "[::-2]", 7)
    assert listed(assigned) == [7, 1, 7]
    assert listed(x) == {"in place": [7, 1, 7], "new array": [0, 1, 2]}[row[5]]
    assert (assigned is x) == (row[5] == "in place")
