"""NumPy arrays. Other CPU arrays come here too, as NumPy views of their memory."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.views import numpy_indices, view
from stridecut.errors import SliceError
from stridecut.kernels.cpu import transfers
from stridecut.kernels.cpu.transfers import TINY_BYTES

__all__ = ["assign", "copy", "copy_many", "grad", "view"]

_SMALL_GRADIENT_BYTES = 64 * 1024  # below this, clearing first is quicker than finding a plan
_OVERLAP_WORK: Any = 10_000
_LAZY_ZERO_BYTES = 32 * 1024 * 1024  # from here up, allocators hand out untouched zero pages


def _is_plain(x: Any) -> bool:
    """Whether bytes are all there is to an array: no references, masks or units."""
    return (type(x) is ndarray or type(x) is np.memmap) and not x.dtype.hasobject


@lru_cache(maxsize=64)
def _has_holes(dtype: Any) -> bool:
    """Whether a record has bytes outside its fields, which may belong to another view."""
    if dtype.names is None:
        return bool(dtype.subdtype and _has_holes(dtype.base))
    fields = sorted(
        ((field[1], field[0]) for field in map(dtype.fields.get, dtype.names)), key=lambda f: f[0]
    )
    end = 0
    for offset, field in fields:
        if offset > end or _has_holes(field):
            return True
        end = max(end, offset + field.itemsize)
    return bool(end < dtype.itemsize)


def _takes_bytes(target: Any) -> bool:
    return _is_plain(target) and not (target.dtype.names is not None and _has_holes(target.dtype))


def _overlap(a: Any, b: Any) -> bool:
    if (a.flags.owndata and b.flags.owndata and a is not b) or not np.may_share_memory(a, b):
        return False
    with suppress(np.exceptions.TooHardError):
        return bool(np.shares_memory(a, b, _OVERLAP_WORK))
    return True


def _check_out(out: Any, shape: tuple[int, ...], dtype: Any) -> None:
    if not isinstance(out, ndarray):
        raise SliceError(f"out must be a NumPy array, not {checks.kind_of(out)}")
    checks.check_out(out, shape, dtype)
    _check_writable("out", out)
    check_distinct_elements(out)


def check_outs(outs: Sequence[Any], results: Sequence[Any]) -> None:
    """Refuse outputs that could not each hold their result."""
    for out, result in zip(outs, results, strict=True):
        _check_out(out, result.shape, result.dtype)
    _check_apart(outs)


_check_layout = lru_cache(maxsize=64)(checks.check_distinct_elements)


def check_distinct_elements(out: Any) -> None:
    if not out.flags.forc:
        _check_layout("out", out.shape, out.strides, out.itemsize)


def _check_writable(role: str, target: Any) -> None:
    if not target.flags.writeable:
        raise SliceError(f"{role} is read-only")


def _duplicate(source: Any) -> Any:
    if not _is_plain(source):
        return source.copy("C")
    result = np.empty(source.shape, source.dtype)
    size = source.nbytes
    if size < TINY_BYTES or not (
        transfers.repeat(result, source, size) or transfers.copy(result, source, True)
    ):
        result[...] = source
    return result


def write_alike(target: Any, source: Any) -> object:
    """Copy between two `ndarray`s, if that needs no check but the quickest. Tell whether it did."""
    size = source.nbytes
    if size >= TINY_BYTES:
        return transfers.repeat(target, source, size)
    shape = source.shape
    # Above one axis, NumPy allows for any overlap itself.
    if target.dtype is source.dtype and target.shape == shape and len(shape) > 1:
        try:
            target[...] = source
        except ValueError:  # read-only
            return False
        return True
    return False


def _write(target: Any, source: Any) -> None:
    """Copy between arrays of one shape and dtype, as if all were read before any is written."""
    if target.nbytes >= TINY_BYTES and _takes_bytes(target) and _is_plain(source):
        if _overlap(target, source):
            source = _duplicate(source)
        if transfers.copy(target, source):
            return
    # NumPy's own assignment misses some overlaps: of records, and of unlike 1-d strides.
    target[...] = source.copy() if _overlap(target, source) else source


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    return copy_view(view(x, spec), out)


def copy_view(source: Any, out: Any) -> Any:
    if out is None:
        return _duplicate(source)
    _check_out(out, source.shape, source.dtype)
    _write(out, source)
    return out


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    sources = [view(x, spec) for spec in specs]
    if out is None:
        if (
            not sources
            or not _is_plain(sources[0])
            or sum([s.nbytes for s in sources]) < TINY_BYTES
        ):
            return [_duplicate(source) for source in sources]
        targets = [np.empty(source.shape, source.dtype) for source in sources]
    else:
        targets = list(out)
        check_outs(targets, sources)
        if any(_overlap(target, x) for target in targets):
            sources = [_duplicate(source) for source in sources]
    pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if t.nbytes]
    if not (
        sum([target.nbytes for target in targets]) >= TINY_BYTES
        and all([_takes_bytes(target) and _is_plain(source) for target, source in pairs])
        and transfers.copy_many([t for t, _ in pairs], [s for _, s in pairs], out is None)
    ):
        for target, source in zip(targets, sources, strict=True):
            _write(target, source)
    return targets


def _check_apart(targets: Sequence[Any]) -> None:
    """Refuse outputs that share memory. Only those whose extents meet are compared."""
    if len(targets) <= 8:
        suspects: Iterable[tuple[Any, Any]] = combinations(targets, 2)
    else:
        extents = sorted((np.lib.array_utils.byte_bounds(t), i) for i, t in enumerate(targets))
        suspects = (
            (targets[i], targets[j])
            for position, ((_, end), i) in enumerate(extents)
            for _, j in extents[position + 1 : bisect_left(extents, ((end,),))]
        )
    if any(_overlap(a, b) for a, b in suspects):
        raise SliceError("two arrays in out share memory, so one slice would overwrite another")


def assign(x: Any, spec: Spec, value: Any) -> Any:
    target = view(x, spec)
    if type(value) is type(target) is ndarray and write_alike(target, value):
        return x
    _check_writable("the array", target)
    if not _is_plain(target) or (isinstance(value, ndarray) and not _is_plain(value)):
        with checks.converting_value(target.dtype):
            if target.size:
                _assign_by_index(x, numpy_indices(spec, x.shape)[0], target, value)
        return x
    if not isinstance(value, ndarray) or value.dtype != target.dtype:
        with checks.converting_value(target.dtype):
            value = _convert(value, target)
    if value.shape != target.shape:
        value = value.reshape(checks.broadcast_shape(value.shape, target.shape))
        if target.nbytes < TINY_BYTES:
            target[...] = value.copy()
            return x
        value = np.broadcast_to(value.copy() if _overlap(target, value) else value, target.shape)
    if value.dtype == target.dtype:
        _write(target, value)
    else:
        target[...] = value
    return x


def _assign_by_index(x: Any, index: tuple[Any, ...], target: Any, value: Any) -> None:
    """Objects, masks and units have rules of their own, and a view need not share a mask."""
    if target.ndim == 0:  # the value is the element, even if it is an array
        index = tuple([entry for entry in index if entry is not ...])
    if not isinstance(value, ndarray):
        if target.dtype.names is not None:
            value = np.asarray(value, target.dtype)  # a later field may refuse it
    elif value.dtype.kind not in "biuf" and value.dtype != target.dtype and target.dtype != object:
        value = value.astype(target.dtype)  # a later element may fail
    elif _overlap(target, value):
        value = value.copy()
    (np.asarray(x) if isinstance(x, np.matrix) else x)[index] = value


def _convert(value: Any, target: Any) -> Any:
    """Return the value as an array. A cast that could fail part-way is done here, beforehand."""
    if isinstance(value, np.generic):
        converted = np.empty(1, target.dtype)
        converted[:] = value
        return converted.reshape(())
    if not isinstance(value, ndarray):
        return np.asarray(value, target.dtype)
    cannot_fail = value.dtype.kind in "biuf" and target.dtype.kind in "biufc"
    if cannot_fail and value.size == target.size and not _overlap(target, value):
        return value  # NumPy casts as it writes, with no copy in between
    return value.astype(target.dtype)


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    sizes = checks.known_shape(shape)
    zeroed = False
    if out is not None:
        _check_out(out, sizes, dy.dtype)
        whole = out
    else:
        zeroed = (
            not _is_plain(dy)
            or not 0 < prod(sizes) * dy.itemsize - _SMALL_GRADIENT_BYTES < _LAZY_ZERO_BYTES
        )
        whole = _allocate(dy, sizes, zeroed)
    part = view(whole, spec)
    checks.check_gradient(dy, part.shape)
    if out is not None and _overlap(out, dy):
        dy = _duplicate(dy)
    if not (
        whole.nbytes >= _SMALL_GRADIENT_BYTES
        and dy.nbytes
        and whole.flags.forc
        and _takes_bytes(whole)
        and _is_plain(dy)
        and transfers.gradient(whole, part, dy, out is None, zeroed)
    ):
        if not zeroed:
            whole[...] = np.zeros((), dy.dtype)
        assign(whole, spec, dy)
    return whole


def _allocate(like: Any, shape: tuple[int, ...], zeroed: bool) -> Any:
    try:
        if type(like) is not ndarray and isinstance(like, np.ma.MaskedArray):
            return np.ma.MaskedArray(np.zeros(shape, like.dtype), mask=False)
        return (np.zeros if zeroed else np.empty)(shape, like.dtype)
    except ValueError as error:
        raise SliceError(f"NumPy cannot hold an array of shape {shape}: {error}") from None
