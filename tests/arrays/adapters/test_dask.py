import dask
import dask.array as da
import numpy as np
import pytest

import stridecut as sc
from tests.arrays.adapters.batch_cases import check_casts, window_cases
from tests.arrays.cases import assert_same, cases, check_functions


def compute(x):
    assert isinstance(x, da.Array)
    result = np.asarray(x.compute(scheduler="synchronous"))
    assert (result.shape, result.dtype) == (x.shape, x.dtype)
    return result


def test_functions_match_numpy():
    for case in cases(25):
        check_functions(case, lambda x: da.from_array(x, chunks=3), compute)


def test_casts_stacks_and_windows_match_numpy():
    rng = np.random.default_rng(0)
    for case in cases(20):
        check_casts(case, lambda x: da.from_array(x, chunks=3), compute, rng)
    with dask.config.set({"array.chunk-size": 200}):
        for case in window_cases(40):
            case.check(lambda x: da.from_array(x, chunks=4), compute)


@pytest.mark.parametrize("index", [np.s_[::-1], np.s_[5:1:-2], np.s_[3::-3], np.s_[None, 3]])
def test_chunks_may_be_uneven_or_empty(index):
    x = da.from_array(np.arange(7), chunks=((0, 3, 0, 1, 3, 0),))
    assert_same(compute(sc.copy(x, index)), np.arange(7)[index])
    assert compute(sc.windows(x, [2, 5], 3, fill=9)).tolist() == [[2, 3, 4], [5, 6, 9]]


def test_a_stack_of_crops_has_few_chunks():
    x = da.arange(100, chunks=10)
    stacked = sc.stack([x] * 9, [np.s_[at : at + 8] for at in range(9)])
    assert (stacked.numblocks, compute(stacked)[:, -1].tolist()) == ((9, 1), [*range(7, 16)])


def test_objects_are_picked_and_copied():
    x = da.from_array(np.array([{"a"}, None, "b"]), chunks=2)
    assert sc.copy(x, "[::-1]").compute().tolist() == ["b", None, {"a"}]
    assert sc.copy(x, 0).compute() == {"a"}


class Recorded:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim
        self.chunks_read = []

    def __getitem__(self, index):
        self.chunks_read.append((index[0].start // 10, index[1].start // 10))
        return self.array[index]


def test_only_the_chunks_needed_are_read_and_only_when_computed():
    values = np.arange(10_000).reshape(100, 100)
    store = Recorded(values)
    x = da.from_array(store, chunks=10, meta=values[:0, :0])
    results = sc.copy_many(x, ["[95::-40, 12]", "[55, 19:9:-2]"])
    sc.grad(sc.assign(sc.view(x, "[::-1]"), "[0]", 1), "[1:]", (101, 100))
    assert store.chunks_read == []
    first, second = dask.compute(*results, scheduler="synchronous")
    assert_same(first, values[95::-40, 12])
    assert_same(second, values[55, 19:9:-2])
    assert sorted(store.chunks_read) == [(1, 1), (5, 1), (9, 1)]
    store.chunks_read.clear()
    patches = sc.windows(x, [[8, 2], [9, 3], [97, 97]], (4, 4), fill=0, dtype="f4", scale=2)
    assert store.chunks_read == []
    assert compute(patches)[:, 0, 0].tolist() == [1604, 1806, 19594]
    assert sorted(store.chunks_read) == [(0, 0), (1, 0), (9, 9)]


def test_assign_keeps_the_value_as_it_was_and_other_arrays_as_they_are():
    x, value = da.zeros(4, chunks=2), np.arange(4.0)
    earlier = sc.view(x, ...)
    assert sc.assign(x, "[::-1]", value) is x
    value[:] = 9
    assert (compute(x).tolist(), compute(earlier).tolist()) == ([3, 2, 1, 0], [0] * 4)


def test_a_copy_shares_no_memory_and_keeps_masks():
    values = np.ma.masked_equal(np.arange(4), 1)
    assert sc.copy(da.from_array(values, chunks=2), "[::-1]").compute().tolist() == [3, 2, None, 0]
    assert sc.assign(da.zeros(4), "[::-1]", values).compute().tolist() == [3, 2, None, 0]
    assert sc.windows(da.from_array(values, chunks=2), [1], 4, fill=7).compute().tolist() == [
        [None, 2, 3, 7]
    ]
    plain = da.from_array(np.arange(4), chunks=4).persist()
    assert not np.shares_memory(compute(sc.copy(plain, "[1:]")), next(iter(plain.dask.values())))


def test_on_a_cluster_of_processes():
    distributed = pytest.importorskip("distributed")
    Client, LocalCluster = distributed.Client, distributed.LocalCluster
    values = np.arange(240).reshape(12, 20)
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health check's port
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster, Client(cluster):
        x = da.from_array(values, chunks=5).persist()
        taken = sc.copy(x, sc.op("onnx.Slice", starts=[-1], ends=[2], axes=[1], steps=[-3]))
        spread = sc.grad(taken, "[:, :2:-3]", x.shape)
        patch = sc.windows(x, [[3, 18]], (4, 3), fill=0)
        found = dask.compute(taken, spread, sc.assign(x, "[:, :2:-3]", 0), patch)
    assert_same(found[3][0], np.pad(values[3:7, 18:], [(0, 0), (0, 1)]))
    assert_same(found[0], values[:, :2:-3])
    assert_same(found[1] + found[2], values)
    assert not found[2][:, :2:-3].any()


def test_refusals():
    x = da.arange(4)
    with pytest.raises(sc.SliceError, match="compute_chunk_sizes"):
        sc.copy(x[x > 1], "[1:]")
    with pytest.raises(sc.NotExpressibleError, match="lazy"):
        sc.copy(x, ..., np.zeros(4))
    with pytest.raises(sc.SliceError, match="broadcast"):
        sc.assign(x, "[1:]", x)
    with pytest.raises(sc.SliceError, match="cannot be converted"):
        sc.assign(x, "[:2]", np.array([1, np.nan]))
    with pytest.raises(sc.SliceError, match="item 1: index 3"):
        sc.stack([x, x[:2]], 3)
