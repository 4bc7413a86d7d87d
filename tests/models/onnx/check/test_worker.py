import contextlib
import errno
import json
import os
import subprocess
import sys

import onnx
import psutil
import pytest

from stridecut import models
from stridecut.models.onnx.check.runtime import Runtime
from stridecut.models.onnx.check.worker import Crashed, Worker
from tests.models.checks.building import cut
from tests.models.onnx.check.planting import UNREADABLE, number
from tests.models.onnx.check.small_models import declaring

OWN_WORKERS = True

# No analysis foresees the size of the square, so only the limit on the process can stop it.
SQUARE = declaring(
    "?",
    UNREADABLE + number("first", 0) + number("second", 1) + cut("head", "x", [0], [9000], [0])
    + "a = Unsqueeze(hidden, first)  b = Unsqueeze(hidden, second)  square = Add(a, b)"
    + "  top = ReduceMax<keepdims = 0>(square)  y = Add(head, top)",
)  # fmt: skip


def test_a_run_past_the_memory_limit_is_stopped_and_the_rest_go_on():
    children, steps = set(psutil.Process().children()), []
    report = models.check(
        SQUARE, against=SQUARE, max_memory="200MB", progress=lambda *step: steps.append(step)
    )
    assert report.ok
    assert "does not fit in 200 MB" in report.coverage.gaps[0].reason
    assert steps[-1][0] == steps[-1][1] > 1
    assert set(psutil.Process().children()) <= children


def test_a_run_that_never_ends_is_stopped():
    forever = """
        go = Constant<value = bool {1}>()
        z = Loop("", go, x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] u) {
            d = Identity(c)  u = Neg(v) }>
    """
    report = models.check(declaring(4, cut("y", "x", [0], [4], [0]) + forever), timeout=1)
    assert "took over 1 s" in report.warnings[0].message


def test_a_dead_worker_is_noticed_and_replaced(monkeypatch):
    def write_as_on_windows(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with Worker(None, 60) as worker:
        first = worker.call(Runtime.pid)
        psutil.Process(first).kill()
        with pytest.raises(Crashed):
            worker.call(Runtime.pid)
        assert worker.call(Runtime.pid) != first
        monkeypatch.setattr("pickle.dump", write_as_on_windows)
        with pytest.raises(Crashed):
            worker.call(Runtime.pid)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_the_report_stays_clean(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    onnx.save(declaring("?", "y = Neg(x)"), path := tmp_path / "m.onnx")
    screen, terminal = os.openpty()
    line = [sys.executable, "-m", "stridecut", "check", path, "--against", path, "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):
            while chunk := stream.read(4096):
                shown += chunk
        assert json.load(process.stdout)["ok"]
    assert b"checking" in shown
