"""Reading `dtype`, `scale`, `shift` and `fill` for tensors."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast
from stridecut.arrays.adapters.numpy import casting
from stridecut.arrays.adapters.torch import memory
from stridecut.arrays.adapters.torch.memory import NUMPY_DTYPES
from stridecut.arrays.adapters.torch.plain import is_plain, is_recording, is_traced, is_watched
from stridecut.arrays.adapters.torch.validation import check_readable
from stridecut.errors import SliceError, quoted

_FLOAT32 = np.dtype(np.float32)
_UNCASTABLE = re.compile(r"torch\.(q|bits|float4|u?int[1-7]$)")


class Terms(NamedTuple):
    """The result's dtype, and the other keywords: as NumPy reads them, or as tensors."""

    dtype: torch.dtype
    scale: Array
    shift: Array
    fill: Array

    @classmethod
    def read(cls, cast: Cast | None, x: Tensor, fill: object = None) -> Terms:
        if cast is None:
            return cls(x.dtype, None, None, on_host(fill, "fill"))
        dtype = x.dtype if cast.dtype is None else _read_dtype(cast.dtype)
        if dtype is not x.dtype and any([_UNCASTABLE.match(str(d)) for d in (dtype, x.dtype)]):
            raise SliceError(f"{x.dtype} cannot be cast to {dtype}: one is quantized or packed")
        batches.check_floating(cast, dtype, dtype.is_floating_point)
        return cls(dtype, *map(on_host, (*cast[1:], fill), cls._fields[1:], strict=True))

    @property
    def scaled(self) -> bool:
        return self.scale is not None or self.shift is not None

    @property
    def working(self) -> torch.dtype:
        return torch.float32 if self.scaled and self.dtype.itemsize <= 2 else self.dtype

    @property
    def tensors(self) -> list[Tensor]:
        return [term for term in self[1:] if isinstance(term, Tensor)]

    def checked(self, x: Tensor, shape: checks.Sizes) -> Iterator[Array]:
        """Yield scale, shift and fill in their dtypes, at the rank of one slice."""
        for role, value in zip(self._fields[1:], self[1:], strict=True):
            dtype = self.dtype if role == "fill" else self.working
            if isinstance(value, Tensor):
                if not value.is_cpu:
                    checks.check_same_device(role, value.device, x.device)
                if role == "fill" and value.is_cpu and (known := values_of(value)) is not None:
                    _read_fill(known, dtype, shape)
                elif not torch.can_cast(value.dtype, dtype):
                    raise SliceError(f"{role} has dtype {value.dtype}, which {dtype} cannot hold")
                padded = checks.broadcast_shape(value.shape, shape, role)
                yield value.to(x.device, dtype).reshape(padded)
            elif value is None:
                yield None
            elif role == "fill":
                yield _read_fill(value, dtype, shape)
            else:
                yield batches.read_term(value, role, NUMPY_DTYPES[dtype], shape)

    def as_tensors(self, x: Tensor, shape: checks.Sizes) -> Terms:
        dtypes = (self.working, self.working, self.dtype)
        terms = [_to_tensor(*pair, x) for pair in zip(self.checked(x, shape), dtypes, strict=True)]
        return Terms(self.dtype, *terms)


def on_host(value: object, role: str) -> Array:
    """Return a value for NumPy to read, unless it is a tensor that PyTorch has to see."""
    if isinstance(value, Tensor):
        check_readable(value, role)
        if is_plain(value) and not (memory.on_gpu(value) or is_recording(value)):
            if value.dtype not in NUMPY_DTYPES or value.dtype is torch.bfloat16:
                with checks.converting_value("numbers", role):
                    value = value.to(torch.complex64 if value.is_complex() else torch.float32)
            return memory.array_of(value, typed=True).copy()
    elif isinstance(value, list | tuple) and is_watched():
        items = [on_host(item, role) for item in value]
        tensors = [item for item in items if isinstance(item, Tensor)]
        if not tensors:
            return items
        with checks.converting_value("one tensor", role):
            return torch.stack(
                [i if isinstance(i, Tensor) else send(np.asarray(i), tensors[0]) for i in items]
            )
    elif isinstance(value, torch.SymFloat | torch.SymInt):
        return float(value) if isinstance(value, torch.SymFloat) else int(value)
    return value


def values_of(x: Tensor) -> np.ndarray | None:
    """Return a tensor's values, waiting for its device, unless a trace or `vmap` hides them."""
    with suppress(RuntimeError):
        if not is_traced():
            return np.array(x.tolist(), None if x.numel() else int).reshape(x.shape)
    return None


def _read_dtype(given: object) -> torch.dtype:
    if isinstance(given, torch.dtype):
        return given
    name = given.removeprefix("torch.") if isinstance(given, str) else ""
    if isinstance(dtype := vars(torch).get(name), torch.dtype) and name not in ("float", "int"):
        return dtype
    try:  # so that a name means the same on every array: "float" is NumPy's float64
        return vars(torch)[np.dtype(given).name]  # type: ignore[call-overload, no-any-return]
    except TypeError, ValueError, SyntaxError, KeyError:
        raise SliceError(
            f"dtype is {quoted(given)}, which PyTorch does not have; "
            "give a name such as 'float32', or a torch.dtype"
        ) from None


def _read_fill(fill: object, dtype: torch.dtype, shape: checks.Sizes) -> np.ndarray:
    if dtype in NUMPY_DTYPES:
        return casting.read_fill(fill, NUMPY_DTYPES[dtype], tuple(shape))
    held = batches.read_fill(fill, np.dtype(np.complex64) if dtype.is_complex else _FLOAT32, shape)
    has_infinity = dtype.is_complex or dtype is torch.float8_e5m2
    if ((abs(held) > torch.finfo(dtype).max) & ~(np.isinf(held) & has_infinity)).any():
        raise SliceError(f"fill is {quoted(fill)}, which the result's dtype, {dtype}, cannot hold")
    return held


def _to_tensor(values: Array, dtype: torch.dtype, like: Tensor) -> Tensor | None:
    if not isinstance(values, np.ndarray):
        return values  # type: ignore[no-any-return]
    if dtype is torch.bfloat16:
        values = casting.convert(values, casting.Conversion(_FLOAT32, None, None))
    if values.size == 1:
        return torch.full(values.shape, values.item(), dtype=dtype, device=like.device)
    return send(values, like).to(dtype)


def send(values: np.ndarray, like: Tensor) -> Tensor:
    """Return values on a tensor's device: as a graph's constant, or with no wait for a GPU."""
    flat = torch.tensor(values.ravel(), device=like.device if is_traced() else "cpu")
    return flat.to(like.device, non_blocking=True).reshape(values.shape)
