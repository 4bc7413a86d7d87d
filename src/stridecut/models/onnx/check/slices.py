"""An ONNX model's slices, in the form that all formats share."""

from typing import TYPE_CHECKING

from stridecut.errors import InvalidSliceError
from stridecut.models.onnx.shapes.results import Analysis, Body, OnnxSlice
from stridecut.models.slices import ModelSlice, ModelSlices

if TYPE_CHECKING:
    from onnx import NodeProto


def slices_of(analysis: Analysis) -> ModelSlices:
    sites = ModelSlices(analysis.facts, set(analysis.symbols.axes))
    for site in analysis.slices:
        sites.add(node_name(site.node, site.body), model_slice(site))
    return sites


def model_slice(site: OnnxSlice) -> ModelSlice:
    op = str(site.error) if isinstance(site.error, InvalidSliceError) else site.op
    return ModelSlice(
        op, site.shape_in, site.body.facts, not site.always_runs, None, site.shape_out
    )


def node_name(node: NodeProto, body: Body) -> str:
    return full_name(node.name or next(iter(node.output), node.op_type), body)


def full_name(name: str, body: Body) -> str:
    return f"{body.path}/{name}" if body.path else str(name)
