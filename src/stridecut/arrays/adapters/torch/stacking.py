"""`stack`, `windows` and casts on tensors: on the CPU or GPU kernels, or else lowered."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from stridecut.arrays import batches, checks
from stridecut.arrays.adapter import Array, Cast, Spec, Windows
from stridecut.arrays.adapters import cuda
from stridecut.arrays.adapters import numpy as numpy_adapter
from stridecut.arrays.adapters.items import each_item
from stridecut.arrays.adapters.numpy.casting import read_cast
from stridecut.arrays.adapters.numpy.stacking import write_all
from stridecut.arrays.adapters.numpy.views import view, views_of_each
from stridecut.arrays.adapters.torch import autograd, lowered, memory
from stridecut.arrays.adapters.torch.memory import NUMPY_DTYPES, array_of, region_of
from stridecut.arrays.adapters.torch.plain import is_plain, is_recording, is_traced
from stridecut.arrays.adapters.torch.sizes import box_of
from stridecut.arrays.adapters.torch.terms import Terms, on_host, send, values_of
from stridecut.arrays.adapters.torch.validation import check_out, check_readable
from stridecut.errors import SliceError
from stridecut.kernels.gpu.region import Region


def converted(x: Tensor, spec: Spec, out: object, cast: Cast) -> Tensor:
    """`copy`, with a cast."""
    plain, terms = check_readable(x, "the input"), Terms.read(cast, x)
    if not (plain and _have_kernels(x, terms)):
        return _deliver(_finish(lowered.copy(x, spec), terms, 0), out)
    shape = memory.shape_of(x, spec)

    def write(result: Tensor) -> None:
        if memory.on_gpu(x):
            target = region_of(result).broadcast((1, *shape))
            _write_on_gpu(target, [cuda.sliced(region_of(x), spec)], x, terms)
        elif result is out:
            numpy_adapter.copy(array_of(x, True), spec, array_of(out, True), _cast(terms))
        else:
            _write_fresh([array_of(result, True)], [view(array_of(x, True), spec)], terms)

    return _run(write, [x], shape, shape, terms, out, lambda: _spreader([x], [spec], False))


def stack(xs: list[Tensor], specs: list[Spec], out: object, cast: Cast | None) -> Tensor:
    first, plain = xs[0], True
    for item, x in enumerate(xs):
        plain &= check_readable(x, f"item {item}")
        if not (x.is_cpu and first.is_cpu):
            checks.check_same_device(f"item {item}", x.device, first.device)
    terms, dtypes = Terms.read(cast, first), [x.dtype for x in xs]
    if not (plain and _have_kernels(first, terms)):
        parts = each_item(lowered.copy, xs, specs)
        batches.check_alike([part.shape for part in parts], dtypes)
        return _deliver(_finish(torch.stack(parts), terms, 1), out)
    sources: Array
    if memory.on_gpu(first):
        sources = cuda.sliced_each([region_of(x) for x in xs], specs)
    else:
        sources = views_of_each([array_of(x, True) for x in xs], specs)
    batches.check_alike([source.shape for source in sources], dtypes)
    shape = sources[0].shape

    def write(result: Tensor) -> None:
        if memory.on_gpu(first):
            _write_on_gpu(region_of(result), sources, first, terms)
        elif result is out or not shape:
            numpy_adapter.stack(sources, [...] * len(xs), array_of(result, True), _cast(terms))
        else:
            _write_fresh(list(array_of(result, True)), sources, terms)

    return _run(write, xs, (len(xs), *shape), shape, terms, out, lambda: _spreader(xs, specs, True))


def windows(x: Tensor, windows: Windows, out: object, cast: Cast | None) -> Tensor:
    plain, terms = check_readable(x, "the input"), Terms.read(cast, x, windows.fill)
    axes, shape = batches.window_axes(windows, x.shape)
    starts = _read_starts(windows, x)
    seen = isinstance(starts, Tensor) and not (memory.on_gpu(x) and is_plain(starts))
    if seen or not (plain and _have_kernels(x, terms)):
        starts = starts if isinstance(starts, Tensor) else send(starts, x)
        taken, inside = lowered.windows(x, starts, axes, shape)
        return _deliver(_finish(taken, terms, 1, inside), out)

    def write(result: Tensor) -> None:
        if memory.on_gpu(x):
            table = region_of(starts) if isinstance(starts, Tensor) else starts
            _write_on_gpu(region_of(result), [region_of(x)], x, terms, axes, table)
        else:
            wanted = windows._replace(starts=starts, fill=terms.fill)
            source, target = array_of(x, True), array_of(result, True)
            numpy_adapter.windows(source, wanted, target, _cast(terms), result is not out)

    def spreader() -> autograd.PullBack:
        kept, sizes = starts.clone() if isinstance(starts, Tensor) else send(starts, x), x.shape
        return lambda dy: [lowered.spread_windows(dy, kept, axes, sizes)]

    return _run(write, [x], (len(starts), *shape), shape, terms, out, spreader)


def _read_starts(windows: Windows, x: Tensor) -> Tensor | np.ndarray:
    """Return int64 starts, `(N, k)`: checked on the host, or left as a tensor where `fill` lets."""
    starts, sizes = on_host(windows.starts, "starts"), list(x.shape)
    if isinstance(starts, Tensor):
        integral = not (starts.is_floating_point() or starts.is_complex())
        batches.check_starts(
            windows, starts.shape, starts.dtype, integral and starts.dtype is not torch.bool
        )
        starts = starts.reshape(starts.shape[0], len(windows.size))
        if starts.dtype is torch.uint64:  # or a vast start would wrap to a small negative one
            starts = starts.long().masked_fill(starts.long() < 0, 2**62)
        starts = starts.long()
        if windows.fill is not None:
            return starts.to(x.device).contiguous()
        if (starts := values_of(starts)) is None:
            raise SliceError(
                "under torch.compile, a trace or vmap, starts are data, so a window outside the "
                "array cannot be refused; give fill"
            )
    elif is_traced():  # checking them fixes only the sizes that they are checked against
        axes, _ = batches.window_axes(windows, x.shape)
        sizes = [int(size) if axis in axes else 0 for axis, size in enumerate(x.shape)]
        windows = windows._replace(size=tuple(map(int, windows.size)))
    return batches.read_starts(windows._replace(starts=starts), sizes)[0]


def _have_kernels(x: Tensor, terms: Terms) -> bool:
    """Whether the kernels can do these terms, for a plain tensor."""
    for term in terms.tensors:
        if not (memory.on_gpu(x) and is_plain(term)) or is_recording(term):
            return False
    if terms.dtype is x.dtype and not terms.scaled:
        return terms.fill is None or x.dtype in NUMPY_DTYPES
    return all([dtype in NUMPY_DTYPES and not dtype.is_complex for dtype in (x.dtype, terms.dtype)])


def _cast(terms: Terms) -> Cast:
    return Cast(NUMPY_DTYPES.get(terms.dtype), terms.scale, terms.shift)


def _write_fresh(targets: list[np.ndarray], sources: list[np.ndarray], terms: Terms) -> None:
    """Write to a new tensor, which can overlap nothing."""
    conversion = read_cast(_cast(terms), sources[0].dtype, sources[0].shape)
    write_all(targets, sources, conversion, True)


def _write_on_gpu(
    out: Region,
    sources: Sequence[Region],
    x: Tensor,
    terms: Terms,
    axes: Sequence[int] = (),
    starts: cuda.Operand = None,
) -> None:
    held = list(terms.checked(x, out.shape[1:]))
    operands = [region_of(term) if isinstance(term, Tensor) else term for term in held]
    source, working, result = (str(d)[len("torch.") :] for d in (x.dtype, terms.working, terms[0]))
    cuda.batch(out, sources, (source, working, result), operands, x.device, axes, starts)


def _run(
    write: Callable[[Tensor], None],
    xs: list[Tensor],
    shape: tuple[int, ...],
    item: tuple[int, ...],
    terms: Terms,
    out: Array,
    spreader: Callable[[], autograd.PullBack],
) -> Tensor:
    """Have the kernels `write` a result of `shape`, and record that for autograd if it is on."""
    x, dtype = xs[0], terms.dtype
    recording = any(map(is_recording, xs)) and (dtype.is_floating_point or dtype.is_complex)
    if out is not None and check_out(out, shape, dtype, x) and not recording:
        write(out)
        increment_version(out)
        return out  # type: ignore[no-any-return]
    result = memory.allocate(x, shape, dtype)
    write(result)
    if recording:
        scale, spread, source = terms.as_tensors(x, item).scale, spreader(), x.dtype
        scale = None if scale is None else scale.clone()

        def pull_back(dy: Tensor) -> Sequence[Tensor | None]:
            return spread((dy if scale is None else dy.to(scale.dtype) * scale).to(source))

        result = autograd.record(result, xs, pull_back)
    return _deliver(result, out)


def _spreader(xs: list[Tensor], specs: list[Spec], stacked: bool) -> autograd.PullBack:
    places = [
        ([box_of(spec, x.shape)], x.shape) if x.requires_grad else None
        for x, spec in zip(xs, specs, strict=True)
    ]
    return lambda dy: [
        place and autograd.spread([part], *place)
        for part, place in zip(dy.unbind() if stacked else [dy], places, strict=True)
    ]


def _finish(taken: Tensor, terms: Terms, lead: int, inside: Tensor | None = None) -> Tensor:
    """Apply the terms in PyTorch's own ops, to items that follow `lead` axes."""
    dtype, scale, shift, fill = terms.as_tensors(taken, taken.shape[lead:])
    for term, operation in ((scale, torch.mul), (shift, torch.add)):
        if term is not None:
            if dtype.itemsize == 1:  # PyTorch has no float8 arithmetic, which rounds at each step
                taken, term = taken.to(dtype), term.to(dtype)
            taken = operation(taken.to(terms.working), term.to(terms.working))
    taken = taken.to(dtype)
    if fill is not None and inside is not None:
        taken = lowered.on_any_dtype(lambda x, fill: x.where(inside, fill), taken, fill)
    return taken.contiguous()


def _deliver(result: Tensor, out: Array) -> Tensor:
    if out is None:
        return result
    check_out(out, result.shape, result.dtype, result)
    return out.copy_(result)  # type: ignore[no-any-return]
