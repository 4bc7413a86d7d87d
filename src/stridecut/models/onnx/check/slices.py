"""An ONNX model's slices, in the form that all formats share."""

from onnx import NodeProto, TensorProto

from stridecut.dialects.base.op import items
from stridecut.errors import InvalidSliceError
from stridecut.models.onnx.shapes.results import Analysis, Body, OnnxSlice
from stridecut.models.slices import ModelSlice, ModelSlices

_BOUNDS_AS_INPUTS_SINCE = 10
_NEAR_AN_END = 16  # where a slope shows every element


def slices_of(analysis: Analysis) -> ModelSlices:
    slices = ModelSlices(analysis.facts, set(analysis.symbols.axes))
    for sliced in analysis.slices:
        slices.add(node_name(sliced.node, sliced.body), model_slice(sliced))
    return slices


def model_slice(sliced: OnnxSlice) -> ModelSlice:
    op = str(sliced.error) if isinstance(sliced.error, InvalidSliceError) else sliced.op
    op = _malformed(sliced.node, sliced.body) or op
    return ModelSlice(
        op, sliced.shape_in, sliced.body.facts, not sliced.always_runs, None, sliced.shape_out
    )


def _malformed(node: NodeProto, body: Body) -> str | None:
    """Return why runtimes refuse a Slice node, whatever values its bounds have."""
    attributes = sorted(str(attribute.name) for attribute in node.attribute)
    if len(node.output) != 1 or not all(node.input[:1] or [""]):
        return "onnx.Slice: it must have an input to slice, and one output"
    if body.opset < _BOUNDS_AS_INPUTS_SINCE:
        if len(node.input) == 1 and attributes in (["ends", "starts"], ["axes", "ends", "starts"]):
            return None
        return (
            f"onnx.Slice: at opset {body.opset} it takes only the attributes starts, ends and axes"
        )
    if attributes or not 3 <= len(node.input) <= 5 or not all(node.input[1:3]):
        return (
            f"onnx.Slice: at opset {body.opset} its inputs are data, starts, ends, axes and steps"
        )
    types = set()
    for role, name in zip(("starts", "ends", "axes", "steps"), node.input[1:], strict=False):
        dtype, shape = body.tensor(name)[:2]
        if shape is not None and len(shape) != 1:
            return f"onnx.Slice: {role} has rank {len(shape)}; it must be a list, of rank 1"
        types.add(dtype)
    if not any(types <= {0, kind} for kind in (TensorProto.INT32, TensorProto.INT64)):
        return "onnx.Slice: starts, ends, axes and steps must be all int64, or all int32"
    return None


def disputed_places(first: Analysis, second: Analysis) -> list[int]:
    """Return the index past each constant bound that only one model has; of neighbours, the least.

    That is 99 for `x[:100]` against `x[:99]`.
    """
    lone = _boundaries(first) ^ _boundaries(second)
    return sorted(place for place in lone if place - 1 not in lone and abs(place) > _NEAR_AN_END)


def _boundaries(analysis: Analysis) -> set[int]:
    found = set()
    for op in (sliced.op for sliced in analysis.slices):
        for bounds in (items(op.starts, 0), items(op.ends, 0)):
            for bound, step in zip(bounds, items(op.steps, len(bounds)), strict=False):
                if isinstance(bound, int):
                    found.add(bound + (isinstance(step, int) and step < 0))
    return found


def node_name(node: NodeProto, body: Body) -> str:
    return full_name(node.name or next(iter(node.output), node.op_type), body)


def full_name(name: str, body: Body) -> str:
    return f"{body.path}/{name}" if body.path else str(name)
