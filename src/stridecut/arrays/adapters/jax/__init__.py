"""JAX arrays, lowered to JAX's own ops, so that `jit`, `grad` and `vmap` see through them."""

from collections.abc import Iterable, Sequence
from functools import partial
from operator import add
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Spec
from stridecut.arrays.adapters.box import Box, box_for
from stridecut.arrays.adapters.items import each_item
from stridecut.arrays.adapters.jax import sizes
from stridecut.arrays.adapters.jax.gathering import IMMUTABLE, Terms, convert, read_cast, windows

__all__ = ["assign", "copy", "copy_many", "grad", "stack", "view", "windows"]

_LARGEST_START = 2**31 - 1


class _Form(NamedTuple):
    """A box without its place: all that is compiled in."""

    counts: tuple[int, ...]
    steps: tuple[int, ...]
    flipped: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def spans(self) -> list[int]:
        return [(count - 1) * step + 1 for count, step in zip(self.counts, self.steps, strict=True)]


def copy(x: jnp.ndarray, spec: Spec, out: object = None, cast: Cast | None = None) -> Array:
    checks.refuse_out(out, IMMUTABLE)
    eager = _is_eager(x)
    if not eager and sizes.is_symbolic((x.shape, spec)):
        taken = sizes.take(x, spec)
        return convert(taken, *read_cast(cast, x, taken.shape))
    box = box_for(spec, x.shape)
    dtype, terms = read_cast(cast, x, box.shape)
    return _take(x, *_place(box, x.shape, eager), terms, _form(box), dtype)


def view(x: jnp.ndarray, spec: Spec) -> Array:
    return copy(x, spec)  # neither array can change, so the result acts as a view would


def copy_many(
    x: jnp.ndarray, specs: list[Spec], out: Sequence[object] | None = None
) -> list[jnp.ndarray]:
    checks.refuse_out(out, IMMUTABLE)
    return [copy(x, spec) for spec in specs]


def stack(xs: list[jnp.ndarray], specs: list[Spec], out: object, cast: Cast | None) -> Array:
    checks.refuse_out(out, IMMUTABLE)
    placed = [(item, x) for item, x in enumerate(xs) if _is_placed(x)]
    for item, x in placed[1:]:
        checks.check_same_device(f"item {item}", _devices(x), _devices(placed[0][1]))
    slices = each_item(copy, xs, specs)
    batches.check_alike([each.shape for each in slices], [each.dtype for each in slices])
    return _stack(slices, *read_cast(cast, xs[0], slices[0].shape))


def assign(x: jnp.ndarray, spec: Spec, value: Array) -> jnp.ndarray:
    if _is_placed(x) and _is_placed(value):
        checks.check_same_device("the value", _devices(value), _devices(x))
    with checks.converting_value(x.dtype):
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f" != x.dtype.kind:
            value = jnp.asarray(value)  # JAX clamps a float to an integer's range; NumPy wraps it
        value = jnp.asarray(value, x.dtype)
    if sizes.is_symbolic((x.shape, spec)):
        whole = sizes.take(x, spec).shape
        value = value.reshape(checks.broadcast_shape(value.shape, whole))
        return sizes.put(x, spec, jnp.broadcast_to(value, whole))
    box = box_for(spec, x.shape)
    shape = checks.broadcast_shape(value.shape, box.shape)
    if box.empty:
        return x
    value = value.reshape(box.by_input_axis(shape))
    return x.at[box.ranges].set(lax.rev(value, box.flipped) if box.flipped else value)


def grad(dy: jnp.ndarray, spec: Spec, shape: Iterable[int], out: object = None) -> Array:
    checks.refuse_out(out, IMMUTABLE)
    whole = tuple(shape) if sizes.is_symbolic(shape) else checks.known_shape(shape)
    if sizes.is_symbolic((whole, spec)):
        zeros = jnp.zeros(whole, dy.dtype)
        checks.check_gradient(dy, sizes.take(zeros, spec).shape)
        return sizes.put(zeros, spec, dy)
    box = box_for(spec, whole)
    checks.check_gradient(dy, box.shape)
    eager = _is_eager(dy) and max(whole, default=0) <= _LARGEST_START
    return _spread(dy, *_place(box, whole, eager), _form(box), whole)


def _form(box: Box) -> _Form:
    return _Form(box.counts, tuple([r.step for r in box.ranges]), box.flipped, box.shape)


def _place(box: Box, shape: Sequence[int], eager: bool) -> tuple[Array, tuple[int, ...] | None]:
    """Return a box's corner as data or as constants, with `None` for the other.

    As data, a new corner compiles nothing. Constants are what a traced program and the
    partitioning of a sharded array do best with.
    """
    corner = tuple([r.start for r in box.ranges])
    if eager and corner and max(shape) <= _LARGEST_START:
        return np.array(corner, np.int32), None
    return None, corner


# Compiled, so that an eager call is one fused pass. An unused input still gives the device.
_compiled = partial(jax.jit, inline=True, keep_unused=True)


@partial(_compiled, static_argnums=(2, 4, 5))
def _take(
    x: jnp.ndarray,
    corner: jnp.ndarray | np.ndarray,
    fixed: Sequence[int] | None,
    terms: Terms,
    form: _Form,
    dtype: np.dtype | None,
) -> jnp.ndarray:
    if 0 in form.shape:
        return convert(jnp.zeros_like(x, shape=form.shape), dtype, terms)
    if fixed is None:
        x, fixed = lax.dynamic_slice(x, list(corner), form.spans), [0] * x.ndim
    x = lax.slice(x, fixed, list(map(add, fixed, form.spans, strict=True)), form.steps)
    return convert(lax.rev(x, form.flipped).reshape(form.shape), dtype, terms)


@partial(_compiled, static_argnums=(2, 3, 4))
def _spread(
    dy: jnp.ndarray,
    corner: jnp.ndarray | np.ndarray,
    fixed: Sequence[int] | None,
    form: _Form,
    shape: tuple[int, ...],
) -> jnp.ndarray:
    zero = jnp.zeros((), dy.dtype)
    if 0 in form.shape:
        return jnp.zeros_like(dy, shape=shape)
    dy = lax.rev(dy.reshape(form.counts), form.flipped)
    if fixed is None:
        spaced = lax.pad(dy, zero, [(0, 0, step - 1) for step in form.steps])
        return lax.dynamic_update_slice(jnp.zeros(shape, dy.dtype), spaced, list(corner))
    axes = zip(fixed, form.spans, form.steps, shape, strict=True)
    return lax.pad(dy, zero, [(at, size - at - span, step - 1) for at, span, step, size in axes])


@partial(_compiled, static_argnums=1)
def _stack(slices: list[jnp.ndarray], dtype: np.dtype | None, terms: Terms) -> jnp.ndarray:
    return jnp.stack([convert(each, dtype, terms) for each in slices])


def _is_eager(x: jnp.ndarray) -> bool:
    return not isinstance(x, jax.core.Tracer) and x.sharding.num_devices == 1


def _is_placed(value: object) -> bool:
    """Whether it is tied to devices. JAX moves any other value to where it is needed."""
    return not isinstance(value, jax.core.Tracer) and getattr(value, "committed", False)


def _devices(x: jnp.ndarray) -> str:
    return ", ".join(sorted(map(str, x.devices())))
