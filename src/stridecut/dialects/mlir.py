"""MLIR's `tensor.extract_slice`, as its verifier checks it and its lowerings run it."""

from collections.abc import Iterator

from stridecut.core.index import Entry, Index
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Bounds, Ints
from stridecut.dialects.base.listed import PerAxisSlice
from stridecut.dialects.base.op import Hazard, Op, items
from stridecut.dialects.base.rules import counted_range, where_sound
from stridecut.dialects.base.writing import (
    BY_RESHAPING,
    RESHAPING,
    Plan,
    Source,
    Target,
    Writer,
)
from stridecut.dialects.numpy import Flip, Squeeze
from stridecut.symbolic import INT64_MIN, all_of, any_of, eq, minimum, ne


class ExtractSlice(PerAxisSlice, name="mlir.extract_slice"):
    """`sizes` elements from `offsets`, `strides` apart. Nothing wraps or clamps.

    `dropped_dims` are the axes of size 1 that the result type leaves out.
    """

    offsets: Bounds
    sizes: Bounds
    strides: Bounds
    dropped_dims: Ints | None = None

    keys = ("offsets", "sizes", "strides")

    def validate(self) -> None:
        super().validate()
        for key, low in (("offsets", 0), ("sizes", 0), ("dropped_dims", 0)):
            self.check_at_least(key, low)
        if INT64_MIN in items(self.strides, 0):
            raise self.invalid(f"strides has {INT64_MIN}, which marks a dynamic entry; write '?'")

    def read(self, shape: Shape, scope: Scope) -> Index:
        rows = list(self.rows(shape, scope))
        dropped = self.distinct_axes(self.dropped_dims or (), len(shape), "dropped_dims")
        for axis, extent, (offset, size, stride) in rows:
            last = offset + (size - 1) * stride
            if isinstance(last, int):  # the verifier's arithmetic wraps
                last = (last - INT64_MIN) % 2**64 + INT64_MIN
            scope.require(
                (offset >= 0) & (size >= 0) & (offset < extent) & (last < extent),
                "axis {0} has offset {1}, size {2} and stride {3}; both the offset and "
                "offset + (size - 1) * stride must be below {4}, even for size 0",
                axis, offset, size, stride, extent,
            )  # fmt: skip
            reason = "dropped_dims has {}, but that axis has size {}; it must be 1"
            scope.require(axis not in dropped or eq(size, 1), reason, axis, size)
        empty = any_of([size <= 0 for _, _, (_, size, _) in rows])
        index: list[Entry] = []
        for axis, extent, (offset, size, stride) in rows:
            last = offset + (size - 1) * stride
            sound = (size <= 1) | (ne(stride, 0) & (last >= 0) & (last < extent))
            scope.require_defined(
                sound | (empty & (size <= extent)),
                "axis {0} has offset {1}, size {2} and stride {3}, which passes the verifier but "
                "repeats an element or leaves the buffer; keep each one in [0, {4}), and distinct",
                axis, offset, size, stride, extent,
            )  # fmt: skip
            bounds = counted_range(scope.facts, extent, offset, size, stride)
            index.append(
                offset if axis in dropped else where_sound(scope.facts, sound, bounds, size)
            )
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        rows = [(axis, extent, *row[1:]) for axis, extent, row in self.rows(shape, scope)]
        if dropped := self.dropped_dims:
            yield Hazard(
                any_of([eq(size, 1) for axis, _, size, _ in rows if axis not in dropped])
                & any_of([ne(stride, 1) for *_, stride in rows]),
                "it drops some axes of size 1 but not all, and a stride is not 1; MLIR 21 crashes "
                "when it lowers that, while IREE runs it",
            )
        yield Hazard(
            any_of([(stride < 0) & (size > 1) for *_, size, stride in rows])
            & all_of([eq(size, extent) for _, extent, size, _ in rows]),
            "it reverses an axis and keeps the input's shape; IREE 3.14 returns the input "
            "unchanged, while MLIR's own lowering reverses it",
        )


def _write(plan: Plan) -> list[Op]:
    """Both hazards are avoided: a whole reversal is a flip, and strides drop no axis."""
    rows, flipped = [], []
    for part in plan.parts:
        first, count, step = part.counted()
        if step == -1 and count == part.size:
            flipped.append(part.axis)
            first, step = 0, 1
        if (count > 0) is not True:
            first = minimum(first, part.size - 1)  # even an empty range must start inside
        rows.append((first, count, step))
    offsets, sizes, strides = zip(*rows, strict=True)
    picks = [part.axis for part in plan.parts if part.pick]
    ops: list[Op] = [Flip.trusted(flipped)] if flipped else []
    if picks and any([step != 1 for step in strides]):
        return [*ops, ExtractSlice.trusted(offsets, sizes, strides), Squeeze.trusted(picks)]
    if picks or set(offsets) != {0} or sizes != tuple([part.size for part in plan.parts]):
        ops.append(ExtractSlice.trusted(offsets, sizes, strides, picks or None))
    return ops


HEADER = '''\
import math
from typing import NamedTuple


class Value(NamedTuple):
    """A tensor such as `Value("%x", [2, 3], "f32", lines)`. Ops append their MLIR to `lines`."""

    name: str
    shape: list
    dtype: str
    lines: list

    @property
    def type(self):
        return "tensor<" + "x".join(map(str, [*self.shape, self.dtype])) + ">"


def emit(x, shape, op):
    """Add an op, whose text ends just before its result type."""
    y = x._replace(name=f"%v{len(x.lines)}", shape=list(shape))
    x.lines.append(f"{y.name} = {op} {y.type}")
    return y'''

_DEFINITIONS = (
    """\
def extract_slice(x, offsets, sizes, strides, dropped_dims=()):
    shape = [size for axis, size in enumerate(sizes) if axis not in dropped_dims]
    op = f"tensor.extract_slice {x.name}{offsets} {sizes} {strides} : {x.type} to"
    return emit(x, shape, op)""",
    """\
def reshape(x, shape):
    if 0 in shape:
        return emit(x, shape, "tensor.empty() :")
    flat = [] if math.prod(shape) == 1 else [math.prod(shape)]
    if list(x.shape) != flat:
        groups = [list(range(len(x.shape)))] if flat else []
        x = emit(x, flat, f"tensor.collapse_shape {x.name} {groups} : {x.type} into")
    if shape != flat:
        groups = [list(range(len(shape)))] if flat else []
        op = f"tensor.expand_shape {x.name} {groups} output_shape {shape} : {x.type} into"
        x = emit(x, shape, op)
    return x""",
    """\
def flip(x, axes):
    places = [f"%at{axis}" for axis in range(len(x.shape))]
    body = [f"^bb0({', '.join(place + ': index' for place in places)}):"]
    for axis in [axis % len(x.shape) for axis in axes]:
        mirror = f"affine_map<(i) -> ({x.shape[axis] - 1} - i)>"
        body.append(f"%from{axis} = affine.apply {mirror}({places[axis]})")
        places[axis] = f"%from{axis}"
    body.append(f"%element = tensor.extract {x.name}[{', '.join(places)}] : {x.type}")
    body.append(f"tensor.yield %element : {x.dtype}")
    return emit(x, x.shape, "tensor.generate {\\n" + "\\n  ".join(body) + "\\n} :")""",
    *RESHAPING,
)

TARGET = Target(
    (
        Writer(
            ExtractSlice,
            _write,
            flips=True,
            clamps=False,
            picks="in range",
            empty_input=False,
            always_right=True,
        ),
    ),
    Source(
        HEADER,
        {
            "mlir.extract_slice": "x = extract_slice(x, {arguments})",
            "flip": "x = flip(x, {axes})",
            "squeeze": BY_RESHAPING["squeeze"],
            "unsqueeze": BY_RESHAPING["unsqueeze"],
        },
        definitions=_DEFINITIONS,
    ),
)
