"""Which tensors a node depends on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from stridecut.models.onnx.io import BodyProto, subgraphs

if TYPE_CHECKING:
    from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
    from google.protobuf.message import Message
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


def output_names(body: BodyProto) -> list[str]:
    """Return the outputs of a graph, or of a function, which lists bare names."""
    return [value if isinstance(value, str | bytes) else value.name for value in body.output]


def op_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def keep_only[T: Message](
    field: RepeatedCompositeFieldContainer[T], wanted: Callable[[T], bool]
) -> None:
    """Remove entries from a repeated field in linear time, and without copying the others."""
    kept = sum(map(wanted, field))
    if kept < len(field):
        field.sort(key=lambda entry: not wanted(entry))
        del field[kept:]
