import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import stridecut as sc
from stridecut.output import whole_files

NAMES = ["old", "made/for/it/new", "last"]


@pytest.fixture(autouse=True)
def _one_old_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").write_text("before")


def contents():
    return {p.as_posix(): p.is_file() and p.read_text() for p in Path().rglob("*")}


BEFORE = {"old": "before"}
AFTER = dict.fromkeys(NAMES, "after") | dict.fromkeys(["made", "made/for", "made/for/it"], False)


def write():
    with whole_files(NAMES, make_folders=True) as scratches:
        for scratch in scratches:
            scratch.write_text("after")


@pytest.mark.parametrize("failing", range(5))
def test_a_rename_that_fails_puts_the_others_back(monkeypatch, failing):
    replace, calls = os.replace, iter(range(99))

    def unreliable(source, target):
        if next(calls) == failing:
            raise PermissionError
        replace(source, target)

    monkeypatch.setattr(os, "replace", unreliable)
    if failing < 4:
        with pytest.raises(PermissionError):
            write()
    else:
        write()
    assert contents() == (BEFORE if failing < 4 else AFTER)


STOPPED = """
import itertools, os, signal, sys
from stridecut.output import whole_files
stop, event, passing, handler = sys.argv[1:5]
stop, seen = int(stop), itertools.count()
signal.signal(stop, getattr(signal, handler))
def hook(name, _):
    if name == event and next(seen) >= int(passing):
        os.kill(os.getpid(), stop)
sys.addaudithook(hook)
with whole_files(sys.argv[5:], make_folders=True) as scratches:
    for scratch in scratches:
        scratch.write_text("after")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize(
    ("event", "passing", "left"),
    [("os.mkdir", 1, BEFORE), ("open", 4, BEFORE), ("os.rename", 1, AFTER)],
)
@pytest.mark.parametrize(
    ("name", "handler"),
    [
        ("SIGTERM", "SIG_DFL"),
        ("SIGINT", "default_int_handler"),
        ("SIGHUP", "SIG_DFL"),
        ("SIGHUP", "SIG_IGN"),
    ],
)
def test_a_signal_leaves_all_or_none_and_still_ends_the_process(
    name, handler, event, passing, left
):
    stop = getattr(signal, name)
    arguments = [str(int(stop)), event, str(passing), handler, *NAMES]
    done = subprocess.run([sys.executable, "-c", STOPPED, *arguments], capture_output=True)
    assert (done.returncode, contents()) == ((0, AFTER) if handler == "SIG_IGN" else (-stop, left))


@pytest.mark.parametrize(
    ("paths", "message"),
    [(["a", "./a"], "one file"), (["a", "old"], "also an input"), (["old/a"], "needs a folder")],
)
def test_refusals(paths, message):
    with pytest.raises(sc.SliceError, match=message), whole_files(paths, "old", make_folders=True):
        pass
    assert contents() == BEFORE
