"""StableHLO's slice, as JAX and XLA run it."""

from stridecut.core.index import Index, Range, Reach
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.op import Op, items
from stridecut.dialects.base.rules import length_excess
from stridecut.dialects.base.writing import Plan, Source, Target, Writer
from stridecut.symbolic import Int, any_of, eq

_KEYS = ("start_indices", "limit_indices", "strides")


class Slice(Op, name="stablehlo.slice"):
    """A forward range inside every axis. Nothing wraps or clamps."""

    start_indices: Bounds
    limit_indices: Bounds
    strides: Bounds | None = None

    def validate(self) -> None:
        self.common_length(*_KEYS)
        self.check_width(*_KEYS)
        for key, low in zip(_KEYS, (0, 0, 1), strict=True):
            self.check_at_least(key, low)

    def reach(self) -> Reach:
        return self.exact_reach(*_KEYS)

    def read(self, shape: Shape, scope: Scope) -> Index:
        self.check_one_per_axis(len(shape), *_KEYS)
        ranges: list[tuple[Int, Int, Int]] = []
        lists = [items(getattr(self, key), len(shape)) for key in _KEYS]
        for axis, (size, *row) in enumerate(zip(shape, *lists, strict=True)):
            start, limit, stride = [scope.bound(value, size) for value in row]
            scope.require(
                (start >= 0) & (start <= limit) & (limit <= size) & (stride > 0),
                "axis {0} has start {1}, limit {2} and stride {3}; it takes "
                "0 <= start <= limit <= {4} and a stride of 1 or more",
                axis, start, limit, stride, size,
            )  # fmt: skip
            ranges.append((start, limit, stride))
        for axis, (size, bounds) in enumerate(zip(shape, ranges, strict=True)):
            if (fits := length_excess(scope.facts, size, bounds) <= 0) is not True:
                scope.require_defined(
                    fits | any_of([eq(start, limit) for start, limit, _ in ranges]),
                    "stride {} on axis {} overflows the length and aborts the process; "
                    "use a stride below the size of the axis",
                    bounds[2], axis,
                )  # fmt: skip
        return tuple(map(Range._make, ranges))


def _write(plan: Plan) -> list[Op]:
    cuts = plan.cuts
    limits = [cut.size if cut.stop is None else cut.stop for cut in cuts]
    return [Slice.trusted([cut.start or 0 for cut in cuts], limits, [cut.step for cut in cuts])]


TARGET = Target(
    (Writer(Slice, _write, steps="forward", flips=True, clamps=False),),
    Source(
        "import jax.numpy as jnp\nfrom jax import lax",
        {
            "stablehlo.slice": "x = lax.slice(x, {start_indices}, {limit_indices}, {strides})",
            "flip": "x = jnp.flip(x, {axes})",
            "squeeze": "x = lax.squeeze(x, {axes})",
            "unsqueeze": "x = lax.expand_dims(x, {axes})",
        },
    ),
)
