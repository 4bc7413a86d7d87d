"""Keeping an annotated model loadable.

A runtime infers shapes as it loads, also in a branch that will never run. If a number that we
wrote shows it that such a branch would fail, it refuses the whole model. And ONNX's full
check refuses a true number where its own inference, which has a few faults, gives another. Neither
reads a number that is written as text.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, ValueInfoProto, helper

from stridecut.models.onnx.graph import reads
from stridecut.models.onnx.io import BodyProto, in_order, nested, subgraphs
from stridecut.models.onnx.shapes.results import OPAQUE, Analysis, Tensor
from stridecut.models.onnx.shapes.rules.call import numbers
from stridecut.models.onnx.shapes.rules.fallback import static_type

_AS_FOUND, _NUMBERS_AS_TEXT, _AS_DECLARED = _LEVELS = range(3)


@contextmanager
def kept_loadable(analysis: Analysis) -> Iterator[None]:
    """Take back as little as it needs of the annotations that are written inside the block."""
    graph = analysis.model.proto.graph
    suspects = _suspects(analysis)
    declared = {v.name: deepcopy(v.type) for v in _annotations([graph])} if suspects else {}
    yield
    for node in suspects:
        level = next((n for n in _LEVELS if _passes(analysis, node, n, declared)), _NUMBERS_AS_TEXT)
        if level != _AS_FOUND:
            upstream, inner = _upstream(graph, node), [g for _, g in subgraphs(node)]
            outer = [v for v in (*graph.value_info, *graph.output) if v.name in upstream]
            _weaken([*outer, *_annotations(inner)], level, declared)
    if analysis.disputed:
        _avoid_disputes(analysis)


def _suspects(analysis: Analysis) -> list[NodeProto]:
    """Return the main graph's nodes in which something would fail if it ran."""
    failing = [r for r in analysis.requirements if r.condition is False]
    suspects = [r.node for r in failing if r.body is analysis.main and not r.enforced]
    doubtful = {r.body for r in failing} | {gap.body for gap in analysis.gaps}
    doubtful |= {record.body for record in analysis.slices if record.error}
    if any([body.guard is False or (body.path and body in doubtful) for body in analysis.bodies]):
        proto = analysis.model.proto
        functions = {function.name for function in proto.functions}
        suspects += [n for n in proto.graph.node if n.op_type in functions or any(subgraphs(n))]
    return suspects


def _annotations(graphs: Iterable[GraphProto]) -> list[ValueInfoProto]:
    found = [graph for graph in nested(graphs) if isinstance(graph, GraphProto)]
    return [value for graph in found for value in (*graph.input, *graph.output, *graph.value_info)]


def _upstream(graph: GraphProto, last: NodeProto) -> set[str]:
    """Return all that a node depends on: a runtime would infer its inputs from any of them."""
    names = set(reads(last))
    for node in reversed(in_order(graph.node)):
        if not names.isdisjoint(node.output):
            names.update(reads(node))
    return names


def _weaken(values: Iterable[ValueInfoProto], level: int, declared: dict[str, TypeProto]) -> None:
    for value in values:
        if level == _AS_FOUND or not value.type.HasField("tensor_type"):
            continue
        kind, before = value.type.tensor_type, declared.get(value.name, TypeProto()).tensor_type
        if level == _AS_DECLARED:
            kind.ClearField("shape")
            kind.MergeFrom(before)
        for dim in kind.shape.dim:
            if dim.HasField("dim_value"):
                dim.dim_param = str(dim.dim_value)


def _passes(
    analysis: Analysis, node: NodeProto, level: int, declared: dict[str, TypeProto]
) -> bool:
    """Whether ONNX's inference accepts a node alone, with its annotations weakened so far."""
    try:
        trial = _trial(analysis, [node])
        _weaken(_annotations([trial.graph]), level, declared)
        onnx.shape_inference.infer_shapes(trial, strict_mode=True)
    except Exception:  # its C++ errors arrive as many unrelated types
        return False
    return True


def _avoid_disputes(analysis: Analysis) -> None:
    graph, names, nodes = analysis.model.proto.graph, set(analysis.disputed), []
    for node in graph.node:
        if not names.isdisjoint([*node.output, *reads(node)]):
            names.update(node.output)
            nodes.append(node)
    try:
        inferred = onnx.shape_inference.infer_shapes(_trial(analysis, nodes)).graph.value_info
    except Exception:  # then the model did not pass the check before
        return
    theirs = {value.name: value.type.tensor_type.shape.dim for value in inferred}
    for value in (*graph.value_info, *graph.output):
        for dim, rival in zip(
            value.type.tensor_type.shape.dim, theirs.get(value.name, ()), strict=False
        ):
            if (
                dim.HasField("dim_value")
                and rival.HasField("dim_value")
                and dim.dim_value != rival.dim_value
            ):
                dim.dim_param = str(dim.dim_value)


def _trial(analysis: Analysis, nodes: list[NodeProto]) -> ModelProto:
    """Return a model of some of the main graph's nodes, without weights."""
    proto, graph = analysis.model.proto, GraphProto(node=nodes)
    outer = (*proto.graph.value_info, *proto.graph.output, *proto.graph.input)
    written = {value.name: value for value in outer}
    tensors = {name: t for body in analysis.bodies[::-1] for name, t in body.tensors.items()}
    for inner in list(nested([graph])):
        _show_constants(inner, tensors)
    given = analysis.main.tensors.keys() - {name for node in graph.node for name in node.output}
    for name in given & {name for node in nodes for name in reads(node)}:
        kind = static_type(tensors[name])
        graph.input.append(written.get(name) or helper.make_value_info(name, kind))
    return helper.make_model(graph, opset_imports=proto.opset_import, functions=proto.functions)


def _show_constants(graph: BodyProto, tensors: dict[str, Tensor]) -> None:
    """onnxruntime's inference reads the constants around a subgraph, and ONNX's does not."""
    own = {name for node in graph.node for name in node.output}
    for name in {name for node in graph.node for name in node.input} - own:
        dtype, shape, values = tensors.get(name, OPAQUE)[:3]
        if values and all([isinstance(value, int | float) for value in values]):
            constant = helper.make_tensor(name, dtype, numbers(shape or ()), values)
            graph.node.insert(0, helper.make_node("Constant", [], [name], value=constant))
