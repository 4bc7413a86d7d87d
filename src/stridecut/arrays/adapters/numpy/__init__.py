"""NumPy arrays. Other CPU arrays come here too, as NumPy views of their memory."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np
from numpy import ndarray

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array, Cast, Spec
from stridecut.arrays.adapters.numpy.assigning import assign
from stridecut.arrays.adapters.numpy.stacking import converted, stack, windows, write_all
from stridecut.arrays.adapters.numpy.views import view, views
from stridecut.arrays.adapters.numpy.writing import (
    allocate,
    check_out,
    check_outs,
    duplicate_all,
    duplicate_any,
    is_plain,
    takes_bytes,
    write_out,
)
from stridecut.kernels.cpu import transfers

__all__ = ["assign", "check_outs", "copy", "copy_many", "grad", "stack", "view", "windows"]

_SMALL_GRADIENT_BYTES = 64 * 1024  # below this, clearing first is quicker than finding a plan
_LAZY_ZERO_BYTES = 32 * 1024 * 1024  # from here up, allocators hand out untouched zero pages


def copy(x: ndarray, spec: Spec, out: object = None, cast: Cast | None = None) -> ndarray:
    source = view(x, spec)
    if cast is not None:
        return converted(source, out, cast)
    return duplicate_any(source) if out is None else write_out(out, source)


def copy_many(x: ndarray, specs: list[Spec], out: Sequence[Array] | None = None) -> list[ndarray]:
    sources = views(x, specs)
    if out is not None:
        check_outs(out, sources)
        if any([checks.overlap(target, x) for target in out]):
            sources = [duplicate_any(source) for source in sources]
        write_all(out, sources, None, fresh=False)
        return list(out)
    if type(x) is ndarray:
        return duplicate_all(sources)
    if is_plain(x):
        return duplicate_all([np.asarray(source) for source in sources])
    return [source.copy("C") for source in sources]


def grad(dy: ndarray, spec: Spec, shape: Iterable[int], out: Array = None) -> ndarray:
    sizes = checks.known_shape(shape)
    zeroed = False
    if out is None:
        spare = prod(sizes) * dy.itemsize - _SMALL_GRADIENT_BYTES
        zeroed = not (0 < spare < _LAZY_ZERO_BYTES and is_plain(dy))
        whole = allocate(dy, sizes, dy.dtype, zeroed)
    else:
        check_out(out, sizes, dy.dtype)
        whole = out
    part = view(whole, spec)
    checks.check_gradient(dy, part.shape)
    if out is not None and checks.overlap(out, dy):
        dy = duplicate_any(dy)
    if not (
        whole.nbytes >= _SMALL_GRADIENT_BYTES
        and dy.nbytes
        and whole.flags.forc
        and takes_bytes(whole)
        and is_plain(dy)
        and transfers.gradient(whole, part, dy, out is None, zeroed)
    ):
        if not zeroed:
            whole[...] = np.zeros((), dy.dtype)
        if type(dy) is type(part) is ndarray:
            assign(part[None], ..., dy[None])  # with an axis, an object is never the array itself
        else:
            assign(whole, spec, dy[()] if dy.dtype == object and dy.ndim == 0 else dy)
    return whole
