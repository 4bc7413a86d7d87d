"""Which tensors a node depends on."""

from typing import TYPE_CHECKING, Any

from stridecut.models.onnx.io import subgraphs

if TYPE_CHECKING:
    from onnx import NodeProto


def reads(node: NodeProto) -> list[str]:
    """Return a node's inputs, and every name that is read inside its subgraphs."""
    names = list(node.input)
    if node.attribute:
        for _, graph in subgraphs(node):
            names += output_names(graph)
            for inner in graph.node:
                names += reads(inner)
    return names


def output_names(body: Any) -> list[str]:
    """Return the outputs of a graph, or of a function, which lists bare names."""
    return [getattr(value, "name", value) for value in body.output]


def keep_only(field: Any, wanted: Any) -> None:
    """Remove entries from a repeated field in linear time, and without copying the others."""
    kept = sum(map(wanted, field))
    if kept < len(field):
        field.sort(key=lambda entry: not wanted(entry))
        del field[kept:]
