"""Running a script in a new process, where nothing has been loaded or compiled yet."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, time, threading
import numpy as np, stridecut as sc
x = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
def check():
    assert np.array_equal(sc.copy(x, np.s_[..., ::-1]), x[..., ::-1])
def threads():
    return len(os.listdir("/proc/self/task"))
def compiled():
    return "llvmlite" in sys.modules
def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(work() or 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, or reads /proc")


def run(code, **environment):
    """Return the words that the script prints."""
    clean = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env=clean | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()
