import array
import subprocess
import sys

import numpy as np
import pytest

import stridecut as sc
from tests.arrays.cases import assert_same, cases, check_functions
from tests.arrays.stand_ins import Exported, Standard


def test_functions_match_numpy_and_keep_the_kind():
    for case in cases(30):
        check_functions(case, Standard, lambda x: x.array)


@pytest.mark.parametrize("wrap", [Exported, Standard, memoryview])
def test_views_and_writes_use_the_objects_own_memory(wrap):
    values = np.arange(6.0)
    taken = sc.view(wrap(values), "[::-2]")
    assert np.shares_memory(getattr(taken, "array", taken), values)
    out = wrap(values[:3])
    assert sc.copy(wrap(values), "[::-2]", out) is out
    assert values.tolist() == [5, 3, 1, 3, 4, 5]


def test_buffers():
    assert_same(sc.copy(b"abcd", "[::-2]"), np.array([100, 98], "uint8"))
    assert sc.assign(bytearray(b"abcd"), "[::-2]", b"XY") == b"aYcX"
    assert sc.assign(array.array("h", [1, 2, 3]), "[:0:-1]", [8, 9]).tolist() == [1, 9, 8]
    assert_same(sc.copy(np.float32(2), None), np.array([2], "float32"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sc.copy([1, 2], 0), "list, which is not supported"),
        (lambda: sc.view("text", 0), "str, which is not supported"),
        (lambda: sc.grad(None, 0, (1,)), "not supported"),
        (lambda: sc.assign(b"ab", 0, 1), "read-only"),
        (lambda: sc.copy(b"ab", ..., b"cd"), "read-only"),
        (lambda: sc.copy(Exported(np.ones(2), (8, 0)), 0), "device type 8"),
        (lambda: sc.assign(bytearray(2), ..., Exported(np.ones(2), (2, 1))), "cuda:1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sc.SliceError, match=message):
        call()


def test_no_library_is_imported_to_recognise_an_array():
    code = (
        "import sys, stridecut as sc; sc.copy(b'ab', sc.op('flip', axes=[0]));"
        "print([m for m in ('torch', 'jax', 'dask', 'h5py', 'zarr', 'triton') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
