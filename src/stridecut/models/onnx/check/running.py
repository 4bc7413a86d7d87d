"""Running a model on onnxruntime, unoptimised and without its declared shapes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import Self

import onnx
from onnx import helper

from stridecut.models.onnx.check.runtime import BY_ROUND, PROBE, Feeds, Outcome, Runtime
from stridecut.models.onnx.check.worker import RunFailed, Worker
from stridecut.models.onnx.graph import keep_only, output_names, reads
from stridecut.models.onnx.io import Model, bodies, in_order, is_external, subgraphs

type Route = tuple[tuple[int, str], ...]
"""The way into a subgraph: the position of each node that holds one, and its attribute."""

_NEWEST_IR = 10  # later versions add only types, and a runtime refuses a number it does not know
_MAX_OPSETS_BACK = 4
_RUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft", "com.ms.")
_RUNTIME_OPS = ("SimplifiedLayerNormalization",)  # onnxruntime's own, in ONNX's domain
_NOISE = {"RandomNormal": {"mean": 0.0, "scale": 1.0}, "RandomUniform": {"low": 0.0, "high": 1.0}}
_numbers = count()


class Session:
    """A model in the worker. It is loaded by its first run, and again after a crash."""

    def __init__(self, worker: Worker, model: Model, lost: Iterable[str] = ()) -> None:
        self.worker, self.model, self.lost = worker, model, frozenset(lost)
        self.name = f"session {next(_numbers)}"
        self.refusal: RunFailed | None = None
        """Why it does not load, once that is known."""
        self.exposed: list[str] = []
        """Tensors to give as outputs too."""
        self._probes: dict[tuple[str, str, Route], str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unload()

    def probe(self, op: str, tensor: str, route: Route = ()) -> str:
        """Return the name under which runs will give a tensor's `Shape`, or its `Cast` to int64.

        A probe in a branch gives nothing on a run that does not take the branch.
        """
        ending = BY_ROUND if route and route[-1][1] == "body" else ""
        return self._probes.setdefault((op, tensor, route), f"{PROBE}{next(_numbers)}{ending}")

    def run(self, feeds: Feeds) -> Outcome:
        """Run on the feeds that this model takes. Raises `RunFailed`."""
        self.load()
        return self.worker.call(Runtime.run, self.name, self.own(feeds))

    def own(self, feeds: Feeds) -> Feeds:
        """Return the feeds in this model's types, as a converter may have narrowed them."""
        kinds = {value.name: value.type.tensor_type for value in self.model.proto.graph.input}
        return {
            name: data.astype(helper.tensor_dtype_to_np_dtype(kinds[name].elem_type), copy=False)
            for name, data in feeds.items()
            if name in kinds and kinds[name].elem_type and name not in self.lost
        }

    def load(self) -> None:
        if self.refusal is None and self.name not in self.worker.loaded:
            # The onnx package is often an opset or two ahead of the runtime.
            for back in range(_MAX_OPSETS_BACK + 1):
                self.refusal = self._load(partial(self._prepared, back), as_users_do=False)
                if "released onnx opset" not in str(self.refusal):
                    break
        if self.refusal is not None:
            raise self.refusal

    def refusal_as_written(self) -> RunFailed | None:
        """Return why onnxruntime, with its default settings, does not load the unchanged file."""
        with self:
            return self._load(lambda: self.model.proto, as_users_do=True)

    def _load(self, proto: Callable[[], onnx.ModelProto], as_users_do: bool) -> RunFailed | None:
        path = self.model.path
        folder = None if path is None else str(path.absolute().parent)
        try:
            content = proto().SerializeToString()
            self.worker.call(Runtime.load, self.name, content, folder, as_users_do)
        except RunFailed as error:
            return error.with_traceback(None)  # whose frames would keep the weights
        self.worker.loaded.add(self.name)
        return None

    def unload(self) -> None:
        if self.name in self.worker.loaded and not self.worker.why_spent:
            self.worker.loaded.remove(self.name)
            try:
                self.worker.call(Runtime.unload, self.name)
            except RunFailed:
                self.worker.stop()

    def _prepared(self, opsets_back: int) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.proto)
        proto.ir_version = min(proto.ir_version, _NEWEST_IR)
        for imports in (proto.opset_import, *[each.opset_import for each in proto.functions]):
            for entry in imports:
                entry.version -= opsets_back * (entry.domain in ("", "ai.onnx"))
        graph, lost = proto.graph, self.lost
        for (op, tensor, route), probe in self._probes.items():
            if isinstance(tensor, str) and tensor not in lost:  # a damaged name is bytes
                _add_probe(graph, op, tensor, route, probe)
        if lost:
            keep_only(graph.node, lambda node: lost.isdisjoint(node.output))
            keep_only(graph.initializer, lambda tensor: tensor.name not in lost)
            for values in (graph.input, graph.output):
                keep_only(values, lambda value: value.name not in lost)
        _undeclare(proto)
        _fix_noise(proto)
        if self.exposed:
            outputs = [name for name in output_names(graph) if name not in set(self.exposed)]
            del graph.output[:]
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.exposed + outputs)
        return proto


def _add_probe(graph: onnx.GraphProto, op: str, tensor: str, route: Route, probe: str) -> None:
    graph.output.add(name=probe)
    if not route:
        graph.node.append(helper.make_node(op, [tensor], [probe]))
        if op == "Cast":
            graph.node[-1].attribute.append(helper.make_attribute("to", onnx.TensorProto.INT64))
        return
    position, taken = route[0]
    graph.node[position].output.append(probe)
    for attribute, branch in subgraphs(graph.node[position]):
        name = f"{probe} {attribute}"
        if attribute == taken:
            _add_probe(branch, op, tensor, route[1:], name)
        else:
            nothing = helper.make_tensor(name, onnx.TensorProto.INT64, [0], [])
            branch.node.append(helper.make_node("Constant", [], [name], value=nothing))
            branch.output.add(name=name)


def _undeclare(proto: onnx.ModelProto) -> None:
    """Leave shapes only on the inputs, so that none can steer the runtime."""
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


def _fix_noise(proto: onnx.ModelProto) -> None:
    """Make each source of noise give one fixed value from its distribution."""
    for node in (node for body in bodies(proto) for node in body.node):
        defaults = _NOISE.get(str(node.op_type).removesuffix("Like"))
        if defaults and not any(a.ref_attr_name for a in node.attribute):
            given = defaults | {a.name: a.f for a in node.attribute if a.name in defaults}
            if "mean" in given:
                # A scale of exactly 0 aborts onnxruntime.
                fixed = {"mean": given["mean"] + given["scale"] / 2, "scale": 1e-30}
            else:
                fixed = dict.fromkeys(given, (given["low"] + given["high"]) / 2)
            keep_only(node.attribute, lambda a: a.name not in ("mean", "scale", "low", "high"))
            node.attribute.extend(helper.make_attribute(*item) for item in fixed.items())


def unrunnable(model: Model) -> set[str]:
    """Return the main graph's tensors that rest on custom ops or absent weights."""
    graph, path = model.proto.graph, model.path
    functions = {(function.domain, function.name) for function in model.proto.functions}

    def absent(tensor: onnx.TensorProto) -> bool:
        files = [entry.value for entry in tensor.external_data if entry.key == "location"]
        return path is None or not all((path.parent / file).is_file() for file in files)

    def runs(node: onnx.NodeProto) -> bool:
        op = node.op_type
        if node.domain in ("", "ai.onnx"):
            return isinstance(op, str) and (onnx.defs.has(op) or op in _RUNTIME_OPS)
        return str(node.domain).startswith(_RUNTIME_DOMAINS) or (node.domain, op) in functions

    lost = {tensor.name for tensor in graph.initializer if is_external(tensor) and absent(tensor)}
    for node in in_order(graph.node[:]):
        if not runs(node) or (lost and not lost.isdisjoint(reads(node))):
            lost.update(filter(None, node.output))
    return lost
