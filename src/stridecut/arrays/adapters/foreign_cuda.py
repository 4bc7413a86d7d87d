"""CUDA arrays of other libraries, such as CuPy, reached through DLPack.

Their own namespace allocates the results, and the kernels are queued on the input's stream.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from stridecut.api.viewing import numpy_indices
from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Spec, Windows
from stridecut.arrays.adapters import cuda, dlpack
from stridecut.arrays.adapters.numpy import casting
from stridecut.errors import NotExpressibleError, SliceError, quoted
from stridecut.extras import require
from stridecut.kernels.cpu.transfers import BFLOAT16
from stridecut.kernels.gpu.batches import DTYPES
from stridecut.kernels.gpu.region import Region

_DEFAULT_STREAM = 1  # as DLPack and the CUDA array interface number it


def view(x: object, spec: Spec) -> object:
    call = _Call(x)
    indices = numpy_indices(spec, call.whole.shape)
    if hasattr(x, "__getitem__"):
        result = x
        for index in indices:
            result = result[index if ... in index else (*index, ...)]
        part = call.read(result)
        if 0 in part.shape or part.may_overlap(call.whole):
            return result
    raise NotExpressibleError(f"a {checks.kind_of(x)} cannot view this slice; use copy")


def copy(x: Array, spec: Spec, out: object = None, cast: Cast | None = None) -> object:
    call = _Call(x)
    source = cuda.sliced(call.whole, spec)
    if cast is not None:
        return call.batch([source], source.shape, source.shape, out, cast)
    result, target = call.result(out, source.shape, x.dtype)
    with call.running() as device:
        cuda.copy([(target, source)], device, out is None)
    return result


def copy_many(x: Array, specs: list[Spec], out: Sequence[object] | None = None) -> list[object]:
    call = _Call(x)
    sources = cuda.sliced_each([call.whole] * len(specs), specs)
    outs = [None] * len(specs) if out is None else out
    made = [call.result(to, src.shape, x.dtype) for to, src in zip(outs, sources, strict=True)]
    targets = [target for _, target in made]
    if out is not None:
        cuda.check_apart(targets)
    with call.running() as device:
        cuda.copy(list(zip(targets, sources, strict=True)), device, out is None)
    return [result for result, _ in made]


def stack(xs: list[Array], specs: list[Spec], out: object, cast: Cast | None) -> object:
    call = _Call(xs[0])
    sources = cuda.sliced_each([call.read(x, f"item {i}") for i, x in enumerate(xs)], specs)
    batches.check_alike([source.shape for source in sources], [x.dtype for x in xs])
    return call.batch(sources, sources[0].shape, (len(xs), *sources[0].shape), out, cast)


def windows(x: object, windows: Windows, out: object, cast: Cast | None) -> object:
    call = _Call(x)
    axes, shape = batches.window_axes(windows, call.whole.shape)
    starts: cuda.Operand = None
    if dlpack.device_of(windows.starts) != "cpu":
        given = call.borrow(windows.starts, "starts")
        integral = given.dtype.startswith(("int", "uint"))
        batches.check_starts(windows, given.region.shape, given.dtype, integral)
        count = given.region.shape[0]
        with call.running() as device:
            buffer, starts = cuda.as_int64(given.region, given.dtype, device)
            if windows.fill is None:  # they must be checked, and that waits for the device
                windows, starts = windows._replace(starts=buffer.cpu().numpy()), None
    if starts is None:
        starts, _ = batches.read_starts(windows, call.whole.shape)
        count = len(starts)
    return call.batch([call.whole], shape, (count, *shape), out, cast, windows.fill, axes, starts)


def assign(x: Array, spec: Spec, value: object) -> object:
    call = _Call(x)
    target = call.write(x, "the array", spec)
    if getattr(value, "ndim", 0):
        call.borrow(value, "the value")
    namespace = _namespace(x)
    with checks.converting_value(x.dtype):
        if isinstance(value, np.generic | np.ndarray):
            value = value.astype(x.dtype if isinstance(x.dtype, np.dtype) else value.dtype).item()
        if isinstance(value, int | float | complex):  # filled on the device, with no transfer
            value = namespace.full((), value, dtype=x.dtype)
        else:
            value = namespace.asarray(value, dtype=x.dtype)
    source = call.read(value, "the value")
    checks.broadcast_shape(source.shape, target.shape)
    with call.running() as device:
        cuda.copy([(target, source.broadcast(target.shape))], device)
    return x


def grad(dy: Array, spec: Spec, shape: Iterable[int], out: object = None) -> object:
    call = _Call(dy)
    result, whole = call.result(out, checks.known_shape(shape), dy.dtype)
    checks.check_gradient(call.whole, cuda.sliced(whole, spec).shape)
    with call.running() as device:
        cuda.spread(whole, spec, call.whole, device)
    return result


@contextmanager
def on_stream(name: str, stream: int, waiting: Iterable[int]) -> Iterator[cuda.Device]:
    """Have Triton launch on another library's stream, and the `waiting` ones run after it."""
    torch = require("torch", "gpu")
    if not torch.cuda.is_available():
        raise SliceError("CUDA arrays need a CUDA build of PyTorch, through which Triton launches")
    device = torch.device(name)

    def stream_of(number: int) -> Array:
        if number == _DEFAULT_STREAM:
            return torch.cuda.default_stream(device)
        return torch.cuda.ExternalStream(number, device)

    with torch.cuda.stream(chosen := stream_of(stream)):
        yield device
    for other in waiting:
        stream_of(other).wait_stream(chosen)


class _Call:
    """Borrows the arrays of one call, on its input's device and stream, and keeps them alive."""

    def __init__(self, x: Array) -> None:
        self.input, self.device, self.stream = x, dlpack.device_of(x), _stream_of(x)
        self.exports = [dlpack.export(x, self.stream)]
        self.whole = self.exports[0].region
        self.other_streams: set[int] = set()

    def running(self) -> Array:
        """DLPack orders our kernels after each array's own stream; this orders that after them."""
        return on_stream(self.device, self.stream, self.other_streams - {self.stream})

    def borrow(self, x: object, role: str) -> dlpack.Export:
        if x is self.input:
            return self.exports[0]
        checks.check_same_device(role, dlpack.device_of(x), self.device)
        self.other_streams.add(_stream_of(x))
        self.exports.append(dlpack.export(x, self.stream))
        return self.exports[-1]

    def read(self, x: object, role: str = "the array") -> Region:
        return self.borrow(x, role).region

    def write(self, x: object, role: str, spec: Spec = ...) -> Region:
        export = self.borrow(x, role)
        if not export.writable:
            raise SliceError(f"{role}, a {checks.kind_of(x)}, is read-only")
        region = cuda.sliced(export.region, spec)
        checks.check_distinct_elements(role, region.shape, region.strides, region.itemsize)
        return region

    def result(self, out: Array, shape: tuple[int, ...], dtype: object) -> tuple[Array, Region]:
        if out is None:
            out = _namespace(self.input).empty(shape, dtype=dtype)
            return out, self.read(out)
        region = self.write(out, "out")
        checks.check_out(out, shape, dtype)
        return out, region

    def batch(
        self,
        sources: list[Region],
        item: tuple[int, ...],
        shape: tuple[int, ...],
        out: Array,
        cast: Cast | None,
        fill: Array = None,
        axes: Sequence[int] = (),
        starts: cuda.Operand = None,
    ) -> object:
        """Return a result of `shape`, which is one `item`, or has one more axis for many."""
        cast = cast or Cast(None, None, None)
        source = self.exports[0].dtype
        dtype, name = (self.input.dtype, source) if cast.dtype is None else self._dtype(cast.dtype)
        batches.check_floating(cast, name, "float" in name)
        scaled = cast.scale is not None or cast.shift is not None
        if (scaled or name != source) and not {name, source} <= DTYPES:
            raise NotExpressibleError(f"the CUDA kernels cannot cast {source} to {name}")
        working = "float32" if scaled and name.endswith("16") else name
        terms = [
            self._term(cast.scale, "scale", working, item),
            self._term(cast.shift, "shift", working, item),
            self._term(fill, "fill", name, item),
        ]
        result, target = self.result(out, shape, dtype)
        if len(shape) == len(item):
            target = target.broadcast((1, *item))
        with self.running() as device:
            cuda.batch(target, sources, (source, working, name), terms, device, axes, starts)
        return result

    def _dtype(self, given: object) -> tuple[object, str]:
        """Return the library's own dtype, and its name."""
        namespace = _namespace(self.input)
        dtype = getattr(namespace, given, given) if isinstance(given, str) else given
        try:
            probe = namespace.empty((), dtype=dtype)
            return probe.dtype, self.borrow(probe, "the result").dtype
        except (TypeError, ValueError, BufferError) as error:
            raise SliceError(f"dtype is {quoted(given)}, which is refused: {error}") from None

    def _term(self, value: object, role: str, name: str, shape: tuple[int, ...]) -> cuda.Operand:
        if value is None:
            return None
        if dlpack.device_of(value) == "cpu":
            dtype = BFLOAT16 if name == "bfloat16" else casting.read_dtype(name)
            if role == "fill":
                return casting.read_fill(value, dtype, shape)
            return batches.read_term(value, role, dtype, shape)
        checks.broadcast_shape(self.read(value, role).shape, shape, role)
        with checks.converting_value(name, role):
            value = _namespace(self.input).asarray(value, dtype=self._dtype(name)[0])
        return self.read(value, role)


def _stream_of(x: object) -> int:
    return getattr(x, "__cuda_array_interface__", {}).get("stream") or _DEFAULT_STREAM


def _namespace(x: object) -> Array:
    if hasattr(x, "__array_namespace__"):
        return x.__array_namespace__()
    library = sys.modules[type(x).__module__.partition(".")[0]]
    if not all(hasattr(library, name) for name in ("empty", "full", "asarray")):
        raise NotExpressibleError(
            f"cannot make a new {checks.kind_of(x)}; pass out, or torch.from_dlpack of the array"
        )
    return library
