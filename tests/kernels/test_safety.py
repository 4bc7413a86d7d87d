import mmap
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

import stridecut as sc
from stridecut.kernels.cpu import jit, library, threads
from stridecut.kernels.cpu.emitter import emit_kernel
from stridecut.kernels.cpu.entry import Host, emit_entry
from tests.kernels.processes import on_linux


def photo(height=700, width=900):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("shift", [1, 3, 7])
@pytest.mark.usefixtures("kernels", "streaming")
def test_unaligned_data(shift):
    raw = np.random.default_rng(0).integers(0, 256, (2, 8 * 20_000 + shift), np.uint8)
    x, out = (row[shift:].view(np.int64) for row in raw)
    assert not x.flags.aligned
    assert np.array_equal(sc.copy(x, "[::-1]", out), x[::-1])


@on_linux
@pytest.mark.usefixtures("kernels")
def test_offsets_past_4_gib():
    memory = mmap.mmap(-1, 5 * 2**30, flags=mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    x = np.frombuffer(memory, np.uint8).reshape(160, -1)
    value = photo(160, 1000).reshape(160, -1)
    sc.assign(x, "[::-1, -6000::2]", value)
    assert np.array_equal(x[::-1, -6000::2], value)
    assert np.array_equal(sc.copy(x, "[::-1, -6000::2]"), value)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_many_calling_threads(threads):
    def work(seed):
        x = photo(600 + seed, 700)
        indices = [np.s_[..., ::-1], np.s_[::-1, ::-1], np.s_[:, 5:-5]]
        return all(np.array_equal(sc.copy(x, i), x[i]) for i in indices * 4)

    sc.set_num_threads(threads)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(work, range(8)))
    finally:
        sc.set_num_threads(None)


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True, np.array([1, 2]), np.array(2.0)])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(sc.SliceError, match="from 1 up"):
        sc.set_num_threads(count)


def test_new_arrays_are_not_leaked(monkeypatch):
    x = photo(40, 40).astype([("a", "u1")])
    forget_kernels(monkeypatch)
    sc.copy(x, "[..., ::-1]")
    monkeypatch.setattr(library, "MAX_KERNELS", 1)
    references = sys.getrefcount(x.dtype), sys.getrefcount(x)
    tracemalloc.start()
    for _ in range(1000):
        sc.copy(x, np.s_[..., ::-1])
        sc.copy_many(x, [np.s_[:, ::-1]] * 2)  # which has no kernel
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 20_000
    assert (sys.getrefcount(x.dtype), sys.getrefcount(x)) == references


def test_no_memory_beyond_the_output():
    x, out = photo(), photo()
    for _ in range(2):
        tracemalloc.start()
        sc.copy(x, "[..., ::-1]", out)
        sc.assign(out, "[::2]", x[::2])
        sc.assign(out, "[::2]", out[1::2])
        sc.grad(x[::2], "[::2]", x.shape, out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes // 20


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"])
def test_the_ir_is_portable(triple, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine()
    x = photo()
    forget_kernels(monkeypatch)
    for view in [x[..., ::-1], x[::2, ::2], x.transpose(2, 0, 1), x[..., 0].T, x[:, 0]]:
        sc.copy(view)
    sc.grad(x[:, ::2], "[:, ::2]", x.shape)
    sc.copy(x, dtype="float16", scale=[1, 2, 3])
    sc.copy(np.ones((400, 17), np.float16)[:, ::-1].T[:3].T, dtype="float32")  # one element a store
    sc.copy(np.ones(999, np.float16), ..., np.ones(1998, np.float32)[::2], dtype="float32")
    machine_code = {"aarch64": 183, "x86_64": 62}[triple.partition("-")[0]]
    assert len(library.kernels) > 6
    for module in [emit_entry(triple, Host(*[8] * 5)), *map(emit_kernel, library.kernels)]:
        elf = jit.object_code(module, machine)
        assert (elf[:4], elf[18]) == (b"\x7fELF", machine_code)


def forget_kernels(monkeypatch):
    library.plans.clear()
    monkeypatch.setattr(library, "kernels", {})


def test_new_bounds_need_few_plans_and_fewer_kernels(kernels, monkeypatch):
    forget_kernels(monkeypatch)
    x, rng = photo(), np.random.default_rng(1)
    for top, left, height, width in rng.integers(50, 300, (300, 4)).tolist():
        box = x[top : top + height, left : left + width]
        for view in (box[:, ::-1], box[..., ::-1], box[::2, ::2], box.transpose(2, 0, 1), box):
            assert np.array_equal(sc.copy(view), view)
    assert kernels.count(True) == 1500
    assert len(library.plans) <= 50
    assert len(library.kernels) <= 12


def test_numpy_takes_new_patterns_once_the_kernels_are_too_many(kernels, monkeypatch):
    forget_kernels(monkeypatch)
    monkeypatch.setattr(library, "MAX_KERNELS", 1)
    x = photo()
    for index in (np.s_[..., ::-1], np.s_[::2, ::2], np.s_[:, ::-1]):
        assert np.array_equal(sc.copy(x, index), x[index])
    assert len(library.kernels) == kernels.count(True) == 1


@pytest.mark.parametrize("rank", [18, 40])
def test_many_short_axes(rank):
    shape = (2,) * 18 + (1,) * (rank - 18)
    x = np.arange(2**18, dtype=np.float32).reshape(shape)
    assert np.array_equal(sc.copy(x.T), x.T)


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, 48),
        (
            {
                "proc/self/cgroup": "0::/pod/box\n",
                "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
                "sys/fs/cgroup/pod/box/cpu.max": "400000 100000\n",
            },
            1,
        ),
        (
            {
                "proc/self/cgroup": "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000\n",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            },
            2,
        ),
        ({}, 48),
    ],
)
def test_threads_keep_within_the_containers_quota(files, cpus, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_SYSTEM", tmp_path)
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    monkeypatch.setattr("os.process_cpu_count", lambda: 48)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert sc.get_num_threads() == cpus


def test_the_cache_size_is_the_machines(tmp_path, monkeypatch):
    for level, size in enumerate(["48K", "2048K", "107520K"]):
        folder = tmp_path / f"sys/devices/system/cpu/cpu0/cache/index{level}"
        folder.mkdir(parents=True)
        (folder / "size").write_text(size + "\n")
    monkeypatch.setattr(threads, "_SYSTEM", tmp_path)
    assert threads.cache_bytes.__wrapped__() == 105 * 2**20
