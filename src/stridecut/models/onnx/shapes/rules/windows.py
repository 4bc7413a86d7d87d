"""Convolution, pooling and other ops that slide a window."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stridecut.models.onnx.shapes.constants import INT32, INT64
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import Call, Unreadable, rule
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
    for size, length, dilation, *rest in zip(*columns, strict=True):
        stride, before, after = rest
        extent = (length - 1) * dilation + 1
        yield _Window(size, extent, stride, before, after, padding.startswith("SAME"))


def _convolved(call: Call, window: _Window) -> Int:
    size, extent, stride, before, after, same = window
    if same:
        return quotient(call.facts, size + stride - 1, stride)
    padded = size + before + after
    call.require(padded >= extent, "a kernel of {} must fit the padded size {}", extent, padded)
    return quotient(call.facts, padded - extent + stride, stride)


@rule("Conv ConvInteger QLinearConv")
@rule("FusedConv", "com.microsoft")
def _convolution(call: Call) -> Tensor:
    op, shape = call.node.op_type, call.shape()
    filters, depth, *kernel = call.shape(3 if op == "QLinearConv" else 1)
    call.agree((shape[1], depth * call.number("group", 1)), "the channels of input and weights")
    sizes = [_convolved(call, window) for window in _windows(call, kernel)]
    dtype = {"ConvInteger": INT32, "QLinearConv": call[7].dtype}.get(op, call[0].dtype)
    return Tensor(dtype, (shape[0], filters, *sizes))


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
    return Tensor(call[0].dtype, (call.shape()[0], filters * call.number("group", 1), *sizes))


def _pooled(call: Call, window: _Window, dilated: bool) -> Int:
    size, extent, stride, before, after, same = window
    facts = call.facts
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
    return Tensor(call[0].dtype, shape[:2] + (1,) * (len(shape) - 2))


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
    return Tensor(call[0].dtype, (batch, frames, bins, 2))
