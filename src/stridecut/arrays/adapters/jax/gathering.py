"""Casts and windows as JAX's own ops. Starts are data, so new ones compile nothing."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Windows
from stridecut.arrays.adapters.numpy import casting
from stridecut.errors import NotExpressibleError, SliceError

IMMUTABLE = "JAX arrays are immutable; use the returned array"


class Terms(NamedTuple):
    scale: jnp.ndarray | np.ndarray | None = None
    shift: jnp.ndarray | np.ndarray | None = None


def read_cast(
    cast: Cast | None, x: jnp.ndarray, shape: checks.Sizes
) -> tuple[np.dtype | None, Terms]:
    """Return the result's dtype, if there is a cast, and the terms in the working dtype."""
    if cast is None:
        return None, Terms()
    dtype = x.dtype if cast.dtype is None else casting.read_dtype(cast.dtype)
    if not jnp.issubdtype(dtype, jnp.number) and dtype.kind != "b":
        raise NotExpressibleError(f"JAX has no dtype {dtype}")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise NotExpressibleError(f"JAX has no dtype {dtype} unless jax_enable_x64 is set")
    batches.check_floating(cast, dtype, jnp.issubdtype(dtype, jnp.floating))
    work = np.dtype(np.float32) if dtype.itemsize == 2 else dtype

    def term(value: object, role: str) -> jnp.ndarray | np.ndarray | None:
        if _is_data(value):
            return _as_data(value, role, work, shape)
        return value if value is None else batches.read_term(value, role, work, shape)

    return dtype, Terms(term(cast.scale, "scale"), term(cast.shift, "shift"))


def convert(x: jnp.ndarray, dtype: np.dtype | None, terms: Terms) -> jnp.ndarray:
    if terms.scale is not None:
        x = x.astype(terms.scale.dtype) * jnp.expand_dims(
            terms.scale, range(x.ndim - terms.scale.ndim)
        )
    if terms.shift is not None:
        x = x.astype(terms.shift.dtype) + jnp.expand_dims(
            terms.shift, range(x.ndim - terms.shift.ndim)
        )
    return x if dtype is None else x.astype(dtype)


def windows(x: jnp.ndarray, windows: Windows, out: object, cast: Cast | None) -> Array:
    checks.refuse_out(out, IMMUTABLE)
    axes, shape = batches.window_axes(windows, x.shape)
    dtype, terms = read_cast(cast, x, shape)
    fill, held = windows.fill, x.dtype if dtype is None else dtype
    if _is_traced(fill):
        fill = _as_data(fill, "fill", held, shape)
    elif fill is not None:
        fill = casting.read_fill(fill, held, shape)
    unknown = _is_traced(windows.starts) or any(type(x.shape[axis]) is not int for axis in axes)
    if unknown and fill is None:
        raise SliceError(
            "windows needs fill when starts are traced or sizes symbolic, since one that leaves "
            "the array could not be refused"
        )
    if _is_traced(windows.starts) or (fill is not None and isinstance(windows.starts, jax.Array)):
        starts: Array = jnp.asarray(windows.starts)
        batches.check_starts(windows, starts.shape, starts.dtype, starts.dtype.kind in "iu")
    else:
        reach = [size if type(size) is int else 2**31 - 1 for size in x.shape]
        starts, _ = batches.read_starts(windows, reach)
    return _gather(x, starts, fill, terms, axes, shape, dtype)


@partial(jax.jit, static_argnums=(4, 5, 6), inline=True)
def _gather(
    x: jnp.ndarray,
    starts: jnp.ndarray,
    fill: jnp.ndarray | None,
    terms: Terms,
    axes: tuple[int, ...],
    shape: tuple[Array, ...],
    dtype: np.dtype | None,
) -> jnp.ndarray:
    count = starts.shape[0]
    if 0 in (count, *x.shape, *shape):
        held = x.dtype if dtype is None else dtype
        return jnp.full((count, *shape), 0 if fill is None else fill, held)
    wide = jax.dtypes.canonicalize_dtype(np.int64)
    if starts.dtype.kind == "u" and starts.dtype.itemsize == wide.itemsize:
        starts = jnp.minimum(starts, np.iinfo(wide.name).max)
    columns = dict(zip(axes, starts.astype(wide).reshape(count, len(axes)).T, strict=True))
    if fill is None and axes:
        corners = [columns.get(axis, jnp.zeros(count, wide)) for axis in range(x.ndim)]
        return convert(
            jax.vmap(lambda *at: lax.dynamic_slice(x, at, shape))(*corners), dtype, terms
        )
    taken, there = jnp.broadcast_to(x, (count, *x.shape)), jnp.ones((1,) * (x.ndim + 1), bool)
    if axes:
        # Coordinates are clamped and the padding chosen afterwards, so `x` is never padded.
        order, indices = sorted(axes), []
        for place, axis in enumerate(order):
            first = jnp.clip(columns[axis], -shape[axis], x.shape[axis])
            at = first[:, None] + jnp.arange(shape[axis], dtype=wide)[None]
            others = [1 + other for other in range(x.ndim) if other != axis]
            there &= jnp.expand_dims((at >= 0) & (at < x.shape[axis]), others)
            others = [1 + other for other in range(len(order)) if other != place]
            indices.append(jnp.expand_dims(jnp.clip(at, 0, x.shape[axis] - 1), others))
        front = range(len(order))
        taken = jnp.moveaxis(x, order, front).at[tuple(indices)].get(mode="promise_in_bounds")
        taken = jnp.moveaxis(taken, [1 + place for place in front], [1 + axis for axis in order])
    if fill is None:
        return convert(taken, dtype, terms)
    if terms.scale is not None:  # a NaN at the edge must not reach the gradient of the scale
        taken = jnp.where(there, taken, jnp.zeros((), x.dtype))
    return jnp.where(there, convert(taken, dtype, terms), fill[None])


def _is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in _leaves(value))


def _is_data(value: object) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in _leaves(value))


def _leaves(value: object) -> list[object]:
    return jax.tree.leaves(value) if isinstance(value, list | tuple) else [value]


def _as_data(value: object, role: str, dtype: np.dtype, shape: checks.Sizes) -> jnp.ndarray:
    with checks.converting_value(dtype, role):
        held = jnp.asarray(value)
        if held.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError("it is complex")
    return held.astype(dtype).reshape(checks.broadcast_shape(held.shape, shape, role))
