"""Convolution, pooling and other ops that slide a window."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stridecut.models.onnx.shapes.constants import INT64
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, Call, Unreadable, rule, wrapped
from stridecut.models.onnx.shapes.rules.integers import truncated
from stridecut.symbolic import Int, least, quotient


class _Window(NamedTuple):
    size: Int
    extent: Int  # the kernel, dilated
    stride: int
    before: int
    after: int
    same: bool


def _windows(call: Call, kernel: Sequence[Int]) -> Iterator[_Window]:
    sizes = call.shape()[2:]
    ones, padding = [1] * len(sizes), call.text("auto_pad") or "NOTSET"
    pads = (call.numbers("pads") if padding == "NOTSET" else None) or [0] * 2 * len(sizes)
    strides, dilations = call.numbers("strides") or ones, call.numbers("dilations") or ones
    if min(strides + dilations, default=1) < 1:
        raise Unreadable
    columns = (sizes, kernel, dilations, strides, pads[: len(sizes)], pads[len(sizes) :])
    for size, length, dilation, stride, before, after in zip(*columns, strict=True):
        extent = (length - 1) * dilation + 1
        yield _Window(size, extent, stride, before, after, padding.startswith("SAME"))


def _convolved(call: Call, window: _Window) -> Int:
    size, extent, stride, before, after, same = window
    if same:
        return quotient(call.facts, size + stride - 1, stride)
    padded = size + before + after
    call.require(padded >= extent, "a kernel of {} must fit the padded size {}", extent, padded)
    return quotient(call.facts, padded - extent + stride, stride)


@rule("Conv")
def _convolution(call: Call) -> Tensor:
    shape = call.shape()
    filters, depth, *kernel = call.shape(1)
    call.agree((shape[1], depth * call.number("group", 1)), "the channels of input and weights")
    sizes = [_convolved(call, window) for window in _windows(call, kernel)]
    return call.like((shape[0], filters, *sizes))


@rule("ConvTranspose")
def _transposed_convolution(call: Call) -> Tensor:
    _, filters, *kernel = call.shape(1)
    extras = call.numbers("output_padding") or [0] * len(kernel)
    sizes: list[Int] = list(call.numbers("output_shape")[-len(kernel) :])
    if not sizes:
        for window, extra in zip(_windows(call, kernel), extras, strict=True):
            size, extent, stride, before, after, same = window
            full = (size - 1) * stride + extent + extra - before - after
            sizes.append(least(call.facts, full, size * stride) if same else full)
    sizes = [call.sized(size, "the output size") for size in sizes]
    return call.like((call.shape()[0], filters * call.number("group", 1), *sizes))


def _pooled(call: Call, window: _Window, dilated: bool) -> Int:
    size, extent, stride, before, after, same = window
    facts = call.facts
    if call.number("ceil_mode"):
        call.dispute(size)
    if same:
        # onnxruntime's versions differ on whether the padding allows for dilation.
        return call.fresh() if dilated else quotient(facts, size + stride - 1, stride)
    slack = size + before + after - extent
    if call.number("ceil_mode"):
        # A last window that would start in the padding is dropped.
        count = quotient(facts, slack + 2 * stride - 1, stride)
        inside = quotient(facts, size + before + stride - 1, stride)
        return call.sized(least(facts, count, inside), "the output size")
    # The division truncates, so a kernel that overhangs by less than a stride still fits once.
    return call.sized(truncated(facts, slack, stride) + 1, "the output size")


@rule("MaxPool AveragePool LpPool")
def _pool(call: Call) -> list[Tensor]:
    for size in call.shape()[2:]:
        call.sized(size, "the size of a pooled axis", least=1)
    kernel = call.numbers("kernel_shape")
    windows = zip(_windows(call, kernel), kernel, strict=True)
    shape = (*call.shape()[:2], *[_pooled(call, w, w.extent != length) for w, length in windows])
    return [Tensor(call[0].dtype, shape), Tensor(INT64, shape)]


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(call: Call) -> Tensor:
    shape = call.shape()
    return call.like(shape[:2] + (1,) * (len(shape) - 2))


@rule("MaxUnpool")
def _unpool(call: Call) -> Tensor:
    if call.has(2):
        stated = call.integers(2) if call[2].values else [None] * len(call.shape())
        return call.like([call.sized(size, "a size") for size in stated])
    windows = _windows(call, call.numbers("kernel_shape"))
    sizes = [(w.size - 1) * w.stride + w.extent - w.before - w.after for w in windows]
    return call.like((*call.shape()[:2], *[call.sized(size, "the output size") for size in sizes]))


@rule("UnfoldTensor", MICROSOFT)
def _unfold(call: Call) -> Tensor:
    shape, length = list(call.shape()), call.number("size")
    axis = wrapped(call.number("dim", -1), len(shape))
    shape[axis] = _convolved(
        call, _Window(shape[axis], length, call.number("step", 1), 0, 0, False)
    )
    return call.like((*shape, length))


@rule("Col2Im")
def _columns_to_image(call: Call) -> Tensor:
    batch, rows, _ = call.shape()
    image, block = ([call.sized(n, "a size") for n in call.integers(i)] for i in (1, 2))
    return call.like((batch, quotient(call.facts, rows, call.size_facts.product(block)), *image))


@rule("RoiAlign")
def _regions(call: Call) -> Tensor:
    sizes = call.number("output_height", 1), call.number("output_width", 1)
    return call.like((call.shape(1)[0], call.shape()[1], *sizes))


@rule("GridSample")
def _sample(call: Call) -> Tensor:
    return call.like((*call.shape()[:2], *call.shape(1)[1:-1]))


@rule("DFT")
def _fourier_transform(call: Call) -> Tensor:
    shape = list(call.shape())
    written = call.number("axis", 1 if call.body.opset < 20 else -2)
    axis = wrapped(call.integers(2)[0] if call.has(2) else written, len(shape))
    real = call.number("onesided") and call.number("inverse")
    length = 2 * (shape[axis] - 1) if real else shape[axis]
    length = call.sized(call.integers(1)[0] if call.has(1) else length, "the length")
    shape[axis] = length // 2 + 1 if call.number("onesided") and not real else length
    return call.like((*shape[:-1], 1 if real else 2))


@rule("STFT")
def _short_time_transform(call: Call) -> Tensor:
    batch, length, *_ = call.shape()
    (step,) = call.integers(1)
    frame = call.integers(3)[0] if call.has(3) else call.shape(2)[0]
    if frame is None or not isinstance(step, int) or step < 1:
        raise Unreadable
    call.require(length >= frame, "a frame of {} must fit the signal of {}", frame, length)
    frames = quotient(call.facts, length - frame, step) + 1
    bins = frame // 2 + 1 if call.number("onesided", 1) else frame
    return call.like((batch, frames, bins, 2))
