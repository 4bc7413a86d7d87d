"""Comparing every annotation of a model with what onnxruntime computes."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper
from onnx.parser import parse_model
from onnxruntime.capi import onnxruntime_pybind11_state as states

from stridecut.models.onnx.shapes.analysis import analyse
from stridecut.models.onnx.shapes.annotate import shapes
from stridecut.symbolic import substitute, symbols_of

DATA = Path(__file__).parents[2] / "data"
REFUSALS = (states.Fail, states.InvalidArgument, states.RuntimeException, states.InvalidGraph)


def model_of(text, opset=18, functions=""):
    """Parse `(inputs) => (outputs) { nodes }` in ONNX's text syntax."""
    opsets = f'["": {opset}, "local": 1, "com.microsoft": 1]'
    return parse_model(f"<ir_version: 10, opset_import: {opsets}> g {text} {functions}")


def program(inputs, nodes, opset=18, functions=""):
    """Build a model with output `y` from nodes separated by `;`.

    `#[1, 2]` and `#3` stand for int64 constants, and `#[.5]` for a float one.
    """
    constants = []

    def hoist(match):
        kind = ("float" if "." in match[1] else "int") + ("s" if "[" in match[1] else "")
        value = re.sub(r"(?<!\d)\.", "0.", match[1])
        constants.append(f"c{len(constants)} = Constant<value_{kind} = {value}>()")
        return f"c{len(constants) - 1}"

    nodes = re.sub(r"#(\[[^]]*\]|-?[\d.]+)", hoist, nodes).replace(";", "\n")
    body = "\n".join([*constants, nodes])
    return model_of(f"({inputs}) => (y) {{ {body} }}", opset, functions)


def shape_text(model, name="y", assume=()):
    shape = analyse(model, assume).main.tensors[name].shape
    return None if shape is None else ", ".join(map(str, shape))


def open_session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def recorded_feeds(path):
    """Yield the inputs that a `NAME.inputs.json` describes."""
    rng = np.random.default_rng(0)
    for specs in json.loads(path.read_text())["sets"]:
        feeds = {}
        for name, spec in specs.items():
            values = spec.get("values")
            if values is None:
                values = rng.uniform(*spec["range"], spec["shape"])
            feeds[name] = np.reshape(values, spec["shape"]).astype(spec["dtype"])
        yield feeds


class Comparison:
    """A model run without its annotations, with every tensor as an output."""

    def __init__(self, model, assume=()):
        self.annotated = shapes(model, assume=assume).model
        self.analysis = analyse(model, assume)
        bare = onnx.ModelProto()
        bare.CopyFrom(model)
        del bare.graph.value_info[:], bare.graph.output[:]
        self.names = [name for node in bare.graph.node for name in node.output if name]
        for name in self.names:
            bare.graph.output.add(name=name)
        self.session = open_session(bare)

    def feeds(self, sizes, seed=0):
        """Return small positive inputs, for the given size of each symbol."""
        rng, feeds = np.random.default_rng(seed), {}
        for value in self.annotated.graph.input:
            kind = value.type.tensor_type
            shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in kind.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
            feeds[value.name] = np.asarray(rng.integers(0, 2, shape)).astype(dtype)
        return feeds

    def check(self, feeds):
        """Assert that all that is claimed holds. Returns whether the model ran."""
        try:
            results = dict(zip(self.names, self.session.run(None, feeds), strict=True))
        except REFUSALS:
            return False
        graph = self.annotated.graph
        bound = {
            dim.dim_param: size
            for value in graph.input
            if value.name in feeds
            for dim, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape)  # noqa: B905
            if dim.dim_param
        }
        claims = []
        for value in (*graph.value_info, *graph.output):
            kind, actual = value.type.tensor_type, results.get(value.name)
            if isinstance(actual, np.ndarray) and kind.HasField("shape"):
                assert helper.tensor_dtype_to_np_dtype(kind.elem_type) == actual.dtype, value.name
                if self.analysis.main.tensors[value.name].shape is not None:
                    assert len(kind.shape.dim) == actual.ndim, (value.name, bound)
                    sizes = [dim.dim_param or dim.dim_value for dim in kind.shape.dim]
                    claims += [
                        (value.name, *pair) for pair in zip(sizes, actual.shape, strict=True)
                    ]
        given = dict(bound)
        for _, claim, size in claims:
            if str(claim).isidentifier():
                bound.setdefault(claim, size)  # a fresh symbol must mean one size throughout
        evaluated = {}
        for name, claim, size in claims:
            if claim not in evaluated:
                try:
                    evaluated[claim] = (
                        bound[claim] if claim in bound else eval(str(claim), {}, bound)
                    )
                except NameError:
                    evaluated[claim] = None
            assert evaluated[claim] in (None, size), (name, claim, size, bound)
        self._check_values(results, given)
        self._check_requirements(given)
        return True

    def sweep(self, sizes=range(5)):
        """Check at every combination of these sizes. Returns how many ran."""
        names = list(self.analysis.symbols.axes)
        points = product(sizes, repeat=len(names))
        return sum(
            self.check(self.feeds(dict(zip(names, point, strict=True)), seed))
            for seed, point in enumerate(points)
        )

    @property
    def resolved(self):
        """Whether every size of `y` is in the inputs' symbols."""
        shape = self.analysis.main.tensors["y"].shape
        return shape is not None and all(map(self.analysis.symbols.determine, shape))

    def _check_requirements(self, bound):
        for need in self.analysis.requirements:
            if need.body.guard is True and need.enforced:
                assert substitute(need.condition, bound) is not False, (need.reason, bound)

    def _check_values(self, results, bound):
        for name, actual in results.items():
            values = self.analysis.main.tensors[name].values
            if values and actual.dtype.kind in "iub":
                for value, element in zip(values, actual.ravel().tolist(), strict=True):
                    if value is not None and symbols_of(value) <= bound.keys():
                        assert substitute(value, bound) == element, (name, value, element, bound)
