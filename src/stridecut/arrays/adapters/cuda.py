"""Running the GPU kernels on regions of device memory, whichever library owns them.

Everything is queued on PyTorch's current stream, through which Triton launches, and nothing
waits for the device.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from stridecut.core.selection import Selection
from stridecut.errors import SliceError
from stridecut.extras import require
from stridecut.kernels.gpu.plan import Launch, plan_copies, plan_spread
from stridecut.kernels.gpu.region import Region


def copy(pairs: Sequence[tuple[Region, Region]], device: Any) -> None:
    """Copy each `(destination, source)`, as if every source were read before any write."""
    pairs = tuple(pairs)
    launches = _plan_direct(pairs)
    if launches is not None:
        _run(launches, device)
        return
    _buffers, staged = zip(*[_scratch(src, device) for _, src in pairs], strict=True)
    destinations, sources = zip(*pairs, strict=True)
    _run(plan_copies(zip(staged, sources, strict=True)), device)
    _run(plan_copies(zip(destinations, staged, strict=True)), device)


def spread(whole: Region, selection: Selection, src: Region, device: Any) -> None:
    """Fill `whole` with zeros, and `src` in the selection."""
    if not whole.nbytes:
        return
    if whole != Region.dense(whole.address, whole.shape, whole.itemsize) or whole.may_overlap(src):
        _buffer, staged = _scratch(whole, device)
        spread(staged, selection, src, device)
        copy([(whole, staged)], device)
    elif src.nbytes == whole.nbytes:
        copy([(whole.select(selection), src)], device)
    else:
        _run([plan_spread(whole, whole.select(selection), src)], device)


def check_apart(outs: Sequence[Region]) -> None:
    """Refuse outputs that share memory. Only those whose extents meet are compared."""
    ordered = sorted([out for out in outs if out.nbytes], key=lambda out: out.extent.start)
    for position, out in enumerate(ordered):
        if any(map(out.overlaps, takewhile(out.may_overlap, ordered[position + 1 :]))):
            raise SliceError("two arrays in out share memory, so one slice would overwrite another")


@lru_cache(maxsize=256)  # allocators hand out the same addresses again and again
def _plan_direct(pairs: tuple[tuple[Region, Region], ...]) -> list[Launch] | None:
    """Return the launches, or `None` if a destination may overlap a source."""
    written = [dst.extent for dst, _ in pairs if dst.nbytes]
    if not written:
        return []
    read = [src.extent for _, src in pairs if src.nbytes]  # all are parts of one array
    low, high = min(extent.start for extent in read), max(extent.stop for extent in read)
    if any(extent.start < high and low < extent.stop for extent in written):
        return None
    return plan_copies(pairs)


def _scratch(like: Region, device: Any) -> tuple[Any, Region]:
    """Return a buffer to hold on to until its kernels are queued, and its row-major region."""
    torch = require("torch", "gpu")
    buffer = torch.empty(like.nbytes, dtype=torch.uint8, device=device)
    return buffer, Region.dense(buffer.data_ptr(), like.shape, like.itemsize)


def _run(launches: Iterable[Launch], device: Any) -> None:
    require("triton", "gpu")
    from stridecut.kernels.gpu import programs

    with require("torch", "gpu").cuda.device(-1 if device.index is None else device.index):
        for program, blocks, arguments, constants in launches:
            getattr(programs, program)[(blocks,)](*arguments, **constants)
