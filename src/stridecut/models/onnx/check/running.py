"""Running a model on onnxruntime, unoptimised and without its declared shapes."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from threading import Timer
from typing import Any, Self

import numpy as np
import onnx

from stridecut.extras import require
from stridecut.models.onnx.graph import keep_only, reads
from stridecut.models.onnx.io import Model, bodies, is_external
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.symbolic import substitute

type Feeds = dict[str, Any]

TIME_LIMIT = 120
"""Seconds for loading a model, and for each run."""

_MAX_CRASHES = 3
_NEWEST_IR = 10  # later versions add only types, and a runtime refuses a number it does not know
_RUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft")
# Integers may be token ids, masks or lengths, so narrower ranges follow the most telling one.
_INTEGER_RANGES = ((1, 100), (0, 1), (1, 1), (0, 0))


class RunFailed(Exception):
    """The runtime refused the model or the inputs, crashed, or ran out of time."""


class Session:
    """A model loaded in another process, which starts on the first run."""

    def __init__(self, proto: onnx.ModelProto, source: Model) -> None:
        if find_spec("onnxruntime") is None:
            require("onnxruntime", "onnx")
        self.proto = proto
        self.unusable: str | None = None
        """Why no run can succeed, once that is known."""
        self._folder = None if source.path is None else str(source.path.absolute().parent)
        self._process: subprocess.Popen[bytes] | None = None
        self._crashes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._process.kill()
            with suppress(BrokenPipeError):
                self._process.__exit__(None, None, None)
            self._process = None

    def run(self, feeds: Feeds) -> dict[str, Any]:
        """Return the outputs by name. Raises `RunFailed`."""
        if self._process is None and self.unusable is None:
            try:
                self._start()
            except RunFailed as error:
                self.unusable = str(error)
        if self.unusable is not None:
            raise RunFailed(self.unusable)
        names = [output.name for output in self.proto.graph.output]
        wanted = {value.name for value in self.proto.graph.input}
        results = self._ask({name: data for name, data in feeds.items() if name in wanted})
        return dict(zip(names, results, strict=True))

    def run_first(self, choices: Iterable[Feeds]) -> tuple[Feeds, dict[str, Any]]:
        """Return the first feeds that run, and their outputs. Raises `RunFailed` if none do."""
        failures = []
        for feeds in choices:
            try:
                return feeds, self.run(feeds)
            except RunFailed as error:
                failures.append(error)
        raise failures[0]

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._ask((self.proto.SerializeToString(), self._folder))

    def _ask(self, request: object) -> Any:
        process: Any = self._process
        deadline = Timer(TIME_LIMIT, process.kill)
        deadline.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            late = deadline.finished.is_set()
            answer = f"it took over {TIME_LIMIT} s" if late else "onnxruntime crashed"
            self._crashes += 1
            if late or self._crashes == _MAX_CRASHES:
                self.unusable = answer
            self.__exit__()
        finally:
            deadline.cancel()
        if isinstance(answer, str):
            raise RunFailed(" ".join(answer.split())[:300])
        return answer


def undeclared(model: Model) -> onnx.ModelProto:
    """Return a copy in which only the inputs have shapes, so that none can steer the runtime."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    proto.ir_version = min(proto.ir_version, _NEWEST_IR)
    main = proto.graph
    for body in bodies(proto):
        del body.value_info[:]
        if isinstance(body, onnx.GraphProto):
            for value in body.output:
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")
            for value in () if body is main else body.input:
                for dim in value.type.tensor_type.shape.dim:  # a loop needs the ranks
                    dim.Clear()
    return proto


def drop_unrunnable(proto: onnx.ModelProto, source: Model) -> set[str]:
    """Remove custom ops, absent weights, and all that follows from them. Return the names lost."""
    graph = proto.graph
    functions = {(function.domain, function.name) for function in proto.functions}

    def absent(tensor: onnx.TensorProto) -> bool:
        files = [entry.value for entry in tensor.external_data if entry.key == "location"]
        return source.path is None or not all((source.path.parent / f).is_file() for f in files)

    def known(node: onnx.NodeProto) -> bool:
        if node.domain in ("", "ai.onnx"):
            return isinstance(node.op_type, str) and onnx.defs.has(node.op_type)
        return node.domain in _RUNTIME_DOMAINS or (node.domain, node.op_type) in functions

    lost = {tensor.name for tensor in graph.initializer if is_external(tensor) and absent(tensor)}
    for node in graph.node:
        if not known(node) or (lost and not lost.isdisjoint(reads(node))):
            lost.update(filter(None, node.output))
    if lost:
        keep_only(graph.node, lambda node: lost.isdisjoint(node.output))
        for values in (graph.initializer, graph.input, graph.output):
            keep_only(values, lambda value: value.name not in lost)
    return lost


def feeds_at(analysis: Analysis, sizes: Mapping[str, int]) -> Iterator[Feeds]:
    """Yield made-up inputs of these sizes: the first that a model accepts is the one to use."""
    graph = analysis.model.proto.graph
    given = {tensor.name for tensor in graph.initializer}
    wanted = {}
    for value in graph.input:
        if value.name not in given:
            shape, kind = analysis.symbols.shapes[value.name], value.type.tensor_type.elem_type
            if shape is None or kind not in onnx.helper.get_all_tensor_dtypes():
                raise RunFailed(f"input {value.name!r} is not a tensor of known rank and type")
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
            wanted[value.name] = [substitute(size, sizes) for size in shape], dtype
    has_integers = any(dtype.kind in "iub" for _, dtype in wanted.values())
    for bounds in _INTEGER_RANGES if has_integers else _INTEGER_RANGES[:1]:
        random = np.random.default_rng(0)
        yield {name: _made_up(*wanted[name], bounds, random) for name in wanted}


def _made_up(shape: Sequence[int], dtype: Any, bounds: tuple[int, int], random: Any) -> Any:
    try:
        if dtype.kind not in "iubO":
            return np.asarray(random.uniform(0.5, 1.5, shape), dtype)
        numbers = np.asarray(random.integers(*bounds, shape, endpoint=True))
    except ValueError as error:  # more axes, or longer empty ones, than NumPy allows
        raise RunFailed(str(error)) from None
    return (numbers.astype(str) if dtype.kind == "O" else numbers).astype(dtype)
