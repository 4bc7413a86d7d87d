"""NumPy arrays. Other CPU arrays come here too, as NumPy views of their memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stridecut.api.reading import select_known
from stridecut.api.spec import Spec
from stridecut.arrays.checks import check_gradient, check_out, known_shape
from stridecut.core.index import to_python


def view(x: Any, spec: Spec) -> Any:
    for stage in select_known(spec, x.shape).stages():
        x = x[(*to_python(stage), ...)]
    return x


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    source = view(x, spec)
    if out is None:
        return source.copy()
    check_out(out, source.shape, source.dtype)
    out[...] = source
    return out


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    return [copy(x, s, o) for s, o in zip(specs, out or [None] * len(specs), strict=True)]


def assign(x: Any, spec: Spec, value: Any) -> Any:
    view(x, spec)[...] = value
    return x


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    result = np.zeros(known_shape(shape), dy.dtype)
    target = view(result, spec)
    check_gradient(dy, target.shape)
    target[...] = dy
    return result if out is None else copy(result, ..., out)
