"""An ONNX model's slices, in the form that all formats share."""

from onnx import NodeProto

from stridecut.errors import InvalidSliceError
from stridecut.models.onnx.shapes.results import Analysis, Body, OnnxSlice
from stridecut.models.slices import ModelSlice, ModelSlices


def slices_of(analysis: Analysis) -> ModelSlices:
    slices = ModelSlices(analysis.facts, set(analysis.symbols.axes))
    for sliced in analysis.slices:
        slices.add(node_name(sliced.node, sliced.body), model_slice(sliced))
    return slices


def model_slice(sliced: OnnxSlice) -> ModelSlice:
    op = str(sliced.error) if isinstance(sliced.error, InvalidSliceError) else sliced.op
    return ModelSlice(
        op, sliced.shape_in, sliced.body.facts, not sliced.always_runs, None, sliced.shape_out
    )


def node_name(node: NodeProto, body: Body) -> str:
    return full_name(node.name or next(iter(node.output), node.op_type), body)


def full_name(name: str, body: Body) -> str:
    return f"{body.path}/{name}" if body.path else str(name)
