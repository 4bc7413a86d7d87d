"""Arm Compute Library's NEStridedSlice and NESlice. Their lists run innermost axis first."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from stridecut.core.clamp import wrap
from stridecut.core.index import MAX_RANK, Entry, Index, Range, Reach
from stridecut.core.scope import Indeterminate, Scope, Shape, ShapeLike
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.op import Hazard, Op, items
from stridecut.dialects.base.rules import Bounded, clamp, python_clamp, ranges_differ
from stridecut.dialects.base.sparse import SparseSlice
from stridecut.dialects.base.writing import Plan, Source, Target, Writer
from stridecut.errors import SliceError
from stridecut.symbolic import (
    INT32_MAX,
    Assumptions,
    Expr,
    Facts,
    Int,
    all_of,
    any_of,
    choose,
    eq,
    greatest,
    least,
    ne,
    quotient,
    read_assumptions,
    simplify,
)

MAX_DIMENSIONS = 4


class Coordinates(NamedTuple):
    """Absolute bounds, innermost axis first. A backward end of -1 is before element 0."""

    starts: tuple[Int | None, ...]
    ends: tuple[Int | None, ...]
    strides: tuple[Int | None, ...]


class _Dimension(NamedTuple):
    size: Int
    written: Bounded  # as NumPy would read it
    start: Int
    end: Int
    stride: Int
    shrunk: bool

    def length(self, facts: Facts, stride: Int) -> Int:
        span = self.end - self.start
        if type(span) is int and type(stride) is int:
            return max(-(-span // stride), 0)
        rounded = span + stride - choose(facts, stride > 0, 1, -1)
        result: Int = simplify(facts, greatest(facts, quotient(facts, rounded, stride), 0))
        return result

    def as_range(self, facts: Facts) -> Bounded:
        """Return Python's range for the same elements, as written wherever that is one."""
        absolute = self.start, choose(facts, self.end >= 0, self.end, -self.size - 1), self.stride
        if type(self.size) is int:
            return absolute
        agree = not facts.possible(ranges_differ(facts, self.size, absolute, self.written))
        return self.written if agree else absolute


def _leading_ones(sizes: Sequence[Int], facts: Facts) -> int | None:
    """Return how many outer axes vanish, or `None` if that depends on a symbol."""
    for count, size in enumerate(sizes[:-1]):
        if (unit := facts.decide(eq(size, 1))) is not True:
            return None if unit is None else count
    return max(len(sizes) - 1, 0)


class _AclSlice(Op):
    starts: Bounds
    ends: Bounds

    size_limit = INT32_MAX

    def reach(self) -> Reach:
        raise Indeterminate(None, f"{self.name}: outer axes of size 1 vanish, so it needs a shape")

    def entry_axes(self) -> Sequence[int]:
        return range(-1, -MAX_RANK - 1, -1)

    def _lists(self) -> dict[str, Bounds | None]:
        return {"starts": self.starts, "ends": self.ends}

    def _dimension(self, i: int, size: Int, scope: Scope) -> _Dimension:
        raise NotImplementedError

    def _dimensions(self, shape: Shape, scope: Scope) -> list[_Dimension]:
        """Return the dimensions, innermost first, less the outer ones known to vanish."""
        self.check_rank(len(shape), scalars=False)
        scope.require(
            all_of([eq(size, 1) for size in shape[: -MAX_DIMENSIONS]]),
            "the input has shape {}; without its outer axes of size 1 it may have rank {} at most",
            shape, MAX_DIMENSIONS,
        )  # fmt: skip
        for key, values in self._lists().items():
            if (length := len(items(values, 0))) > 1:
                outer = shape[: max(len(shape) - length + 1, 0)]
                scope.require(
                    any_of([ne(size, 1) for size in outer]),
                    "{} has {} entries, more than shape {} has axes once its outer 1s vanish",
                    key, length, shape,
                )  # fmt: skip
        while len(shape) > 1 and scope.facts.proves(eq(shape[0], 1)):
            shape = shape[1:]
        return [self._dimension(i, size, scope) for i, size in enumerate(reversed(shape))]

    def _checked(self, shape: Shape, scope: Scope) -> tuple[list[_Dimension], list[Int]]:
        """Return the dimensions and their lengths, once ACL accepts them and runs soundly."""
        dimensions = self._dimensions(shape, scope)
        kept = [(i, dimension) for i, dimension in enumerate(dimensions) if not dimension.shrunk]
        outer = [i for i, _ in kept]
        scope.require(
            any_of([i == 0 or any_of([ne(d.size, 1) for d in dimensions[i:]]) for i in outer]),
            "shrink_axis_mask removes every axis; at least one must stay",
        )
        borrowed = []
        for (i, dimension), lender in zip(kept, dimensions, strict=False):
            borrowed.append(dimension.length(scope.facts, lender.stride))
            scope.require(
                borrowed[-1] > 0,
                "dimension {} runs from {} to {}, and its length is worked out with stride {}, "
                "so the output is empty; it must have at least one element",
                i, dimension.start, dimension.end, lender.stride,
            )  # fmt: skip
        scope.require_defined(
            all_of([size > 0 for size in shape]),
            "shape {} has no elements, and passes validation only to crash; skip the op", shape,
        )  # fmt: skip
        lengths: list[Int] = [1] * len(dimensions)
        for (i, dimension), length in zip(kept, borrowed, strict=True):
            lengths[i] = dimension.length(scope.facts, dimension.stride)
            scope.require_defined(
                eq(lengths[i], length),
                "dimension {} has {} elements, but after a shrink it is sized with another "
                "dimension's stride, to {}, so the kernel reads too much or too little; "
                "slice without shrink_axis_mask, then reshape",
                i, lengths[i], length,
            )  # fmt: skip
        return dimensions, lengths

    def read(self, shape: Shape, scope: Scope) -> Index:
        dimensions, lengths = self._checked(shape, scope)
        kept = [n for d, n in zip(dimensions, lengths, strict=True) if not d.shrunk]
        vanishing = _leading_ones(kept[::-1], scope.facts)
        if vanishing is None:
            raise Indeterminate(
                None, f"{self.name}: the outer axis vanishes at the sizes where its length is 1"
            )
        index: list[Entry] = [0] * (len(shape) - len(dimensions))
        for dimension in reversed(dimensions):
            if dimension.shrunk or vanishing:
                vanishing -= not dimension.shrunk
                index.append(dimension.start)
            else:
                index.append(Range(*dimension.as_range(scope.facts)))
        return tuple(index)

    def hazards(self, shape: Shape, scope: Scope) -> Iterator[Hazard]:
        facts = scope.facts
        for i, dimension in enumerate(self._dimensions(shape, scope)):
            size, written, start, end, stride, shrunk = dimension
            if not shrunk:
                yield Hazard(
                    ranges_differ(facts, size, dimension.as_range(facts), written),
                    f"dimension {i}: ACL runs from {start} to {end}, while NumPy reads the same "
                    "bounds as other elements",
                )
                continue
            position = _entry(self.starts, i, size, scope) or 0
            yield Hazard(
                ne(wrap(facts, size, position), start),
                f"dimension {i}: ACL shrinks at {start}, while NumPy would take index {position}",
            )
            yield Hazard(
                ne(dimension.length(facts, stride), 1),
                f"dimension {i} is shrunk with a negative stride or no end; the kernel takes one "
                "element, while ACL's reference loop takes another number",
            )

    def _resolved(
        self, shape: ShapeLike, assume: Assumptions
    ) -> tuple[list[_Dimension], list[Int], Scope]:
        if shape is None:
            raise SliceError(f"{self.name}: give a shape, with None for unknown sizes")
        scope = Scope(read_assumptions(assume, INT32_MAX))
        sizes = scope.shape(shape)
        scope.op = self.name
        self.validate()
        return *self._checked(sizes, scope), scope

    def coordinates(self, shape: ShapeLike, assume: Assumptions = ()) -> Coordinates:
        """Return the absolute starts, ends and strides on a row-major shape, innermost first.

        The input's outer axes of size 1 have no entry. Raises as `infer_shape` does.

        >>> StridedSlice([-1, 1], [0, 9], [-2, 1], end_mask=1).coordinates((4, 6))
        Coordinates(starts=(5, 1), ends=(-1, 4), strides=(-2, 1))
        """
        dimensions, _, scope = self._resolved(shape, assume)
        columns = zip(*[(d.start, d.end, d.stride) for d in dimensions], strict=True)
        return Coordinates(*[tuple(map(scope.public, column)) for column in columns])

    def unshrunk_shape(self, shape: ShapeLike, assume: Assumptions = ()) -> tuple[Int | None, ...]:
        """Return the row-major output shape, with shrunk axes kept at length 1.

        It has the same axes as `coordinates`. Raises as `infer_shape` does.

        >>> StridedSlice([0, 1], [6, 2], [1, 1], shrink_axis_mask=2).unshrunk_shape((4, 6))
        (1, 6)
        """
        _, lengths, scope = self._resolved(shape, assume)
        return tuple(map(scope.public, reversed(lengths)))


def _entry(values: Bounds | None, i: int, size: Int, scope: Scope) -> Int | None:
    """Return entry `i` of a list that may be too short to have one."""
    listed = () if values is None else items(values, i + 1)
    return scope.bound(listed[i], size) if i < len(listed) else None


class StridedSlice(_AclSlice, name="acl.StridedSlice"):
    """Every start is clamped into its axis, and the output must not be empty."""

    strides: Bounds | None = None
    begin_mask: int = 0
    end_mask: int = 0
    shrink_axis_mask: int = 0

    def validate(self) -> None:
        self.check_width("starts", "ends", "strides")
        self.check_no_zero("strides")

    def _lists(self) -> dict[str, Bounds | None]:
        return {**super()._lists(), "strides": self.strides}

    def _dimension(self, i: int, size: Int, scope: Scope) -> _Dimension:
        begin, stop, stride = [
            _entry(v, i, size, scope) for v in (self.starts, self.ends, self.strides)
        ]
        stride = 1 if stride is None else stride
        scope.require(ne(stride, 0), "strides[{}] is {}; a step must not be zero", i, stride)
        facts, shrunk = scope.facts, bool(self.shrink_axis_mask >> i & 1)
        written = (
            None if self.begin_mask >> i & 1 else begin,
            None if self.end_mask >> i & 1 else stop,
            stride,
        )
        if begin is not None and written[0] is None:
            begin = choose(facts, stride > 0, 0, -1)
        start = clamp(facts, size, begin or 0, 0, size - 1)
        if stop is None:
            end = size
        elif shrunk or written[1] is not None:
            end = python_clamp(facts, size, start + 1 if shrunk else stop, stride)
        else:
            end = choose(facts, stride > 0, size, -1)
        return _Dimension(size, written, start, end, stride, shrunk)


class Slice(_AclSlice, name="acl.Slice"):
    """StridedSlice with unit strides. No start is negative, and any negative end is open."""

    def validate(self) -> None:
        self.check_width("starts", "ends")
        self.check_at_least("starts", 0)

    def _dimension(self, i: int, size: Int, scope: Scope) -> _Dimension:
        begin, stop = _entry(self.starts, i, size, scope), _entry(self.ends, i, size, scope)
        scope.require(
            begin is None or begin >= 0, "starts[{}] is {}; it must be 0 or more", i, begin
        )
        facts = scope.facts
        start = clamp(facts, size, begin or 0, 0, size - 1)
        end = size if stop is None else choose(facts, stop >= 0, least(facts, stop, size), size)
        return _Dimension(size, (begin, stop, 1), start, end, 1, False)


def _innermost_first(plan: Plan) -> Plan:
    """Outer axes that are whole are left out, as they must be if their size is 1."""
    return Plan(plan.entries[::-1]).trimmed()


def _write(plan: Plan) -> list[Op]:
    starts, ends, _ = zip(*[c.closed(INT32_MAX) for c in _innermost_first(plan).parts], strict=True)
    return [Slice.trusted(starts, ends)]


def _write_strided(plan: Plan) -> list[Op]:
    starts, ends, strides, masks = SparseSlice.spell(_innermost_first(plan))
    return [StridedSlice.trusted(starts, ends, strides, masks.begin_mask, masks.end_mask)]


_HEADER = """\
#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "arm_compute/runtime/NEON/functions/NEReshapeLayer.h"
#include "arm_compute/runtime/NEON/functions/NESlice.h"
#include "arm_compute/runtime/NEON/functions/NEStridedSlice.h"
#include "arm_compute/runtime/Tensor.h"

using namespace arm_compute;
using Shared = std::shared_ptr<Tensor>;

inline int64_t floor_mod(int64_t a, int64_t b) { return (a % b + b) % b; }
inline int64_t floor_div(int64_t a, int64_t b) { return (a - floor_mod(a, b)) / b; }

// Axes are row-major here. ACL forgets outer axes of size 1, so `rank` remembers them.
inline int64_t size_of(const Shared &x, int rank, int axis) {
    return x->info()->dimension(rank - 1 - floor_mod(axis, rank));
}

template <typename Function, typename... Arguments>
Shared run(const Shared &x, Shared y, const Arguments &...arguments) {
    Function function;
    function.configure(x.get(), y.get(), arguments...);
    y->allocator()->allocate();
    function.run();
    return y;
}

template <typename Function, typename... Arguments>
Shared slice(const Shared &x, int &rank, const Arguments &...arguments) {
    Shared y = run<Function>(x, std::make_shared<Tensor>(), arguments...);
    rank = y->info()->num_dimensions();
    return y;
}

inline Shared reshape(const Shared &x, int &rank, const std::vector<int> &axes, bool insert) {
    const int wider = rank + (insert ? axes.size() : 0);
    TensorShape shape(1U);
    int from = 0, to = 0;
    for (int axis = wider - 1; axis >= 0; --axis) {
        const auto is_this = [&](int listed) { return floor_mod(listed, wider) == axis; };
        const bool listed = std::any_of(axes.begin(), axes.end(), is_this);
        const size_t size = listed && insert ? 1 : x->info()->dimension(from++);
        if (insert || !listed) shape.set(to++, size);
    }
    rank = to;
    auto y = std::make_shared<Tensor>();
    const ITensorInfo &info = *x->info();
    y->allocator()->init(TensorInfo(shape, 1, info.data_type(), info.quantization_info()));
    return run<NEReshapeLayer>(x, y);
}"""

_CPP_WORDS = """rank auto bool case catch char const default delete do double enum explicit export
extern false friend goto inline long mutable namespace new operator private protected public
register short signed sizeof static struct switch template this throw true typedef typename
union unsigned using virtual void volatile asm compl xor bitand bitor concept constexpr
nullptr requires"""
_CPP_OPERATORS = {
    ast.Add: "({} + {})", ast.Sub: "({} - {})", ast.Mult: "({} * {})",
    ast.FloorDiv: "floor_div({}, {})", ast.Mod: "floor_mod({}, {})",
    ast.Lt: "({} < {})", ast.LtE: "({} <= {})", ast.Gt: "({} > {})", ast.GtE: "({} >= {})",
    ast.Eq: "({} == {})", ast.NotEq: "({} != {})",
}  # fmt: skip


def _cpp(value: object) -> str:
    """Return an attribute in C++. A list gives its items, for the caller to bracket."""
    if isinstance(value, list):
        return ", ".join(map(_cpp, value))
    if isinstance(value, Expr):
        return f"static_cast<int>({_cpp_expression(ast.parse(str(value), mode='eval').body)})"
    return "INT32_MIN" if value == -(2**31) else "" if value is None else str(value)


def _cpp_expression(node: ast.expr) -> str:
    if isinstance(node, ast.BinOp):
        return _CPP_OPERATORS[type(node.op)].format(*map(_cpp_expression, (node.left, node.right)))
    if isinstance(node, ast.Compare):
        sides = map(_cpp_expression, (node.left, *node.comparators))
        return _CPP_OPERATORS[type(node.ops[0])].format(*sides)
    if isinstance(node, ast.UnaryOp):
        return f"(-{_cpp_expression(node.operand)})"
    if isinstance(node, ast.IfExp):
        return "({} ? {} : {})".format(*map(_cpp_expression, (node.test, node.body, node.orelse)))
    if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in ("min", "max"):
        return f"std::{name}<int64_t>({{{', '.join(map(_cpp_expression, node.args))}}})"
    return ast.unparse(node)


def _cpp_function(names: list[str], sizes: list[str], lines: list[str], rank: int | None) -> str:
    count = "x->info()->num_dimensions()" if rank is None else rank
    declared = [f"[[maybe_unused]] int rank = {count};", *[f"const int64_t {s};" for s in sizes]]
    body = "\n".join([*declared, *lines, "return x;"]).replace("\n", "\n    ")
    signature = ", ".join(["Shared x", *[f"int64_t {name}" for name in names]])
    return f"Shared apply({signature}) {{\n    {body}\n}}"


_writer = partial(Writer, max_rank=MAX_DIMENSIONS, empty=False, drops_leading_ones=True)

# Picks are left to `squeeze`: a shrink would size the axes outside it with the wrong strides.
TARGET = Target(
    (_writer(Slice, _write, steps="unit", clamps=False), _writer(StridedSlice, _write_strided)),
    Source(
        _HEADER,
        {
            "acl.Slice": "x = slice<NESlice>(x, rank, Coordinates({starts}), Coordinates({ends}));",
            "acl.StridedSlice": """\
x = slice<NEStridedSlice>(x, rank, Coordinates({starts}), Coordinates({ends}),
                          BiStrides({strides}), {begin_mask}, {end_mask}, {shrink_axis_mask});""",
            "squeeze": "x = reshape(x, rank, {{{axes}}}, false);",
            "unsqueeze": "x = reshape(x, rank, {{{axes}}}, true);",
        },
        size="size_of(x, rank, {})",
        show=_cpp,
        function=_cpp_function,
        reserved=_CPP_WORDS.split(),
    ),
)
