"""A process for onnxruntime, under limits of memory and time. Odd sizes can crash or stall it."""

import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from threading import Event, Thread
from typing import TYPE_CHECKING, Concatenate, Self

from stridecut.extras import require
from stridecut.models.onnx.check.runtime import Runtime
from stridecut.models.options import format_bytes

if TYPE_CHECKING:
    import psutil

ROOM_TO_RUN = 2**30
"""With no limit given, the memory that runs may take on top of the loaded models."""

_POLL_SECONDS = 0.005
_MAX_CRASHES = 4
_NO_MEMORY = re.compile("bad.alloc|Failed to allocate|Unable to allocate|MemoryError")
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(cc|h):\d+ (.*?\) (const )?)?")


class RunFailed(Exception):
    """The runtime refused the model or the inputs."""


class Crashed(RunFailed):
    """The worker died."""


class OverBudget(RunFailed):
    """A run did not fit the limit of memory or time, which says nothing about the model."""


class Worker:
    """Starts on the first call, and again after a crash. The time limit is for all calls."""

    def __init__(self, max_memory: int | None, timeout: float) -> None:
        self.max_memory, self.timeout = max_memory, timeout
        self.loaded: set[str] = set()
        """The names of the sessions that the process holds."""
        self._process: subprocess.Popen[bytes] | None = None
        self._watched: psutil.Process | None = None
        self._resting = self._crashes = 0
        self._spent = 0.0
        self._stopped_by: OverBudget | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            with suppress(OSError):  # closing a pipe flushes it, and its reader is dead
                self._process.__exit__(None, None, None)
        self._process = self._watched = None
        self.loaded.clear()

    @property
    def room(self) -> int:
        """The bytes that a run may take."""
        return ROOM_TO_RUN if self.max_memory is None else self.max_memory - self._resting

    def no_room(self) -> OverBudget:
        limit = format_bytes(self.max_memory or self._resting + ROOM_TO_RUN)
        return OverBudget(f"it does not fit in {limit} of memory; raise --max-memory")

    def no_time(self) -> OverBudget:
        return OverBudget(f"the runs took over {self.timeout:g} s; raise --timeout")

    @property
    def why_spent(self) -> str | None:
        """Why no further call can succeed, once that is so."""
        if self._spent >= self.timeout:
            return str(self.no_time())
        return "onnxruntime kept crashing" if self._crashes >= _MAX_CRASHES else None

    def call[**P, R](
        self, method: Callable[Concatenate[Runtime, P], R], *arguments: P.args, **_: P.kwargs
    ) -> R:
        """Call a method of the process's `Runtime`. Raises `RunFailed`."""
        if reason := self.why_spent:
            raise OverBudget(reason)
        process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        loading, done, started = method is Runtime.load, Event(), time.monotonic()
        ceiling = self.max_memory or (None if loading else self._resting + ROOM_TO_RUN)
        deadline, self._stopped_by = started + self.timeout - self._spent, None
        watcher = Thread(target=self._watch, args=(process, done, ceiling, deadline), daemon=True)
        watcher.start()
        try:
            pickle.dump((method.__name__, arguments), process.stdin)
            process.stdin.flush()
            answer: tuple[R, str | None] | None = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:  # a dead pipe is EINVAL on Windows
            answer = None
        except BaseException:  # such as Ctrl-C, after which answers would be out of step
            self.stop()
            raise
        finally:
            done.set()
            watcher.join()
            self._spent += time.monotonic() - started
        if answer is None or self._stopped_by:
            self.stop()
            self._crashes += self._stopped_by is None
            raise self._stopped_by or Crashed("onnxruntime crashed")
        result, error = answer
        if error is not None:
            text = _PREAMBLE.sub("", " ".join(error.split()))[:300]
            raise self.no_room() if _NO_MEMORY.search(error) else RunFailed(text)
        if loading:
            self._resting = self._memory()
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        if find_spec("onnxruntime") is None:
            require("onnxruntime", "onnx")
        watch = require("psutil", "onnx").Process
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {Runtime.__module__} import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
        # On Windows, a virtual environment's Python is a launcher with another process id.
        self._watched = watch(self.call(Runtime.pid))
        return self._process

    def _memory(self) -> int:
        from psutil import Error

        try:
            if self._watched is None:
                return 0
            held = self._watched.memory_info()
            # Mapped weights are read in as a run needs them, and are no part of its room.
            return int(held.rss - (0 if self.max_memory else getattr(held, "shared", 0)))
        except Error:  # it has died, which the reader of its pipe finds out
            return 0

    def _watch(
        self, process: subprocess.Popen[bytes], done: Event, ceiling: int | None, deadline: float
    ) -> None:
        while not done.wait(_POLL_SECONDS):
            late = time.monotonic() > deadline
            if late or (ceiling is not None and self._memory() > ceiling):
                self._stopped_by = self.no_time() if late else self.no_room()
                process.kill()
                return
