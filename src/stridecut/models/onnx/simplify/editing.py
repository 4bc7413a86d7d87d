"""Changing the node list of a graph or function in place, without copying its weights."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from stridecut.models.onnx import io
from stridecut.models.onnx.graph import reads

type Holder = GraphProto | FunctionProto


def defined_names(body: Holder) -> set[str]:
    values = (*body.input, *body.output, *body.value_info, *getattr(body, "initializer", ()))
    named = {value if isinstance(value, str) else value.name for value in values}
    return named.union(*[node.output for node in body.node])


def read_names(model: ModelProto) -> set[str]:
    """Return every name that some node reads."""
    outermost: list[Holder] = [model.graph, *model.functions]
    return {name for body in outermost for node in body.node for name in reads(node)} - {""}


def unused_names(model: ModelProto) -> Iterator[str]:
    """Return an endless supply of tensor names that the model does not have."""
    taken = set().union(*map(defined_names, io.bodies(model)))
    return (name for i in count() if (name := f"stridecut_{i}") not in taken)


def splice(body: Holder, replacements: Mapping[int, Sequence[NodeProto]]) -> None:
    """Put a list of nodes in the place of the node at each given position."""
    if not replacements:
        return
    order: list[NodeProto] = []
    for position, node in enumerate(list(body.node)):
        if position not in replacements:
            order.append(node)
        for new in replacements.get(position, ()):
            body.node.append(new)
            order.append(body.node[-1])
    arrange(body, order)


def arrange(body: Holder, order: Sequence[NodeProto]) -> None:
    """Keep only these of a body's nodes, in this order."""
    ranks = {id(node): rank for rank, node in enumerate(order)}
    body.node.sort(key=lambda node: ranks.get(id(node), len(order)))
    del body.node[len(order) :]
