"""TensorRT's ISliceLayer in its strict mode, as its headers and its ONNX parser describe it."""

from collections.abc import Sequence

from stridecut.core.index import WHOLE, Index, Range, Reach
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Axes, Bounds
from stridecut.dialects.base.listed import ListedSlice
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.base.rules import counted_range
from stridecut.dialects.base.writing import (
    BY_RESHAPING,
    RESHAPING,
    Plan,
    Source,
    Target,
    Writer,
    python_function,
)
from stridecut.symbolic import ne

MAX_RANK = 8


class Slice(ListedSlice, name="tensorrt.Slice"):
    """`size` elements from `start`, `stride` apart, all inside the axis. Nothing wraps.

    Without `axes`, each list has one entry per axis.
    """

    start: Bounds
    size: Bounds
    stride: Bounds | None = None
    axes: Axes | None = None

    keys = ("start", "size", "stride")

    def validate(self) -> None:
        self.common_length("axes", *self.keys)
        self.check_width(*self.keys)
        self.check_at_least("size", 0)

    def reach(self) -> Reach:
        return super().reach()._replace(exact=self.axes is None)

    def input_axes(self, rank: int) -> Sequence[int]:
        self.check_rank(rank, MAX_RANK)
        if self.axes is not None:
            return super().input_axes(rank)
        if (length := self.common_length(*self.keys)) not in (None, rank):
            raise self.invalid(
                f"start has {length} entries, but the input has {rank} axes; "
                "there must be one for each, or axes to say which they are"
            )
        return range(rank)

    def read(self, shape: Shape, scope: Scope) -> Index:
        index = [WHOLE] * len(shape)
        axes = self.input_axes(len(shape))
        lists = [items(getattr(self, key), len(axes)) for key in self.keys]
        for axis, *row in zip(axes, *lists, strict=True):
            extent = shape[axis]
            start, size, stride = [scope.bound(value, extent) for value in row]
            last = start + (size - 1) * stride
            inside = (start >= 0) & (start < extent) & (last >= 0) & (last < extent)
            scope.require(
                (size >= 0) & ((size <= 0) | inside),
                "axis {0} has start {1}, size {2} and stride {3}; both start and "
                "start + (size - 1) * stride must be in [0, {4})",
                axis, start, size, stride, extent,
            )  # fmt: skip
            scope.require_defined(
                (start >= 0) & (start <= extent),
                "axis {} has size 0 at start {}, for which nothing is documented; write start 0",
                axis, start,
            )  # fmt: skip
            scope.require_defined(
                ne(stride, 0) | (size <= 1),
                "stride 0 on axis {} repeats an element, which is a broadcast and no slice", axis,
            )  # fmt: skip
            index[axis] = Range(*counted_range(scope.facts, extent, start, size, stride))
        return tuple(index)


def _write(plan: Plan) -> list[Op]:
    """Axes are listed only where that keeps a size out of the op."""
    parts = plan.parts
    if len(parts) == len(plan.entries) and all([type(part.size) is int for part in parts]):
        return [Slice.trusted(*zip(*[part.counted() for part in parts], strict=True))]
    rows = [(*part.counted(), part.axis) for part in plan.changed]
    return [Slice.trusted(*zip(*rows, strict=True))]


_HEADER = '''\
import math


class Value:
    """An ITensor, with the INetworkDefinition that it belongs to."""

    def __init__(self, network, tensor):
        self.network, self.tensor, self.shape = network, tensor, list(tensor.shape)

    def size(self, axis):
        assert self.shape[axis] >= 0, f"the size of axis {axis} must be known at build time"
        return self.shape[axis]

    def after(self, layer):
        return Value(self.network, layer.get_output(0))'''

_DEFINITIONS = (
    """\
def add_slice(x, start, size, stride=None, axes=None):
    layer = x.network.add_slice(x.tensor, start, size, stride or [1] * len(start))
    if axes is not None:
        layer.axes = axes
    return x.after(layer)""",
    """\
def reshape(x, shape):
    assert sum(size < 0 for size in shape) <= 1, "a reshape can infer one dynamic size only"
    layer = x.network.add_shuffle(x.tensor)
    layer.zero_is_placeholder = False
    layer.reshape_dims = shape
    return x.after(layer)""",
    """\
def head(x, axis, count):
    return add_slice(x, [0] * len(x.shape), [*x.shape[:axis], count, *x.shape[axis + 1 :]])""",
    """\
def concat(x, y, axis):
    layer = x.network.add_concatenation([x.tensor, y.tensor])
    layer.axis = axis
    return x.after(layer)""",
    *RESHAPING,
)


def _function(names: list[str], sizes: list[str], lines: list[str], rank: int | None) -> str:
    sizes = ["x = Value(network, x)", *sizes]
    return python_function(["network", *names], sizes, [*lines, "x = x.tensor"], rank)


_SOURCE = Source(
    _HEADER,
    {"tensorrt.Slice": "x = add_slice(x, {arguments})", **BY_RESHAPING},
    size="x.size({})",
    definitions=_DEFINITIONS,
    function=_function,
)

TARGET = Target(
    (
        Writer(
            Slice,
            _write,
            clamps=False,
            open_rank="both ends",
            always_right=True,
            max_rank=MAX_RANK,
            helpers_too=True,
        ),
    ),
    _SOURCE,
)

_DLA = Writer(
    Slice,
    _write,
    steps="unit",
    subsamples=True,
    clamps=False,
    min_rank=4,
    max_rank=4,
    whole_first_axis=(4,),
    max_size=8_192,
    max_batch=4_096,
    expressions=False,
    dynamic=False,
    empty=False,
)
_FOLD_FOR_DLA = f'''\
def fold(batch, outer, step, inner):
    """Return four sizes that the DLA takes, if there are any, and the step's place among them."""

    def split(size):
        part = max(part for part in range(1, {_DLA.max_size} + 1) if size % part == 0)
        return [size // part, part]

    ways = [([batch, outer, step, inner], 2)]
    ways += [([batch, *split(outer), step], 3)] if inner == 1 else []
    ways += [([batch * outer, step, *split(inner)], 1), ([*split(batch * outer), step, inner], 2)]
    for sizes, place in ways:
        if sizes[0] <= {_DLA.max_batch} and max(sizes) <= {_DLA.max_size}:
            return sizes, place
    return ways[0]'''

PROFILES = {"dla": Target((_DLA,), _SOURCE._replace(definitions=(*_DEFINITIONS, _FOLD_FOR_DLA)))}
