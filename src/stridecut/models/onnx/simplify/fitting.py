"""Rewriting a model until a target takes every slice in it."""

from collections import Counter
from collections.abc import Callable, Container

from onnx import NodeProto

from stridecut.core.scope import Indeterminate, Scope, Shape
from stridecut.dialects.onnx import Slice
from stridecut.errors import NotExpressibleError, UndefinedSliceError
from stridecut.models.onnx import io
from stridecut.models.onnx.shapes.analysis import FIXED_SIZE, input_symbols
from stridecut.models.onnx.shapes.results import Analysis, Body, OnnxSlice
from stridecut.models.onnx.simplify.converters import SliceInModel, described
from stridecut.models.onnx.simplify.editing import defined_names, read_names, splice, unused_names
from stridecut.models.onnx.simplify.lowering import (
    FLIP_BOUNDS,
    Lowering,
    Value,
    has_foreign_step,
    spans_of,
)
from stridecut.models.onnx.simplify.nodes import NodeWriter
from stridecut.models.onnx.simplify.rewriting import remove_unread
from stridecut.models.slices import ModelSlice
from stridecut.models.targets import TargetRules
from stridecut.symbolic import Facts, Symbol, eq


def fix_sizes(model: io.Model, assumed: Facts) -> dict[str, int]:
    """Write into the inputs each size that the assumptions leave one value, and return those."""
    axes = input_symbols(model).axes
    example = assumed.example(symbols=assumed.symbols & axes.keys()) or {}
    fixed = {n: v for n, v in example.items() if n in axes and assumed.proves(eq(Symbol(n), v))}
    inputs = {value.name: value for value in model.proto.graph.input}
    for name, size in fixed.items():
        model.proto.metadata_props.add(key=FIXED_SIZE + name, value=str(size))
        for tensor, axis in axes[name]:
            inputs[tensor].type.tensor_type.shape.dim[axis].dim_value = size
    return fixed


def fit(
    analysis: Analysis,
    rules: TargetRules,
    passing: Callable[[], Container[int]],
    tally: Counter[str],
) -> list[tuple[OnnxSlice, str]]:
    """Rewrite the analysed model's slices. Returns those that no recipe fits, and the reasons.

    `passing` gives the ids of the nodes that `check` passes: those need no proof to stay.
    """
    proto, refused = analysis.model.proto, []
    was_read, slices = read_names(proto), {id(sliced.node): sliced for sliced in analysis.slices}
    bodies, names = {id(body.proto): body for body in analysis.bodies}, unused_names(proto)
    for graph in reversed(list(io.nested([proto.graph]))):
        body = bodies.get(id(graph), analysis.main)
        writer, replacements = NodeWriter(body.opset, names), {}
        for position, node in enumerate(graph.node):
            if node.op_type == "Concat" and not node.domain:
                _drop_empty_operands(node, body)
            if (sliced := slices.get(id(node))) is None or not (node.input and node.output):
                continue
            if fault := _fault(sliced):
                refused += [] if sliced.body.guard is False else [(sliced, fault)]
                continue
            try:
                kind, nodes = _rewritten(sliced, described(sliced, analysis), writer, rules)
            except (NotExpressibleError, Indeterminate) as error:
                refused += [] if id(node) in passing() else [(sliced, str(error))]
                continue
            if nodes:
                nodes[-1].name, replacements[position] = node.name, nodes
                tally[kind] += 1
        if not refused:
            for nodes in replacements.values():  # a recipe that was given up may have left some
                was_read.update(*[node.output for node in nodes[:-1]])
            splice(graph, replacements)
            remove_unread(graph, was_read & defined_names(graph))
    return refused


def _drop_empty_operands(node: NodeProto, body: Body) -> None:
    """Leave out of a Concat what adds nothing, so that no empty tensor need be made."""
    shapes = [body.tensor(name).shape or () for name in node.input]
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), None)
    if axis is None or not all([-len(shape) <= axis < len(shape) for shape in shapes]):
        return
    others = [shape[:axis] + shape[axis:][1:] for shape in shapes]
    if kept := [at for at, shape in enumerate(shapes) if shape[axis] != 0]:
        needed = [at in kept or rest != others[kept[0]] for at, rest in enumerate(others)]
        node.input[:] = [name for name, stays in zip(node.input, needed, strict=True) if stays]


def _fault(sliced: OnnxSlice) -> str:
    """Return why a slice is invalid or undefined, or an empty string."""
    undefined = [r.reason for r in sliced.requirements if r.error is UndefinedSliceError]
    return str(sliced.error or next(iter(undefined), ""))


def _rewritten(
    sliced: OnnxSlice, found: SliceInModel, writer: NodeWriter, rules: TargetRules
) -> tuple[str, list[NodeProto]]:
    """Return the kind of rewrite and the nodes for a slice, or no nodes if it can stay."""
    op, shape = found.op, found.shape
    obstacle = rules.obstacle(ModelSlice(sliced.op, sliced.shape_in, sliced.body.facts))
    taken = obstacle is None
    if shape is None or op.has_unknowns:
        if taken:
            return "", []
        raise NotExpressibleError("the rank of its input, or the axes that it cuts, are not known")
    if obstacle and sliced.op.has_unknowns and not rules.limits.expressions:
        raise NotExpressibleError(obstacle.reason)
    scope, empty = Scope(found.facts), 0 in (sliced.shape_out or ())
    spans = spans_of(op, shape, scope)
    taken = taken and not has_foreign_step(op, rules)
    if taken and not empty and (op.symbols or _is_inside(op, shape)):
        return "", []
    writer.facts, writer.sources = scope.facts, found.sources
    lowering = Lowering(writer, rules, found.dtype)
    try:
        result = lowering.tensor(lowering.take(Value(found.node.input[0], (shape,)), spans))
    except NotExpressibleError:
        if taken:
            return "", []
        raise
    kind = "emptied" if empty else "clamped" if taken else "reshaped"
    return kind, writer.finish(result, found.node.output[0])


def _is_inside(op: Slice, shape: Shape) -> bool:
    """Whether bounds and steps are inside each axis of known size, or spell a flip."""
    if op.axes is None and len(op.entry_axes()) < len(shape):
        return False  # TensorRT's parser takes missing axes for all of them
    for axis, start, end, step in op.entries(shape, Scope(Facts())):
        if type(size := shape[axis]) is int and (start, end, step) != (*FLIP_BOUNDS, -1):
            lowest = 0 if (step > 0) is True else -size - 1
            inside = (start >= 0) & (start < size) & (lowest <= end) & (end <= size)
            if inside & (-size <= step) & (step <= size) is not True:
                return False
    return True
