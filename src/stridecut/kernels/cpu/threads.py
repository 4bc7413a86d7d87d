"""How many threads a copy may use, and the lock that makes compiling safe among them."""

import os
import sys
import threading
from numbers import Integral
from operator import index

from stridecut.errors import SliceError, quoted

MAX_THREADS = 64

LOCK = threading.RLock()
"""Held for every call into LLVM, and across a fork, so that no child inherits one half done."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

_chosen: int | None = None


def get_num_threads() -> int:
    """Return the most threads that one copy uses, the calling thread included.

    Unless it was set, that is the CPUs this process may run on, or `OMP_NUM_THREADS` if lower.
    """
    if _chosen is not None:
        return _chosen
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, MAX_THREADS, (int(wanted) if wanted.isdecimal() else 0) or cpus)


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
    with LOCK:  # another thread may be importing it
        if pool := sys.modules.get("stridecut.kernels.cpu.pool"):
            pool.resize()
