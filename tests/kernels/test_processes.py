"""First uses, forks, signals and exits, each in a process of its own."""

import subprocess
import sys

import pytest

from tests.kernels.processes import on_linux, run


def test_the_compiler_is_loaded_only_once_it_has_been_earned():
    code = """
    for _ in range(20):
        sc.copy(x, np.s_[10:-10, 10:-10])
    check()
    print(compiled(), "stridecut.symbolic" in sys.modules)
    for _ in range(100):
        check()
    from stridecut.kernels.cpu import library
    print(len(library.kernels))
    sc.copy(x, np.s_[:100:2, ::2])
    print(len(library.kernels))
    for _ in range(300):
        sc.copy(x, np.s_[:100:2, ::2])
    print(len(library.kernels))
    """
    assert run(code, STRIDECUT_COMPILE="") == ["False", "False", "1", "1", "2"]


@pytest.mark.parametrize(
    "job",
    [
        "sc.copy(x, np.s_[:99, :99, ::-1], np.empty((99, 99, 3), 'u1'))",
        "sc.assign(x, np.s_[:99, :99, ::-1], x[-99:, -99:].copy())",
        "sc.copy_many(x, [np.s_[:99, ::-1]] * 3)",
        "sc.grad(x[:99], np.s_[..., ::-1], (99, 900, 3))",
        "sc.stack([x, x], np.s_[:99], dtype='float32', scale=2)",
        "sc.windows(x, [[-1, 5], [7, 7]] * 50, (24, 24), fill=0)",
    ],
    ids=lambda job: job.partition("(")[0],
)
def test_every_function_earns_its_kernels(job):
    code = f"""
    for _ in range(20_000):
        {job}
        if compiled():
            break
    print(bool(sys.modules["stridecut.kernels.cpu.library"].kernels))
    """
    assert run(code, STRIDECUT_COMPILE="auto") == ["True"]


def test_compiling_can_be_forced_or_forbidden():
    assert run("check(); print(compiled())", STRIDECUT_COMPILE="Always ") == ["True"]
    many = "[check() for _ in range(60)]; sc.copy(x, dtype='f4'); print(compiled())"
    assert run(many, STRIDECUT_COMPILE="never") == ["False"]
    with pytest.raises(AssertionError, match="STRIDECUT_COMPILE 'alway'; did you mean 'always'"):
        run("check()", STRIDECUT_COMPILE="alway")


@on_linux
def test_a_forked_child_keeps_a_thread_count_that_was_set():
    code = """
    sc.set_num_threads(3)
    check()
    threading.Thread(target=lambda: [check() for _ in range(200)], daemon=True).start()
    for _ in range(5):
        print(in_child(lambda: check() or threads()))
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
    time.sleep(0.1)  # for the system to forget the thread that compiled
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


@on_linux
def test_a_fork_meets_no_worker_and_its_child_uses_one_thread():
    code = """
    import warnings
    os.process_cpu_count = lambda: 4
    from stridecut.kernels.cpu import threads as machine
    machine._quota = lambda: 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(20):
            check()
            assert threads() >= 4
            assert in_child(lambda: check() or threads()) == 1
    print(len(caught), sc.get_num_threads())
    """
    assert run(code) == ["0", "4"]


def test_a_spawned_worker_uses_one_thread():
    code = """
    import multiprocessing
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        print(workers.apply(sc.get_num_threads))
    """
    assert run(code) == ["1"]


def test_threads_follow_pythons_cpu_count():
    assert run("print(sc.get_num_threads())", PYTHON_CPU_COUNT="1") == ["1"]


@on_linux
@pytest.mark.parametrize("module", ["dispatch", "symbolic/expr", "emitter", "pool"])
@pytest.mark.parametrize("first", ["check(); sc.expr('n')", "import stridecut.symbolic; check()"])
def test_a_fork_waits_for_a_thread_that_is_loading(module, first):
    code = f"""
    inside = threading.Event()
    def linger(event, details):
        if event == "exec" and details[0].co_filename.endswith("{module}.py"):
            inside.set()
            time.sleep(0.2)
    def use():
        {first}
    sys.addaudithook(linger)
    threading.Thread(target=use).start()
    inside.wait()
    print(in_child(use))
    """
    assert run(code) == ["0"]


def test_first_uses_from_many_threads():
    code = """
    from concurrent.futures import ThreadPoolExecutor
    sys.setswitchinterval(1e-6)
    uses = [check, lambda: sc.expr("n + 1"), lambda: sc.copy(x, "[::2]"), lambda: sc.onnx.Slice]
    with ThreadPoolExecutor(8) as pool:
        print(len(list(pool.map(lambda use: use(), uses * 2))))
    """
    assert run(code) == ["8"]


@on_linux
def test_ctrl_c_inside_the_compiler_leaves_the_process_sound():
    code = """
    import gc, itertools
    from llvmlite.binding import ffi
    def interrupted_at(point):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = itertools.count()
        ffi.register_lock_callback(
            lambda: None, lambda: next(calls) == point and os.kill(os.getpid(), signal.SIGINT)
        )
        try:
            check()
        except KeyboardInterrupt:
            gc.collect()
            return check() or 7
    print(*[in_child(lambda: interrupted_at(point)) for point in range(0, 60, 12)])
    """
    assert run(code) == ["7"] * 5


@on_linux
@pytest.mark.parametrize("before", ["", "sc.copy(x, np.s_[::2, ::2])"], ids=["at once", "later"])
def test_numpy_takes_over_where_executable_memory_is_denied(before):
    code = f"""
    import ctypes
    {before}
    refused = ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # PR_SET_MDWE
    check()
    check()
    print(refused)
    """
    if run(code) != ["0"]:
        pytest.skip("this system cannot deny it")


def test_a_copy_may_compile_while_its_thread_is_loading():
    """As one in a signal's handler or a fork's hook may."""
    assert run("with sc.lazy.LOCK: check(); print(compiled())") == ["True"]


@on_linux
def test_a_signal_does_not_cut_short_a_forks_wait():
    code = """
    inside, done = threading.Event(), []
    def load():
        with sc.lazy.LOCK:
            inside.set()
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            time.sleep(0.2)
            done.append(1)
    signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
    threading.Thread(target=load).start()
    inside.wait()
    print(in_child(lambda: len(done)))
    """
    assert run(code) == ["1"]


def test_a_spawned_worker_uses_one_thread_while_it_imports_its_script(tmp_path):
    (tmp_path / "main.py").write_text(
        "import multiprocessing, stridecut as sc\n"
        "if __name__ != '__main__': print(sc.get_num_threads())\n"
        "else: multiprocessing.get_context('spawn').Process().start()\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "main.py"]).split() == [b"1"]


@on_linux
@pytest.mark.parametrize("event", ["open", "exec"])
def test_a_child_can_import_what_a_thread_began_just_as_it_forked(event):
    code = f"""
    inside = threading.Event()
    def linger(event, details):
        if event == "{event}" and "loops" in str(details[0]) and not inside.is_set():
            inside.set()
            time.sleep(1)
    def use():
        from stridecut.kernels.loops import plan_loops
    def begin():
        threading.Thread(target=use).start()
        inside.wait()
    import stridecut.kernels
    sys.addaudithook(linger)
    sc.lazy.AROUND_FORK.append((begin, lambda: None))
    sc.lazy.import_module = lambda name: None  # as if the import had begun after that wait
    print(in_child(use))
    """
    assert run(code) == ["0"]
