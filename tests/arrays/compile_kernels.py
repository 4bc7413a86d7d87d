"""Compile each kind of launch for an H100, with no GPU, and check the instructions in it."""

import re
from types import SimpleNamespace

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from stridecut.api.reading import select_known
from stridecut.kernels.gpu import programs
from stridecut.kernels.gpu.plan import plan_copies, plan_spread
from stridecut.kernels.gpu.region import Region


def instructions(launch):
    kernel = getattr(programs, launch.program)
    compiled = kernel.warmup(*launch.arguments, grid=(launch.blocks,), **launch.constants)
    assert compiled.asm["cubin"]
    return set(
        re.findall(r"\b(?:(?:ld|st)\.(?:global|shared)|div|rem)\.[\w.]+", compiled.asm["ptx"])
    )


def copy_and_spread(whole, spec):
    part = whole.select(select_known(spec, whole.shape))
    result = Region.dense(2 << 40, part.shape, part.itemsize)
    return plan_copies([(result, part)])[0], plan_spread(whole, part, result)


def main():
    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )
    for launch in copy_and_spread(Region.dense(1 << 40, (8, 512, 2304), 4), "[..., 768:1536]"):
        assert instructions(launch) == {"ld.global.v2.b64", "st.global.v2.b64"}
    for launch in copy_and_spread(Region.dense(1 << 40, (50_000, 50_000, 3), 1), "[1:, ::2, ::-1]"):
        assert launch.constants["LONG"]
        assert instructions(launch) == {"ld.global.b8", "st.global.b8", "st.global.b32"}
    launch, _ = copy_and_spread(Region(1 << 40, (2000, 2000), (8, 16000), 8), "[100:, 100:]")
    assert {"st.shared.b64", "ld.shared.b64"} <= instructions(launch)


if __name__ == "__main__":
    main()
