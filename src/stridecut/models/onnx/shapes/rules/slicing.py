"""Slice: its bounds as an op, what can go wrong with it, and its output."""

from dataclasses import replace
from typing import Any

from stridecut.core.index import UNKNOWN, to_python
from stridecut.core.scope import Indeterminate, Requirement, Scope, Shape, mentions_placeholder
from stridecut.core.selection import output_shape
from stridecut.dialects.base.op import is_opaque, items
from stridecut.dialects.onnx import Slice
from stridecut.errors import InvalidSliceError, SliceError, UndefinedSliceError
from stridecut.models.onnx.shapes.results import OnnxSlice, Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, moved, rule
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN

_LISTS = ("starts", "ends", "axes", "steps")


def _listed(call: Call, position: int, name: str) -> Any:
    if name in ("axes", "steps") and not call.has(position) and name not in call.attributes:
        return None
    try:
        values = call.integers(position, name)
    except Unreadable:
        return UNKNOWN
    if not values and name in ("axes", "steps"):
        return None  # onnxruntime reads an empty list as an absent one
    wanted = int if name == "axes" else object
    return [UNKNOWN if v is None or not isinstance(v, wanted) else v for v in values]


def _as_onnxruntime_runs_it(op: Slice) -> Slice:
    """Respell a backward range to the greatest end, which it runs through element 0."""
    if op.ends is UNKNOWN:  # type: ignore[comparison-overlap]
        return op
    ends = list(op.ends)
    for position, step in enumerate(items(op.steps, len(ends))):
        if ends[position] in (INT32_MAX, INT64_MAX) and not (isinstance(step, int) and step > 0):
            ends[position] = INT64_MIN if isinstance(step, int) else UNKNOWN
    return op if ends == list(op.ends) else replace(op, ends=ends)


def _output(call: Call, op: Slice, shape: Shape) -> Tensor:
    sizes = list(shape)
    if op.has_unknowns:
        # Each size that an unknown bound cuts is fresh, so nothing is gained by reasoning on it.
        length = op.common_length(*_LISTS)
        if length is None or (op.axes is not None and is_opaque(op.axes)):
            return call.like(tuple([call.fresh() for _ in shape]))
        axes = op.distinct_axes(range(length) if op.axes is None else op.axes, len(shape))
        lists = [items(values, length) for values in (op.starts, op.ends)]
        rows = list(zip(*lists, axes, items(op.steps, length), strict=True))
        for row in rows:
            if UNKNOWN in row:
                sizes[row[2]] = call.fresh()
        rows = [row for row in rows if UNKNOWN not in row]
        op = Slice(*[[row[column] for row in rows] for column in range(4)])
    scope = Scope(call.facts)
    index = op.read(tuple(sizes), scope)
    result = output_shape(index, tuple(sizes), scope)
    if op.symbols:
        return call.like(result)
    return moved(result, lambda x: x[to_python(index)], call[0])


def _faults(call: Call, op: Slice, shape: Shape) -> tuple[Requirement, ...]:
    """Raise if the slice is wrong at every size, and return what it needs if only at some."""
    scope = Scope(call.facts)
    scope.op = op.name
    try:
        index = op.read(shape, scope)
        if op.steps is not None and any([type(step) is not int for step in items(op.steps, 0)]):
            output_shape(index, shape, scope)
    except Indeterminate:
        return ()
    return tuple([r for r in scope.requirements if not mentions_placeholder(r.condition)])


@rule("Slice")
def _slice(call: Call) -> Tensor:
    op = Slice(*[_listed(call, position, name) for position, name in enumerate(_LISTS, 1)])
    shape, result = call[0].shape, Tensor(call[0].dtype)
    error: SliceError | None = None
    requirements: tuple[Requirement, ...] = ()
    try:
        op.validate()
        if shape is not None:
            runs = _as_onnxruntime_runs_it(op)
            result = _output(call, runs, shape)
            for size in shape if runs is not op else ():
                call.dispute(size)
            if runs is not op or op.symbols:
                requirements = _faults(call, op, shape)
    except (InvalidSliceError, UndefinedSliceError) as fault:
        error = fault
    record = OnnxSlice(
        call.node, call.body, op, shape, result.shape, error, requirements, call.trusted
    )
    call.analysis.slices.append(record)
    return result
