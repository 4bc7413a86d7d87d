"""StableHLO's slice, as JAX and XLA run it."""

from stridecut.core.index import Index, Range
from stridecut.core.scope import Scope, Shape
from stridecut.dialects.base.attributes import Bounds
from stridecut.dialects.base.listed import PerAxisSlice
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.rules import length_excess
from stridecut.dialects.base.writing import Plan, Source, Target, Writer
from stridecut.symbolic import Int, any_of, eq


class Slice(PerAxisSlice, name="stablehlo.slice"):
    """A forward range inside every axis. Nothing wraps or clamps."""

    start_indices: Bounds
    limit_indices: Bounds
    strides: Bounds | None = None

    keys = ("start_indices", "limit_indices", "strides")

    def validate(self) -> None:
        super().validate()
        for key, low in zip(self.keys, (0, 0, 1), strict=True):
            self.check_at_least(key, low)

    def read(self, shape: Shape, scope: Scope) -> Index:
        ranges: list[tuple[Int, Int, Int]] = []
        for axis, size, (start, limit, stride) in self.rows(shape, scope):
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
    parts = plan.parts
    limits = [part.size if part.stop is None else part.stop for part in parts]
    return [
        Slice.trusted([part.start or 0 for part in parts], limits, [part.step for part in parts])
    ]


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
