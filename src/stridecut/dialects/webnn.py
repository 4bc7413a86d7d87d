"""WebNN's slice, as its specification describes it."""

from stridecut.core.index import Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.listed import PerAxisSlice
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import Plan, Source, Target, Writer
from stridecut.errors import SliceError
from stridecut.symbolic import INT32_MAX, Expr

MAX_RANK = 5
"""What every implementation must take. One may take more, so reading refuses no rank."""


class Slice(PerAxisSlice, name="webnn.slice"):
    """`start : start + size : stride` inside every axis. A size is an extent, not a count."""

    starts: Bounds
    sizes: Bounds
    strides: Bounds | None = None

    keys = ("starts", "sizes", "strides")
    size_limit = INT32_MAX

    def validate(self) -> None:
        self.common_length(*self.keys)
        for key, low in zip(self.keys, (0, 1, 1), strict=True):
            self.check_at_least(key, low)

    def read(self, shape: Shape, scope: Scope) -> Index:
        index = []
        for axis, extent, (start, size, stride) in self.rows(shape, scope):
            scope.require(
                (start >= 0) & (size >= 1) & (start + size <= extent)
                & (stride >= 1) & (stride < 2**32),
                "axis {0} has start {1}, size {2} and stride {3}; it takes "
                "0 <= start < start + size <= {4} and a stride from 1 to 2^32 - 1",
                axis, start, size, stride, extent,
            )  # fmt: skip
            index.append(Range(start, start + size, stride))
        return tuple(index)


def _write(plan: Plan) -> list[Op]:
    rows = [part.counted() for part in plan.parts]
    extents = [(first, (count - 1) * step + 1, step) for first, count, step in rows]
    return [Slice.trusted(*zip(*extents, strict=True))]


def _javascript(value: object) -> str:
    if isinstance(value, list) and any(isinstance(item, Expr) for item in value):
        raise SliceError("WebNN takes only constant bounds; bind the symbols first")
    return repr(value)


def _function(names: list[str], sizes: list[str], lines: list[str], rank: int | None) -> str:
    return "\n  ".join(["function apply(x, builder) {", *lines, "return x;"]) + "\n}"


_HEADER = """\
// `x` is an MLOperand, and `builder` its MLGraphBuilder.
const wrapped = (axes, rank) => axes.map((axis) => (axis + rank) % rank);

function squeezed(shape, axes) {
  return shape.filter((_, axis) => !wrapped(axes, shape.length).includes(axis));
}

function unsqueezed(shape, axes) {
  const places = wrapped(axes, shape.length + axes.length).sort((a, b) => a - b);
  return places.reduce((sizes, axis) => sizes.toSpliced(axis, 0, 1), shape);
}"""

TARGET = Target(
    (
        Writer(
            Slice,
            _write,
            steps="forward",
            flips=True,
            clamps=False,
            max_rank=MAX_RANK,
            expressions=False,
            dynamic=False,
            empty=False,
            helpers_too=True,
        ),
    ),
    Source(
        _HEADER,
        {
            "webnn.slice": "x = builder.slice(x, {starts}, {sizes}, {{ strides: {strides} }});",
            "flip": "x = builder.reverse(x, {{ axes: wrapped({axes}, x.shape.length) }});",
            "squeeze": "x = builder.reshape(x, squeezed(x.shape, {axes}));",
            "unsqueeze": "x = builder.reshape(x, unsqueezed(x.shape, {axes}));",
        },
        show=_javascript,
        function=_function,
    ),
)
