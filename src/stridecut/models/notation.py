"""A model's slice in Python notation."""

from dataclasses import replace

from stridecut.api.explain import explain as explain_slice
from stridecut.api.infer import PublicShape
from stridecut.core.index import WHOLE, Range, abbreviate
from stridecut.dialects.base.op import Op, is_opaque, items
from stridecut.dialects.numpy import BasicIndex
from stridecut.dialects.onnx import Slice
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.faults import least_rank
from stridecut.models.slices import ModelSlice
from stridecut.symbolic import INT32_MAX, INT64_MAX, INT64_MIN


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
