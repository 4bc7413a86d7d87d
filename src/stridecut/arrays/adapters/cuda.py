"""Running the GPU kernels on regions of device memory, whichever library owns them.

Everything is queued on PyTorch's current stream, through which Triton launches, and nothing
waits for the device. A temporary buffer may be dropped once its kernels are queued.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched, takewhile

import numpy as np
from numpy import ndarray

from stridecut.arrays import checks
from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.numpy.views import view, views_of_each
from stridecut.errors import SliceError
from stridecut.extras import require
from stridecut.kernels.gpu import launches
from stridecut.kernels.gpu.batches import Finish, plan_batch
from stridecut.kernels.gpu.launches import TAG, Launch, Numbers
from stridecut.kernels.gpu.plan import MAX_TARGETS, WIDEST_WORD, plan_copy, plan_spread
from stridecut.kernels.gpu.region import Region
from stridecut.raw_memory import array_at

type Device = Array
"""A `torch.device`. PyTorch is loaded only when a kernel runs."""
type Operand = Region | ndarray | None
"""Values that are on the device, or are still to be sent there."""


def sliced(whole: Region, spec: Spec) -> Region:
    return Region.of(view(whole.outline(), spec), whole.itemsize)


def sliced_each(wholes: Sequence[Region], specs: list[Spec]) -> list[Region]:
    taken = views_of_each([whole.outline() for whole in wholes], specs)
    return [Region.of(part, whole.itemsize) for part, whole in zip(taken, wholes, strict=True)]


def check_apart(outs: Sequence[Region]) -> None:
    """Refuse outputs that share memory. Only those whose extents meet are compared."""
    ordered = sorted([out for out in outs if out.nbytes], key=lambda out: out.extent.start)
    for position, out in enumerate(ordered):
        for other in takewhile(out.may_overlap, ordered[position + 1 :]):
            if checks.overlap(_unread(out), _unread(other)):
                raise SliceError(
                    "two arrays in out share memory, so one slice would overwrite another"
                )


def _unread(region: Region) -> ndarray:
    return array_at(region.address, region.shape, np.dtype((np.void, region.itemsize)), region[2])


def copy(pairs: Sequence[tuple[Region, Region]], device: Device, fresh: bool = False) -> None:
    """Copy each `(destination, source)`, as if every source were read before any write.

    Copies with the same loops share a launch, in which a block takes the same part of each,
    so interleaved slices fetch their source from memory once.
    """
    if not fresh and _may_overlap([dst for dst, _ in pairs], [src for _, src in pairs]):
        _buffers, staged = zip(*[_scratch(src, device) for _, src in pairs], strict=True)
        copy([(to, src) for to, (_, src) in zip(staged, pairs, strict=True)], device, True)
        pairs = [(dst, src) for src, (dst, _) in zip(staged, pairs, strict=True)]
    groups: dict[Launch, list[Numbers]] = {}
    for (dst, shape, dst_strides, itemsize), (src, _, src_strides, _) in pairs:
        if 0 not in shape:
            launch, offsets = plan_copy(
                shape, dst_strides, src_strides, itemsize, dst % WIDEST_WORD, src % WIDEST_WORD
            )
            targets = [(2 * (dst + to) + TAG, 2 * (src + at) + TAG) for to, at in offsets]
            groups.setdefault(launch, []).extend(targets)
    calls = [
        (launch, some)
        for launch, shared in groups.items()
        for some in batched(shared, MAX_TARGETS, strict=False)
    ]
    _run(calls, device)


def spread(whole: Region, spec: Spec, src: Region, device: Device) -> None:
    """Fill `whole` with zeros, and `src` in the slice."""
    part, size = sliced(whole, spec), whole.nbytes
    if src.nbytes == size:
        copy([(part, src)], device)
    elif whole != Region.dense(whole.address, whole.shape, whole[3]) or whole.may_overlap(src):
        _buffer, staged = _scratch(whole, device)
        spread(staged, spec, src, device)
        copy([(whole, staged)], device)
    else:
        start, source = whole.address, src.address
        launch, ((_, at),) = plan_spread(
            part.shape, part.strides, src.strides, src.itemsize,
            start % WIDEST_WORD, source % WIDEST_WORD, part.address - start, size,
        )  # fmt: skip
        _run([(launch, (launches.tagged(start, source + at),))], device)


def batch(
    out: Region,
    sources: Sequence[Region],
    dtypes: tuple[str, str, str],
    terms: Sequence[Operand],
    device: Device,
    axes: Sequence[int] = (),
    starts: Operand = None,
) -> None:
    """Fill `out` with a stack of sources, or with the windows of one at row-major int64 `starts`.

    `dtypes` names the source's, the working and the result's. `terms` are scale, shift and fill.
    """
    if not out.nbytes:
        return
    if _may_overlap([out], [each for each in (*sources, *terms, starts) if type(each) is Region]):
        _buffer, staged = _scratch(out, device)
        batch(staged, sources, dtypes, terms, device, axes, starts)
        copy([(out, staged)], device)
    elif starts is None and dtypes[0] == dtypes[2] and all([term is None for term in terms]):
        address, shape, strides, itemsize = out  # nothing to cast, so whole words can be moved
        addresses = [address + item * strides[0] for item in range(len(sources))]
        items = [Region(first, shape[1:], strides[1:], itemsize) for first in addresses]
        copy(list(zip(items, sources, strict=True)), device, True)
    else:
        if len(sources) > 1:
            starts = np.array([(each.address, *each.strides) for each in sources], np.int64)
        _buffers, (table, *sent) = zip(*[_send(v, device) for v in (starts, *terms)], strict=True)
        finish = Finish(*dtypes, *sent)
        _run([plan_batch(out, sources, axes, table.address if table else 0, finish)], device)


def as_int64(source: Region, dtype: str, device: Device) -> tuple[Array, Region]:
    """Return integers as a row-major tensor of int64, with its region."""
    buffer = _torch().empty(source.shape, dtype=_torch().int64, device=device)
    out = Region.dense(buffer.data_ptr(), (1, *source.shape), 8)
    batch(out, [source], (dtype, "int64", "int64"), [None] * 3, device)
    return buffer, out


def _may_overlap(written: Iterable[Region], read: Iterable[Region]) -> bool:
    targets = [extent for region in written if (extent := region.extent)]
    if not targets:
        return False
    low, high = min([each.start for each in targets]), max([each.stop for each in targets])
    return any([(extent := each.extent).start < high and low < extent.stop for each in read])


def _scratch(like: Region, device: Device) -> tuple[object, Region]:
    """Return a buffer to hold on to until its kernels are queued, and its row-major region."""
    buffer = _torch().empty(like.nbytes, dtype=_torch().uint8, device=device)
    return buffer, Region.dense(buffer.data_ptr(), like.shape, like.itemsize)


def _send(values: Operand, device: Device) -> tuple[object, Region | None]:
    if not isinstance(values, ndarray):
        return None, values
    torch, raw = _torch(), values.tobytes()
    words = np.frombuffer(bytearray(raw + bytes(-len(raw) % 8)), np.int64)
    buffer = torch.empty(len(words), dtype=torch.int64, device=device)
    if len(words) == 1:  # as a kernel's argument, which a CUDA graph can hold
        buffer.fill_(int(words[0]))
    else:
        buffer.copy_(torch.from_numpy(words), non_blocking=True)
    return buffer, Region.dense(buffer.data_ptr(), values.shape, values.itemsize)


def _run(calls: Iterable[tuple[Launch, tuple[object, ...]]], device: Device) -> None:
    index = device.index
    with _torch().cuda.device(-1 if index is None else index):
        for launch, addresses in calls:
            launches.queue(launch, addresses, index)


@cache
def _torch() -> Array:
    return require("torch", "gpu")
