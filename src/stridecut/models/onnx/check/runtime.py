"""The inside of the worker: the process that holds onnxruntime's sessions and their outputs.

It reads pickled calls on standard input, and answers each with a result or an error's text.
Outputs are compared here, so that they never leave the process whose memory is limited.
"""

import os
import pickle
import time
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridecut.models.onnx.check.comparing import Tolerance, mismatch

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

type Feeds = dict[str, NDArray[np.generic]]
type Readings = dict[str, tuple[int, ...]]
"""What each probe, an output added for the purpose, showed: a shape, or a few integers."""

PROBE = "stridecut probe "
BY_ROUND, LAST_ROUND = " by round", " in the last round"
"""The endings of a probe in a loop, which reads as in the first round, and of its other reading."""

_MAX_READING = 64


class Outcome(NamedTuple):
    readings: Readings
    seconds: float
    """The processor time that the run took."""
    empty: bool
    """Whether some output has no elements."""
    blank: bool
    """Whether some output has a NaN, which no comparison can learn from."""
    telling: bool
    """Whether some output has an element that is not NaN."""


class Runtime:
    """Models by name, and what each gave on its last run."""

    def __init__(self) -> None:
        self.sessions: dict[str, InferenceSession] = {}
        self.outputs: dict[str, dict[str, object]] = {}

    def pid(self) -> int:
        return os.getpid()

    def load(self, name: str, content: bytes, folder: str | None, as_users_do: bool) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False  # an arena never gives memory back
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not as_users_do:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_mem_pattern = options.enable_mem_reuse = False
        if folder is not None:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, folder)
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
        self.sessions[name] = session

    def unload(self, name: str) -> None:
        self.sessions.pop(name, None)
        self.outputs.pop(name, None)

    def run(self, name: str, feeds: Feeds) -> Outcome:
        self.outputs.pop(name, None)
        session, started = self.sessions[name], time.process_time()
        results = session.run(None, feeds)
        seconds = time.process_time() - started
        readings: Readings = {}
        outputs = self.outputs[name] = {}
        for output, result in zip(session.get_outputs(), results, strict=True):
            if not output.name.startswith(PROBE):
                outputs[output.name] = result
                continue
            shown = {output.name: result}
            if output.name.endswith(BY_ROUND):
                shown = {output.name: result[:1], output.name + LAST_ROUND: result[-1:]}
            for probe, values in shown.items():
                if np.size(values) <= _MAX_READING and np.asarray(values).dtype.kind in "iub":
                    readings[probe] = tuple(map(int, np.ravel(values)))
        arrays = [array for array in outputs.values() if isinstance(array, np.ndarray)]
        blanks = [np.isnan(array).sum() if array.dtype.kind == "f" else 0 for array in arrays]
        telling = len(arrays) < len(outputs) or sum(array.size for array in arrays) > sum(blanks)
        empty = any(not array.size for array in arrays)
        return Outcome(readings, seconds, empty, any(blanks), bool(telling))

    def compare(self, name: str, original: str, tolerance: Tolerance) -> tuple[str, str] | None:
        """Return the first output that differs from the original's, and how."""
        expected = self.outputs[original]
        for output, value in self.outputs[name].items():
            if output in expected and (message := mismatch(value, expected[output], tolerance)):
                return output, message
        return None

    def repeats(self, name: str, feeds: Feeds, output: str, tolerance: Tolerance) -> bool:
        """Whether running a model again gives an output the value that it had."""
        before = self.outputs[name][output]
        self.run(name, feeds)
        return mismatch(self.outputs[name][output], before, tolerance) is None


def main() -> None:
    import onnxruntime  # noqa: F401  (Windows can stall on loading it once a thread reads a pipe)

    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the runtime prints must not mix with the answers
    runtime, calls = Runtime(), SimpleQueue[tuple[str, tuple[object, ...]]]()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)  # the parent is gone, and an endless run must not outlive it

    Thread(target=listen, daemon=True).start()
    while True:
        method, arguments = calls.get()
        answer: tuple[object, str | None]
        try:
            answer = getattr(runtime, method)(*arguments), None
        except Exception as error:  # onnxruntime's errors share no other base
            answer = None, str(error) or type(error).__name__
        del arguments
        pickle.dump(answer, answers)
        answers.flush()
