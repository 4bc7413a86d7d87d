"""Replacing an If whose condition is proved by the one branch that runs.

Once bounds are constant, ONNX's own inference sees sizes that it could not see before. It then
refuses to load a branch that makes no sense at those sizes, even if that branch never runs.
"""

from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto, NodeProto, helper

from stridecut.models.onnx import io
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.models.onnx.simplify.editing import defined_names, splice


def inline_decided(analysis: Analysis, names: Iterator[str]) -> int:
    """Inline each decided If outside functions, and return how many there were."""
    dead = {id(body.proto) for body in analysis.bodies if body.guard is False}
    if not dead:
        return 0
    graphs = list(io.nested([analysis.model.proto.graph]))
    defined = Counter([name for graph in graphs for name in defined_names(graph)])
    inlined = 0
    for graph in reversed(graphs):
        replacements = {}
        for position, node in enumerate(graph.node):
            if node.op_type != "If" or node.domain not in ("", "ai.onnx"):
                continue
            live = [branch for _, branch in io.subgraphs(node) if id(branch) not in dead]
            if len(live) == 1 and not live[0].sparse_initializer:
                replacements[position] = _unwrapped(live[0], node, defined, names)
        splice(graph, replacements)
        inlined += len(replacements)
    return inlined


def _unwrapped(
    branch: GraphProto, holder: NodeProto, defined: Counter[str], names: Iterator[str]
) -> list[NodeProto]:
    """Return the nodes of a branch. A name that another graph has too is changed."""
    stored = [helper.make_node("Constant", [], [t.name], value=t) for t in branch.initializer]
    nodes = [*stored, *branch.node]
    own = [name for node in nodes for name in node.output if name]
    renamed = {name: next(names) for name in own if defined[name] > 1}
    inside = [graph for graph in io.nested([branch]) if isinstance(graph, GraphProto)]
    for node in (*stored, *[node for graph in inside for node in graph.node]):
        for listed in (node.input, node.output):
            listed[:] = [renamed.get(name, name) for name in listed]
    for graph in inside:
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = renamed.get(value.name, value.name)
    for node in nodes:  # onnxruntime refuses two nodes of one name in a graph
        node.name = node.name and f"{holder.name or holder.output[0]}/{node.name}"
    results = zip(branch.output, holder.output, strict=False)
    return nodes + [helper.make_node("Identity", [v.name], [name]) for v, name in results if name]
