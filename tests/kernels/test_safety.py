import mmap
import os
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

import stridecut as sc
from stridecut.kernels.cpu import jit
from stridecut.kernels.cpu.emitter import emit_kernel
from stridecut.kernels.cpu.runtime import emit_runtime
from stridecut.kernels.cpu.tasks import copy_tasks, gradient_tasks
from stridecut.kernels.loops import plan_loops

PRELUDE = """
import os, sys, time, threading
import numpy as np, stridecut as sc
x = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
def check():
    assert np.array_equal(sc.copy(x, "[..., ::-1]"), x[..., ::-1])
def threads():
    return len(os.listdir("/proc/self/task"))
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")


def run(code, **environment):
    source = PRELUDE + textwrap.dedent(code)
    clean = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-c", source],
        env=clean | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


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


@on_linux
def test_a_forked_child_gets_workers_of_its_own():
    code = """
    sc.set_num_threads(3)
    check()
    threading.Thread(target=lambda: [check() for _ in range(200)], daemon=True).start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            check()
            os._exit(threads())
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(code) == ["3"] * 5


def test_exit_while_copies_are_running():
    code = """
    def forever():
        while True:
            sc.copy(x, "[..., ::-1]")
    for _ in range(3):
        threading.Thread(target=forever, daemon=True).start()
    check()
    print("done")
    """
    assert run(code) == ["done"]


@on_linux
def test_thread_limits_and_sleeping_workers():
    code = """
    before = set(os.listdir("/proc/self/task"))
    check()
    print(threads() - len(before))
    sc.set_num_threads(4)
    check()
    workers = set(os.listdir("/proc/self/task")) - before
    print(len(workers))
    while not all("(sleeping)" in open(f"/proc/self/task/{w}/status").read() for w in workers):
        time.sleep(0.01)  # never ends if an idle worker spins
    """
    assert run(code, OMP_NUM_THREADS="1") == ["0", "3"]
    pinned = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(sc.get_num_threads())"
    assert run(pinned) == ["1"]


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True, np.array([1, 2])])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(sc.SliceError, match="from 1 up"):
        sc.set_num_threads(count)


def test_a_one_off_small_copy_loads_no_compiler():
    code = """
    for index in ("[:100, :200, ::-1]", "[:200, :200, 0]", "[:4]"):
        sc.copy(x, index)
    print("llvmlite" in sys.modules)
    check()
    print("llvmlite" in sys.modules)
    """
    assert run(code) == ["False", "True"]


@pytest.mark.usefixtures("kernels")
def test_varying_sizes_share_kernels():
    jit.kernel_for.cache_clear()
    for size in range(100, 2100, 37):
        x = photo(size // 20, size)
        for index in (np.s_[..., ::-1], np.s_[:, 7:], np.s_[::2, ::2]):
            assert np.array_equal(sc.copy(x, index), x[index])
    assert 3 <= jit.kernel_for.cache_info().misses <= 9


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
def test_the_ir_is_portable(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine()
    x = photo()
    views = [x[..., ::-1], x[::2, ::2], x.transpose(2, 0, 1), x[..., 0].T, x[:, 0]]
    nests = [plan_loops(v.shape, v.copy().strides, v.strides, 1) for v in views]
    tasks = copy_tasks(nests, streaming=True)
    tasks += gradient_tasks(plan_loops((90, 40), (300, 2), (40, 1), 1), 27_000, False, False)
    machine_code = {"aarch64": 183, "x86_64": 62}[triple.partition("-")[0]]
    for module in [emit_runtime(triple), *[emit_kernel(task.pattern) for task in tasks]]:
        elf = jit.object_code(module, machine)
        assert (elf[:4], elf[18]) == (b"\x7fELF", machine_code)


@on_linux
@pytest.mark.parametrize("stage", ["importing", "unloading"])
def test_a_fork_waits_for_a_thread_that_is_in_the_compiler(stage):
    code = f"""
    import signal
    from stridecut.kernels.cpu import jit, transfers
    inside = threading.Event()
    def linger():
        if not inside.is_set():
            inside.set()
            time.sleep(0.3)
    def unload():
        transfers._plans.clear()
        transfers._latest.clear()
        jit.kernel_for.cache_clear()
    if unloading := {stage == "unloading"}:
        check()
    jit.llvm.ffi.register_lock_callback(linger, lambda: None)
    threading.Thread(target=unload if unloading else check).start()
    inside.wait()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        check()
        os._exit(0)
    print(os.waitpid(child, 0)[1])
    """
    assert run(code) == ["0"]
