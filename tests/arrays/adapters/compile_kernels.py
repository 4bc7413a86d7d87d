"""Compile each kind of launch for an H100, with no GPU, and check the instructions in it."""

import re
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime import driver

from stridecut.arrays.adapters import cuda
from stridecut.kernels.gpu.region import Region

DEVICE = torch.device("cpu")
H100 = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)
launched = []


def stand_in_for_the_device():
    """Compile for real, but note each launch in place of making it."""
    driver.set_active(H100)
    CompiledKernel._init_handles = lambda self: None
    CompiledKernel.run = lambda self, *arguments: launched.append((self, arguments))


def instructions():
    kernel, _ = launched[-1]
    assert kernel.asm["cubin"]
    wanted = r"\b(?:(?:ld|st)\.(?:global|shared)|div|rem|fma)\.[\w.]+"
    return set(re.findall(wanted, kernel.asm["ptx"]))


def copy_and_spread(whole, spec):
    part = cuda.sliced(whole, spec)
    result = Region.dense(2 << 40, part.shape, part.itemsize)
    cuda.copy([(result, part)], DEVICE)
    yield instructions()
    cuda.spread(whole, spec, result, DEVICE)
    yield instructions()


def check_instructions():
    for found in copy_and_spread(Region.dense(1 << 40, (8, 512, 2304), 4), "[..., 768:1536]"):
        assert found == {"ld.global.v2.b64", "st.global.v2.b64"}, found
    for found in copy_and_spread(Region.dense(1 << 40, (50_000, 50_000, 3), 1), "[1:, ::2, ::-1]"):
        assert found == {"ld.global.b8", "st.global.b8", "st.global.b32"}, found
    found = next(copy_and_spread(Region(1 << 40, (2000, 2000), (8, 16000), 8), "[100:, 100:]"))
    assert {"st.shared.b64", "ld.shared.b64"} <= found, found


def check_batches():
    image = Region.dense(1 << 40, (300, 300, 3), 1)
    terms = [np.ones(3, "float32"), np.ones((), "float32"), np.ones(3, "uint16")]
    out = Region.dense(2 << 40, (2, 24, 24, 3), 2)
    crop = cuda.sliced(image, "[:24, :24]")
    starts = np.zeros((2, 2), "int64")
    cuda.batch(out, [image], ("uint8", "float32", "bfloat16"), terms, DEVICE, (0, 1), starts)
    found = instructions()
    cuda.batch(out, [crop, crop], ("uint8", "float32", "float16"), [*terms[:2], None], DEVICE)
    assert not [name for name in found | instructions() if not name.startswith(("ld.g", "st.g"))]


def check_a_growing_axis():
    """Few kernels serve, and each is the one that Triton itself would pick for the arguments."""
    launched.clear()
    scores = Region.dense(1 << 40, (8, 4, 1024), 2)
    for n in range(1, 1024):
        part = cuda.sliced(scores, np.s_[..., :n])
        cuda.copy([(Region.dense(2 << 40, part.shape, 2), part)], DEVICE)
    assert len({kernel for kernel, _ in launched}) == 4
    triton.knobs.runtime.jit_cache_hook = lambda **_: True  # compiles nothing more
    for kernel, arguments in launched:
        again = kernel.src.fn.warmup(*arguments[9:], grid=(1,), enable_fp_fusion=False)
        assert again is kernel


if __name__ == "__main__":
    stand_in_for_the_device()
    check_instructions()
    check_batches()
    check_a_growing_axis()
