"""Output shapes, types and layouts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stridecut.api.reading import open_scope, read, select
from stridecut.api.spec import Spec, ops_of
from stridecut.core import layout as layouts
from stridecut.core.index import MAX_RANK, from_python
from stridecut.core.layout import Layout, row_major_strides
from stridecut.core.scope import Indeterminate, Scope, Shape, ShapeLike, mentions_placeholder
from stridecut.core.selection import output_shape
from stridecut.dialects.base.attributes import list_of, read_int
from stridecut.dialects.base.op import Op
from stridecut.errors import LimitError, SliceError, quoted
from stridecut.symbolic import Assumptions, Expr, Facts, Int, as_int

type PublicShape = tuple[int | Expr | None, ...] | None

MAX_RESULT_WEIGHT, MAX_RESULT_HEIGHT = 2_000, 60
"""A size whose expression outgrows this many nodes or levels is reported as unknown."""
_MAX_UNKNOWN_WEIGHT = 30


def _manageable(size: Int, scope: Scope) -> Int:
    """Return the size, or an unknown in its range if its expression is not worth carrying on."""
    if isinstance(size, int) or size.weight <= _MAX_UNKNOWN_WEIGHT:
        return size
    if size.weight > MAX_RESULT_WEIGHT or size.height > MAX_RESULT_HEIGHT:
        return scope.placeholder()
    if not mentions_placeholder(size):
        return size
    (low, high), unknown = scope.facts.bounds(size), scope.placeholder()
    scope.facts = scope.facts.assume((unknown >= low) & (unknown <= high))
    return unknown


def shape_after(ops: Iterable[Op], shape: Shape | None, scope: Scope) -> Shape | None:
    """Return the shape after the ops, with placeholders for what cannot be told."""
    for op in ops:
        if shape is None:
            op.validate()
            continue
        try:
            shape = output_shape(read(op, shape, scope), shape, scope)
        except Indeterminate as partial:
            rank = partial.rank
            shape = None if rank is None else tuple([scope.placeholder() for _ in range(rank)])
            continue
        for size in shape:
            if not isinstance(size, int) and size.weight > _MAX_UNKNOWN_WEIGHT:
                shape = tuple([_manageable(s, scope) for s in shape])
                break
    return shape


def infer_shape(spec: Spec, shape: ShapeLike, assume: Assumptions = ()) -> PublicShape:
    """Return the output shape, right at every size where the slice is valid.

    A size is an `int`, an expression, or `None` if unknown; the shape is `None` if its rank
    is unknown. Raises `InvalidSliceError` or `UndefinedSliceError` if no size is valid.

    >>> infer_shape("[1:-1, -5:, ::2]", (10, "n", "m"))
    (8, min(n, 5), (m + 1) // 2)
    """
    sizes: Shape | None
    if type(spec) is tuple and shape is not None:  # the commonest call needs no op built for it
        scope = open_scope((), assume)
        sizes = output_shape(from_python(spec), scope.shape(shape), scope)
    else:
        ops = ops_of(spec)
        scope = open_scope(ops, assume)
        sizes = shape_after(ops, None if shape is None else scope.shape(shape), scope)
    if sizes is None or (not scope.placeholders and scope.facts.blank):
        return sizes
    return tuple(map(scope.public, sizes))


@dataclass(frozen=True)
class TensorType:
    """A compiler's tensor type. Each field may be `None`; `ndim` follows from a given shape."""

    shape: Any = None
    ndim: int | None = None
    dtype: Any = None
    device: Any = None

    def __post_init__(self) -> None:
        ndim = None if self.ndim is None else read_int(self.ndim, "ndim")
        if ndim is not None and ndim < 0:
            raise SliceError(f"ndim is {ndim}; it must be 0 or more, or None if unknown")
        if self.shape is not None:
            scope = Scope(Facts())
            sizes = scope.shape(self.shape)
            if ndim not in (None, len(sizes)):
                raise SliceError(f"ndim is {ndim}, but the shape has {len(sizes)} axes")
            ndim = len(sizes)
            plain = [None if mentions_placeholder(size) else size for size in sizes]
            object.__setattr__(self, "shape", tuple(plain))
        if ndim is not None and ndim > MAX_RANK:
            raise LimitError(f"rank {ndim:,} is past the limit of {MAX_RANK:,}")
        object.__setattr__(self, "ndim", ndim)


def infer_type(spec: Spec, tensor: TensorType, assume: Assumptions = ()) -> TensorType:
    """Return the output's type. Dtype and device carry over.

    Given a rank but no shape, the result has a shape only if some size in it is known.

    >>> infer_type("[0, ::2]", TensorType(ndim=3, dtype="float32"))
    TensorType(shape=None, ndim=2, dtype='float32', device=None)
    """
    if not isinstance(tensor, TensorType):
        raise SliceError(f"infer_type takes a TensorType, not {quoted(tensor)}")
    ranked = tensor.shape is None and tensor.ndim is not None
    shape = infer_shape(spec, (None,) * (tensor.ndim or 0) if ranked else tensor.shape, assume)
    ndim = None if shape is None else len(shape)
    if ranked and shape and all(size is None for size in shape):
        shape = None
    return TensorType(shape, ndim, tensor.dtype, tensor.device)


def layout(
    spec: Spec,
    shape: ShapeLike,
    strides: Iterable[int | str | Expr] | None = None,
    offset: int | str | Expr = 0,
    itemsize: int | str | Expr = 1,
    assume: Assumptions = (),
) -> Layout:
    """Return the view's shape, strides and offset, in bytes as NumPy counts them.

    The input is row-major unless `strides` is given. An empty view keeps the given offset.
    Whatever rests on an unknown size or bound is `None`.

    >>> layout("[1:, ::-2]", (4, 6), itemsize=4)
    Layout(shape=(3, 3), strides=(24, -8), offset=44)
    """
    ops = ops_of(spec)
    scope = open_scope(ops, assume)
    if shape is None:
        raise SliceError("a layout needs a known rank; give a shape, with None for unknown sizes")
    sizes = scope.shape(shape)
    width = as_int(itemsize, "itemsize")
    if (width < 0) is True:
        raise SliceError(f"itemsize is {width}; it must not be negative")
    steps = (
        row_major_strides(sizes, width) if strides is None else list_of(as_int)(strides, "strides")
    )
    if len(steps) != len(sizes):
        raise SliceError(f"strides has {len(steps)} entries, but the shape has {len(sizes)} axes")
    try:
        selection = select(ops, sizes, scope)
    except Indeterminate as error:
        raise SliceError(f"no layout can be told: {error}") from None
    view = layouts.select(Layout(sizes, steps, as_int(offset, "offset")), selection, scope.facts)
    shown = [tuple(map(scope.public, part)) for part in view[:2]]
    return Layout(*shown, scope.public(view.offset))  # type: ignore[arg-type, call-arg]
