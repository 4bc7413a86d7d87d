"""JAX arrays, lowered to JAX's own ops, so that `jit`, `grad` and `vmap` see through them."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.adapters.box import Box, box_for
from stridecut.core.selection import Selection

_IMMUTABLE = "JAX arrays are immutable; use the returned array"


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    checks.refuse_out(out, _IMMUTABLE)
    return _take(x, box_for(spec, x.shape).selection)


def view(x: Any, spec: Spec) -> Any:
    return copy(x, spec)  # neither array can change, so the result acts as a view would


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    checks.refuse_out(out, _IMMUTABLE)
    return [copy(x, spec) for spec in specs]


def assign(x: Any, spec: Spec, value: Any) -> Any:
    box = box_for(spec, x.shape)
    if _is_placed(x) and _is_placed(value):
        checks.check_same_device("the value", _devices(value), _devices(x))
    with checks.converting_value(x.dtype):
        value = jnp.asarray(value, x.dtype)
    shape = checks.broadcast_shape(value.shape, box.shape)
    if box.empty:
        return x
    return x.at[box.ranges].set(lax.rev(value.reshape(box.by_input_axis(shape)), box.flipped))


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    checks.refuse_out(out, _IMMUTABLE)
    sizes = checks.known_shape(shape)
    box = box_for(spec, sizes)
    checks.check_gradient(dy, box.shape)
    zero = jnp.zeros((), dy.dtype)
    if box.empty:  # padding `dy`, unlike new zeros, stays on its device
        return lax.pad(dy.reshape(0), zero, [(0, prod(sizes), 0)]).reshape(sizes)
    gaps = [(r.start, size - r.stop, r.step - 1) for r, size in zip(box.ranges, sizes, strict=True)]
    return lax.pad(lax.rev(dy.reshape(box.counts), box.flipped), zero, gaps)


@partial(jax.jit, static_argnums=1, inline=True)  # so that an eager call is one fused pass
def _take(x: Any, selection: Selection) -> Any:
    box = Box.of(selection)
    if box.empty:
        return x[None][:0].reshape(box.shape)
    ranges = box.ranges
    taken = lax.slice(x, *([getattr(r, key) for r in ranges] for key in ("start", "stop", "step")))
    return lax.rev(taken, box.flipped).reshape(box.shape)


def _is_placed(value: Any) -> bool:
    """Whether it is tied to devices. JAX moves any other value to where it is needed."""
    return not isinstance(value, jax.core.Tracer) and getattr(value, "committed", False)


def _devices(x: Any) -> str:
    return ", ".join(sorted(map(str, x.devices())))
