"""Slices of arrays whose sizes are symbolic, as under `jax.export`.

The engine reads each op as an index, and JAX's own indexing takes that. JAX clamps a pick that is
out of range, so whatever a slice needs of the sizes must follow from their constraints.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_, floordiv, mul, or_

import jax.numpy as jnp
from jax import core, errors, export, lax

from stridecut.api.reading import open_scope, read, select_known
from stridecut.api.spec import free_symbols, ops_of
from stridecut.arrays.adapter import Array, Spec
from stridecut.core.index import Entry, Range, as_bound, expand
from stridecut.core.scope import Indeterminate
from stridecut.core.selection import output_shape
from stridecut.dialects.base.op import Op
from stridecut.errors import NotExpressibleError
from stridecut.symbolic import (
    NONNEGATIVE,
    NONZERO,
    AllOf,
    AnyOf,
    Compare,
    FloorDiv,
    Max,
    Min,
    Product,
    Select,
    Sum,
    Symbol,
)

_OPEN_END = 2**62
_FOLDS: dict[type, Callable[[Array, Array], Array]] = {
    Min: core.min_dim, Max: core.max_dim, Product: mul, FloorDiv: floordiv, AllOf: and_, AnyOf: or_,
}  # fmt: skip


def is_symbolic(value: Array) -> bool:
    """Whether a shape or a Python index has one of JAX's symbolic sizes in it."""
    if type(value) is slice:
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | list):
        return any(
            [item is not None and type(item) is not int and is_symbolic(item) for item in value]
        )
    return export.is_symbolic_dim(value)


def take(x: jnp.ndarray, spec: Spec) -> jnp.ndarray:
    with _Sizes.of(spec) as (sizes, ops):
        for op in ops:
            flipped, index = sizes.forward(op, x.shape)
            x = lax.rev(x, flipped)[index]
        return x


def put(x: jnp.ndarray, spec: Spec, value: jnp.ndarray) -> jnp.ndarray:
    """`value` has the slice's shape."""
    with _Sizes.of(spec) as (sizes, ops):
        steps = []
        for op in ops:
            flipped, index = sizes.forward(op, x.shape)
            steps.append((whole := lax.rev(x, flipped), flipped, index))
            x = whole[index]
        for whole, flipped, index in reversed(steps):
            value = lax.rev(whole.at[index].set(value), flipped)
        return value


class _Sizes:
    """Gives JAX's symbolic integers names for the engine, and takes its answers back."""

    def __init__(self) -> None:
        self.values: dict[str, Array] = {}

    @classmethod
    @contextmanager
    def of(cls, spec: Spec) -> Iterator[tuple[_Sizes, Sequence[Op]]]:
        sizes = cls()
        try:
            ops = ops_of(sizes._name(spec))
            if free_symbols(ops) - sizes.values.keys() or any(op.has_unknowns for op in ops):
                select_known(spec, ())  # words the error
            yield sizes, ops
        except (errors.InconclusiveDimensionOperation, Indeterminate, OverflowError) as error:
            cause = str(error).splitlines()[0]
            raise NotExpressibleError(f"the slice depends on a symbolic size: {cause}") from None

    def _name(self, value: Array) -> Array:
        if type(value) is slice:
            return slice(*self._name((value.start, value.stop, value.step)))
        if type(value) is tuple:
            return tuple(map(self._name, value))
        if not export.is_symbolic_dim(value):
            return value
        # The engine's symbols are never negative, and JAX's are seldom zero.
        sign = 1 if _holds(value) else -1
        least = int(sign * value >= 0 and _holds(sign * value - 1))
        rest = sign * value - least
        name = next((k for k, v in self.values.items() if v == rest), f"_jax{len(self.values)}")
        self.values[name] = rest
        return sign * (Symbol(name) + least)

    def forward(self, op: Op, given: Sequence[Array]) -> tuple[list[int], tuple[object, ...]]:
        """Return axes to flip, and then an index: JAX cannot reverse a range that may be empty."""
        scope = open_scope([op])
        shape = scope.shape(self._name(tuple(given)))
        index = read(op, shape, scope)
        output_shape(index, shape, scope)
        for needed in scope.requirements:
            if not self._is_proved(needed.condition):
                reason = needed.template.format(*map(self._value, needed.values))
                raise NotExpressibleError(
                    f"at some of the symbolic sizes, {reason}; rule those out by a constraint"
                )
        axes, flipped = enumerate(shape), []

        def entry(written: Entry) -> object:
            axis, size = next(axes)
            if not isinstance(written, Range):
                return self._value(scope.bound(as_bound(written, "an index"), size))
            start, stop = [
                b if b is None else self._value(scope.bound(b, size)) for b in written[:2]
            ]
            step = self._value(scope.bound(written.step, size))
            if step < 0:  # x[a:b:-s] is flip(x)[~a:~b:s]
                flipped.append(axis)
                start, stop = [None if bound is None else -1 - bound for bound in (start, stop)]
            open_start = type(start) is int and start < -_OPEN_END
            open_stop = type(stop) is int and stop > _OPEN_END
            return slice(
                None if open_start else start,
                None if open_stop else stop,
                -step if step < 0 else step,
            )

        return flipped, tuple([e if e is None else entry(e) for e in expand(index, len(shape))])

    def _is_proved(self, condition: object) -> bool:
        try:
            return bool(self._value(condition))
        except errors.InconclusiveDimensionOperation:
            return False

    def _value(self, node: Array) -> Array:
        """As `symbolic.evaluate`, for integers whose `==`, `min` and `max` decide too little."""
        match node:
            case Symbol():
                return self.values[node.name]
            case Sum():
                return sum([by * self._value(atom) for atom, by in node.terms], node.constant)
            case Compare():
                value = self._value(node.value)
                if node.relation == NONNEGATIVE:
                    return value >= 0
                differs = _holds(value - 1) or _holds(-value - 1) or value > 0 or value < 0
                return differs == (node.relation == NONZERO)
            case Select():
                return self._value(node.args[1 if self._value(node.args[0]) else 2])
            case AnyOf() if any(map(self._is_proved, node.args)):
                return True
        fold = _FOLDS.get(type(node))
        return node if fold is None else reduce(fold, map(self._value, node.args))


def _holds(value: Array) -> bool:
    """Whether JAX can show that it is not negative."""
    try:
        return bool(value >= 0)
    except errors.InconclusiveDimensionOperation:
        return False
