"""Listing a model's slices in Python notation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from stridecut.api.explain import explain as explain_slice
from stridecut.api.explanation import format_shape
from stridecut.api.infer import PublicShape
from stridecut.core.index import WHOLE, Range, abbreviate
from stridecut.core.scope import mentions_placeholder
from stridecut.dialects.base.attributes import to_json
from stridecut.dialects.base.op import Op, is_opaque, items
from stridecut.dialects.numpy import BasicIndex
from stridecut.dialects.onnx import Slice
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.conditions import plainest
from stridecut.models.faults import faults_of, least_rank
from stridecut.models.reading import read_model
from stridecut.models.report import counted, list_names
from stridecut.models.slices import ModelSlice, merged, output_shape
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN, Assumptions

if TYPE_CHECKING:
    from stridecut.models.onnx.io import ModelLike


@dataclass(frozen=True)
class SliceGroup:
    """Slices with the same spelling and shapes."""

    python: str
    """The Python index, or the op itself where it has none."""
    shape_in: PublicShape
    shape_out: PublicShape
    remarks: tuple[str, ...]
    """Where it is invalid, undefined or hazardous."""
    names: tuple[str, ...]

    def to_json(self) -> dict[str, object]:
        return {"count": len(self.names)} | {key: to_json(v) for key, v in vars(self).items()}


@dataclass(frozen=True)
class ModelExplanation:
    """A model's slices, grouped, in the order of their first use."""

    groups: tuple[SliceGroup, ...]

    @property
    def slices(self) -> int:
        return sum(len(group.names) for group in self.groups)

    def to_json(self) -> dict[str, object]:
        return {"slices": self.slices, "groups": [group.to_json() for group in self.groups]}

    def lines(self) -> Iterator[str]:
        patterns: dict[str, list[SliceGroup]] = {}
        for group in self.groups:
            patterns.setdefault(group.python, []).append(group)
        for python, groups in patterns.items():
            yield python
            for group in groups:
                shapes = f"{format_shape(group.shape_in)} -> {format_shape(group.shape_out)}"
                yield f"  {shapes}  {list_names(group.names)}"
                yield from (f"    {remark}" for remark in group.remarks)
        yield f"{counted(self.slices, 'slice')} in {counted(len(patterns), 'pattern')}"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def explain(model: ModelLike, assume: Assumptions = ()) -> ModelExplanation:
    """Return the slices of an ONNX, TFLite or GraphDef model, with the shapes in and out.

    Raises `SliceError` for a file that cannot be read; a faulty slice is listed with its fault.

    >>> from onnx.parser import parse_model
    >>> print(explain(parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[?] y) { y = Slice<starts=[0], ends=[3]>(x) }''')))
    x[:3]
      (n,) -> (min(n, 3),)  'y'
    1 slice in 1 pattern
    """
    slices, _ = read_model(model, assume)
    grouped: dict[tuple[str, PublicShape, PublicShape, tuple[str, ...]], list[str]] = {}
    for sliced, names in slices.names.items():
        result = merged(output_shape(sliced), sliced.declared)
        key = python_of(sliced), sliced.shape, result, tuple(_remarks(sliced))
        grouped.setdefault(key, []).extend(names)
    return ModelExplanation(tuple([SliceGroup(*key, tuple(v)) for key, v in grouped.items()]))


def _remarks(sliced: ModelSlice) -> Iterator[str]:
    for kind, when, message, facts in faults_of(sliced):
        if when is True:
            yield f"{kind}: {message}"
        elif not mentions_placeholder(when):
            yield f"{kind} where {plainest(facts, when)}: {message}"


def python_of(sliced: ModelSlice) -> str:
    """Return a slice as people write it, or as its op if Python has no spelling."""
    op = sliced.op
    if isinstance(op, str):
        return "malformed"
    try:
        if isinstance(op, Slice) and not is_opaque(op.entry_axes()):
            op = _as_written(op, sliced.shape)
        return explain_slice(op, sliced.shape, sliced.assumptions).python or repr(sliced.op)
    except InvalidSliceError, UndefinedSliceError:
        return repr(sliced.op)


def _as_written(op: Slice, shape: PublicShape) -> Op:
    """Undo what exporters write for an absent bound: ONNX has none, so they use a vast number."""
    op.validate()
    rank = least_rank(op) if shape is None else len(shape)
    axes = op.input_axes(rank)
    lists = [items(values, len(axes)) for values in (op.starts, op.ends, op.steps)]
    index, starts, ends = [WHOLE] * rank, [], []
    for axis, start, end, step in zip(axes, *lists, strict=True):
        size = shape[axis] if shape else None
        vast = INT32_MAX - 1 if isinstance(size, int) and size < INT32_MAX - 1 else 2**62
        # A step that comes at run time is taken to head for the vast end.
        heading = step if isinstance(step, int) else end if isinstance(end, int) else 1
        sign, first, last = (1, 0, INT64_MAX) if heading > 0 else (-1, -1, INT64_MIN)
        open_start = isinstance(start, int) and (sign * start <= -vast or start == first)
        open_end = isinstance(end, int) and (sign * end >= vast or sign * end == INT32_MAX == end)
        open_start &= open_end or isinstance(step, int)
        index[axis] = Range(None if open_start else start, None if open_end else end, step)
        starts.append(first if open_start else start)
        ends.append(last if open_end else end)
    if op.has_unknowns:  # the exact bounds would be formulas in `?`, which tell no more than `?`
        return BasicIndex(abbreviate(tuple(index), op.reach() if shape is None else None))
    return replace(op, starts=starts, ends=ends)
