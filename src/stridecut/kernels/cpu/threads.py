"""What the machine offers a copy: how many threads, and how much cache."""

import os
import sys
from contextlib import suppress
from functools import cache
from numbers import Integral
from operator import index

from stridecut import lazy
from stridecut.errors import SliceError, quoted

MAX_THREADS = 64
_USUAL_CACHE_BYTES = 32 << 20
_SYSTEM = "/"

_chosen: int | None = None


def get_num_threads() -> int:
    """Return the most threads that one copy uses, the calling thread included.

    Unless it was set, that is the CPUs that this process may use, within its container's quota,
    or `OMP_NUM_THREADS` if lower. In a worker process it is 1, as its siblings use the others.
    """
    if _chosen is not None:
        return _chosen
    if lazy.forked or _is_spawned():
        return 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = (os.process_cpu_count() or 1, _quota(), int(wanted) if wanted.isdecimal() else 0)
    return min(MAX_THREADS, *filter(None, limits))


def _is_spawned() -> bool:
    """Whether `multiprocessing` started this process, which may still be importing its script."""
    module = sys.modules.get("multiprocessing.process")
    return module is not None and bool(
        module.parent_process() or hasattr(module.current_process(), "_inheriting")
    )


def set_num_threads(count: int | None) -> None:
    """Set the most threads that one copy uses, up to 64. `None` restores the default.

    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    global _chosen
    if count is not None and (
        isinstance(count, bool) or not isinstance(count, Integral) or count < 1
    ):
        raise SliceError(f"the number of threads must be an integer from 1 up, not {quoted(count)}")
    _chosen = None if count is None else min(index(count), MAX_THREADS)
    with lazy.LOCK:  # another thread may be importing it
        if pool := sys.modules.get("stridecut.kernels.cpu.pool"):
            pool.apply_limit()


def _read(*path: str) -> str:
    with suppress(OSError), open(os.path.join(_SYSTEM, *path), errors="replace") as file:
        return file.read()
    return ""


@cache
def _quota() -> int:
    """Return the CPUs' worth of time that Linux's control groups allow, rounded up, or 0."""
    quotas = []
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        parts = group.split("/")
        for depth in range(len(parts)):  # a limit may be on any group above ours
            folder = ("sys/fs/cgroup", "cpu" if controllers else "", *parts[: depth + 1])
            words = " ".join([_read(*folder, name) for name in names]).split()
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(-(-int(words[0]) // int(words[1])))
    return min(quotas, default=0)


@cache
def cache_bytes() -> int:
    """Return the size of the last level of cache."""
    sizes = [_read(f"sys/devices/system/cpu/cpu0/cache/index{n}/size").strip() for n in range(5)]
    known = [int(size[:-1]) << 10 for size in sizes if size.endswith("K")]
    return max(known, default=_USUAL_CACHE_BYTES)
