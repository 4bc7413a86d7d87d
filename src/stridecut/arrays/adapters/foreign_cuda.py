"""CUDA arrays of other libraries, such as CuPy, reached through DLPack.

Their own namespace allocates the results, and the kernels are queued on their own stream.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stridecut.api.spec import Spec
from stridecut.arrays import checks
from stridecut.arrays.adapters import cuda, dlpack
from stridecut.arrays.adapters.box import box_for
from stridecut.core.index import to_python
from stridecut.errors import NotExpressibleError, SliceError
from stridecut.extras import require
from stridecut.kernels.gpu.region import Region

_DEFAULT_STREAM = 1  # as DLPack and the CUDA array interface number it


def view(x: Any, spec: Spec) -> Any:
    selection = box_for(spec, _shape(x)).selection
    if hasattr(x, "__getitem__"):
        result = x
        for stage in selection.stages():
            result = result[(*to_python(stage), ...)]
        borrower = _Borrower(x)
        if 0 in selection.shape or borrower.read(result).may_overlap(borrower.read(x)):
            return result
    raise NotExpressibleError(f"a {checks.kind_of(x)} cannot view this slice; use copy")


def copy(x: Any, spec: Spec, out: Any = None) -> Any:
    return copy_many(x, [spec], None if out is None else [out])[0]


def copy_many(x: Any, specs: list[Spec], out: Sequence[Any] | None = None) -> list[Any]:
    borrower = _Borrower(x)
    whole = borrower.read(x)
    sources = [whole.select(box_for(spec, whole.shape).selection) for spec in specs]
    results = [_new(x, source.shape) for source in sources] if out is None else list(out)
    pairs = [
        (borrower.result(result, source.shape), source)
        for result, source in zip(results, sources, strict=True)
    ]
    cuda.check_apart([target for target, _ in pairs])
    borrower.run(cuda.copy, pairs)
    return results


def assign(x: Any, spec: Spec, value: Any) -> Any:
    borrower = _Borrower(x)
    target = borrower.write(x, "the array", box_for(spec, _shape(x)).selection)
    if getattr(value, "ndim", 0):
        checks.check_same_device("the value", dlpack.device_of(value), borrower.device)
    namespace = _namespace(x)
    with checks.converting_value(x.dtype):
        if isinstance(value, int | float | complex):  # filled on the device, with no transfer
            value = namespace.full((), value, dtype=x.dtype)
        else:
            value = namespace.asarray(value, dtype=x.dtype)
    source = borrower.read(value, "the value")
    checks.broadcast_shape(source.shape, target.shape)
    borrower.run(cuda.copy, [(target, source.broadcast(target.shape))])
    return x


def grad(dy: Any, spec: Spec, shape: Iterable[int], out: Any = None) -> Any:
    sizes = checks.known_shape(shape)
    box = box_for(spec, sizes)
    borrower = _Borrower(dy)
    source = borrower.read(dy)
    checks.check_gradient(source, box.shape)
    result = _new(dy, sizes) if out is None else out
    borrower.run(cuda.spread, borrower.result(result, sizes), box.selection, source)
    return result


@contextmanager
def on_stream(name: str, stream: int) -> Iterator[Any]:
    """Make another library's stream the one that Triton launches on, and yield its device."""
    torch = require("torch", "gpu")
    if not torch.cuda.is_available():
        raise SliceError("CUDA arrays need a CUDA build of PyTorch, through which Triton launches")
    device = torch.device(name)
    if stream == _DEFAULT_STREAM:
        chosen = torch.cuda.default_stream(device)
    else:
        chosen = torch.cuda.ExternalStream(stream, device)
    with torch.cuda.stream(chosen):
        yield device


class _Borrower:
    """Borrows the arrays of one call, on its input's device and stream, and keeps them alive."""

    def __init__(self, x: Any) -> None:
        self.input = x
        self.device = dlpack.device_of(x)
        self.stream = getattr(x, "__cuda_array_interface__", {}).get("stream") or _DEFAULT_STREAM
        self.exports: list[dlpack.Export] = []

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        with on_stream(self.device, self.stream) as device:
            function(*arguments, device)

    def read(self, x: Any, role: str = "the array") -> Region:
        checks.check_same_device(role, dlpack.device_of(x), self.device)
        self.exports.append(dlpack.export(x, self.stream))
        return self.exports[-1].region

    def write(self, x: Any, role: str, selection: Any = None) -> Region:
        region = self.read(x, role)
        if not self.exports[-1].writable:
            raise SliceError(f"{role}, a {checks.kind_of(x)}, is read-only")
        if selection is not None:
            region = region.select(selection)
        checks.check_distinct_elements(role, region.shape, region.strides, region.itemsize)
        return region

    def result(self, out: Any, shape: Sequence[int]) -> Region:
        region = self.write(out, "out")
        checks.check_out(out, shape, self.input.dtype)
        return region


def _shape(x: Any) -> tuple[int, ...]:
    return _Borrower(x).read(x).shape


def _namespace(x: Any) -> Any:
    if hasattr(x, "__array_namespace__"):
        return x.__array_namespace__()
    library = sys.modules[type(x).__module__.partition(".")[0]]
    if not all(hasattr(library, name) for name in ("empty", "full", "asarray")):
        raise NotExpressibleError(
            f"cannot make a new {checks.kind_of(x)}; pass out, or torch.from_dlpack of the array"
        )
    return library


def _new(like: Any, shape: Sequence[int]) -> Any:
    return _namespace(like).empty(shape, dtype=like.dtype)
