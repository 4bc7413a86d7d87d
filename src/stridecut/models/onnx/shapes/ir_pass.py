"""`shapes` as a pass for onnx-ir."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap

import onnx_ir as ir
from onnx import GraphProto

from stridecut.models.onnx.io import BodyProto, subgraphs
from stridecut.models.onnx.shapes.annotate import shapes
from stridecut.models.onnx.shapes.constants import MAX_VALUES
from stridecut.symbolic import Assumptions


class InferShapesPass(ir.passes.InPlacePass):
    """Gives every value of an `onnx_ir.Model` the shape and type that `shapes` would write.

    >>> model = ir.from_onnx_text('''<ir_version: 8, opset_import: ["": 18]>
    ...     twice (float[n] x) => (float[?] y) { y = Concat<axis=0>(x, x) }''')
    >>> print(InferShapesPass()(model).model.graph.outputs[0].shape)
    [2*n]
    """

    def __init__(self, assume: Assumptions = ()) -> None:
        super().__init__()
        self.assume = assume

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        with _without_weights(model):
            proto = ir.to_proto(model)
        annotated = shapes(proto, assume=self.assume, in_place=True).model
        functions = zip(model.functions.values(), annotated.functions, strict=True)
        changes = [_adopt(model.graph, annotated.graph), *starmap(_adopt, functions)]
        return ir.passes.PassResult(model, modified=any(changes))


@contextmanager
def _without_weights(model: ir.Model) -> Iterator[None]:
    """Put stand-ins in place of large initializers, and read the small external ones."""
    values = [value for graph in model.graphs() for value in graph.initializers.values()]
    tensors = [(value, value.const_value) for value in values if value.const_value is not None]
    try:
        for value, tensor in tensors:
            if tensor.size > MAX_VALUES:
                value.const_value = ir.ExternalTensor(
                    "unread",
                    0,
                    None,
                    tensor.dtype,
                    shape=ir.Shape(tensor.shape.numpy()),
                    name=value.name or "",
                )
            elif isinstance(tensor, ir.ExternalTensor) and os.path.isfile(tensor.path):
                value.const_value = ir.Tensor(tensor.numpy(), tensor.dtype, name=value.name)
        yield
    finally:
        for value, tensor in tensors:
            value.const_value = tensor


def _adopt(graph: ir.Graph | ir.Function, annotated: BodyProto) -> bool:
    """Copy the annotations of a graph's serialised twin. Returns whether any differed."""
    ends = [*annotated.input, *annotated.output] if isinstance(annotated, GraphProto) else []
    types = {value.name: value.type for value in (*annotated.value_info, *ends)}
    modified = False
    for value in (*graph.inputs, *[output for node in graph for output in node.outputs]):
        if (kind := types.get(value.name or "")) is not None:
            before = (value.type, str(value.shape))
            value.type = ir.serde.deserialize_type_proto_for_type(kind)
            value.shape = ir.serde.deserialize_type_proto_for_shape(kind)
            modified |= before != (value.type, str(value.shape))
    for node, twin in zip(graph, annotated.node, strict=True):
        for name, inner in subgraphs(twin):
            if node.attributes[name].type == ir.AttributeType.GRAPH:
                modified |= _adopt(node.attributes[name].as_graph(), inner)
    return modified
