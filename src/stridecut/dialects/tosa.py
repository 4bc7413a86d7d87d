"""TOSA's slice, as its validation pass (level 8K) and its reference model take it."""

from stridecut.core.index import Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.listed import PerAxisSlice
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import BY_RESHAPING, RESHAPING, Plan, Source, Target, Writer
from stridecut.dialects.mlir import HEADER
from stridecut.symbolic import INT32_MAX, INT32_MIN

MAX_RANK = 6


class Slice(PerAxisSlice, name="tosa.slice"):
    """A box inside the input, with at least one element. There is no step."""

    start: Bounds
    size: Bounds

    keys = ("start", "size")
    size_limit = INT32_MAX

    def validate(self) -> None:
        self.common_length(*self.keys)
        self.check_at_least("size", 1)

    def read(self, shape: Shape, scope: Scope) -> Index:
        self.check_rank(len(shape), MAX_RANK, scalars=False)
        index, truncated = [], []
        for axis, extent, (start, size) in self.rows(shape, scope):
            first = start
            if isinstance(start, int) and not INT32_MIN <= start <= INT32_MAX:
                first = (start - INT32_MIN) % 2**32 + INT32_MIN
                truncated.append(start)
            scope.require(
                (first >= 0) & (size >= 1) & (first + size <= extent),
                "axis {0} has start {1} and size {2}, but {3} elements; it takes "
                "0 <= start < start + size <= {3}",
                axis, start, size, extent,
            )  # fmt: skip
            index.append(Range(first, first + size))
        scope.require_defined(
            not truncated,
            "start has {}, which validation refuses and the reference model cuts to 32 bits; "
            "keep it inside the axis",
            truncated,
        )
        return tuple(index)


def _write(plan: Plan) -> list[Op]:
    start, size, _ = zip(*[part.counted() for part in plan.parts], strict=True)
    return [Slice.trusted(start, size)]


_DEFINITIONS = (
    '''\
def run(op, x, shape, *operands, attributes=""):
    """Add an op on `x` and more operands, each a tensor or a constant shape."""
    names, types = [x.name], [x.type]
    for operand in operands:
        if isinstance(operand, Value):
            names.append(operand.name)
            types.append(operand.type)
            continue
        names.append(f"%v{len(x.lines)}")
        types.append(f"!tosa.shape<{len(operand)}>")
        values = f"dense<{operand or ''}> : tensor<{len(operand)}xindex>"
        constant = f'"tosa.const_shape"() {{values = {values}}} : () -> {types[-1]}'
        x.lines.append(f"{names[-1]} = {constant}")
    names, types = ", ".join(names), ", ".join(types)
    return emit(x, shape, f'"{op}"({names}) {{{attributes}}} : ({types}) ->')''',
    'def reshape(x, shape):\n    return run("tosa.reshape", x, shape, shape)',
    """\
def reverse(x, axis):
    return run("tosa.reverse", x, x.shape, attributes=f"axis = {axis} : i32")""",
    """\
def head(x, axis, count):
    size = [*x.shape[:axis], count, *x.shape[axis + 1 :]]
    return run("tosa.slice", x, size, [0] * len(size), size)""",
    """\
def concat(x, y, axis):
    shape = [*x.shape[:axis], x.shape[axis] + y.shape[axis], *x.shape[axis + 1 :]]
    return run("tosa.concat", x, shape, y, attributes=f"axis = {axis} : i32")""",
    *RESHAPING,
)

TARGET = Target(
    (
        Writer(
            Slice,
            _write,
            steps="unit",
            flips=True,
            subsamples=True,
            clamps=False,
            max_rank=MAX_RANK,
            empty=False,
            helpers_too=True,
        ),
    ),
    Source(
        HEADER,
        {
            "tosa.slice": 'x = run("tosa.slice", x, {size}, {start}, {size})',
            "flip": "for axis in {axes}:\n    x = reverse(x, axis % len(x.shape))",
            **BY_RESHAPING,
        },
        definitions=_DEFINITIONS,
    ),
)
