"""The GPU tests, then the GPU benchmark: `python -m benchmarks.gpu [NAME...]`.

Each workload is repeated along its longest-strided axis to 256 MB or more, well past the GPU's
cache. Bandwidth counts the 32-byte sectors that a slice reads and the bytes that it writes, as
a share of what a plain device-to-device copy reaches. CuPy and JAX join if they have CUDA.
"""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import cycle
from math import ceil, prod

import numpy as np
import torch

import stridecut as sc
from benchmarks.timing import geomean, print_table, race
from benchmarks.torch_cpu import as_tensor, our_copies, their_copies, their_gradient
from benchmarks.workloads import load

INPUT_BYTES = 256_000_000
SECTOR_BYTES = 32
BATCH = 20
PEERS = ("PyTorch", "CuPy", "torch.compile", "XLA")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def enlarged(workload, size):
    times = ceil(size / (prod(workload.shape) * np.dtype(workload.dtype).itemsize))
    return replace(workload, shape=(workload.shape[0] * times, *workload.shape[1:]))


def bytes_touched(array, indices):
    marks = np.zeros_like(array, bool)
    for index in indices:
        marks[index] = True
    in_memory, per_sector = marks.ravel("K"), SECTOR_BYTES // array.itemsize
    sectors = np.logical_or.reduceat(in_memory, np.arange(0, marks.size, per_sector)).sum()
    return int(sectors) * SECTOR_BYTES + sum(array[index].nbytes for index in indices)


def optional_peers(x, array, indices):
    peers = {}
    if find_spec("cupy"):
        import cupy

        shared = cupy.from_dlpack(x)
        peers["CuPy"] = lambda: [shared[index].copy("C") for index in indices]
    if find_spec("jax"):
        import jax

        if jax.default_backend() == "gpu":
            jax.config.update("jax_enable_x64", True)
            placed, jitted = jax.device_put(array), jax.jit(lambda a: [a[i] for i in indices])
            peers["XLA"] = lambda: jitted(placed)
    return peers


def seconds(contenders, wait):
    """Time batches, so that launches overlap the device's work as they do in a program."""

    def batched(call):
        def run():
            for _ in range(BATCH):
                results = call()
            getattr(results[0], "block_until_ready", wait)()

        return run

    times = race({name: batched(call) for name, call in contenders.items()})
    return {name: time / BATCH for name, time in times.items()}


def measure(workload, device, wait):
    array, indices = workload.make(), workload.indices
    x = as_tensor(array).to(device)
    expected = their_copies(x, indices)
    torch.compiler.reset()
    compiled = torch.compile(their_copies, dynamic=False)
    copies = {
        "ours": lambda: our_copies(x, indices),
        "PyTorch": lambda: their_copies(x, indices),
        "torch.compile": lambda: compiled(x, indices),
        **optional_peers(x, array, indices),
    }
    for name, call in copies.items():
        for found, wanted in zip(call(), expected, strict=True):
            assert torch.equal(torch.from_dlpack(found).view(x.dtype), wanted), name
    dy, index, target = expected[0], indices[0], torch.zeros_like(x)
    others = {
        "plain": lambda: [target.copy_(x)],
        "assign": lambda: [sc.assign(target, index, dy)],
        "grad": lambda: [sc.grad(dy, index, x.shape)],
        "their grad": lambda: [their_gradient([dy], [index], x.shape)],
    }
    gradient = others["their grad"]()[0]
    assert torch.equal(others["assign"]()[0], gradient)
    assert torch.equal(others["grad"]()[0], gradient)
    time = seconds(copies | others, wait)
    bandwidth = 2 * x.nbytes / time["plain"]
    touched = {
        "ours": bytes_touched(array, indices),
        "assign": bytes_touched(array, [index]),
        "grad": x.nbytes + dy.nbytes,
    }
    return (
        workload.name,
        *[size / time[name] / bandwidth for name, size in touched.items()],
        *[time[name] / time["ours"] if name in time else None for name in PEERS],
        time["their grad"] / time["grad"],
    )


def small_calls(device, wait):
    """Time calls whose cost is the host's, each with a new bound."""
    x = torch.zeros(8, 1024, 16, dtype=torch.float16, device=device)
    starts = torch.arange(64, device=device)
    jobs = {
        "copy": (lambda n: sc.copy(x, np.s_[:, :n]), lambda n: x[:, :n].contiguous()),
        "copy, backward": (
            lambda n: sc.copy(x, np.s_[:, n:0:-1]),
            lambda n: x[:, 1 : n + 1].flip(1),
        ),
        "assign a number": (lambda n: sc.assign(x, np.s_[:, n], 0), lambda n: x[:, n].fill_(0)),
        "windows, cast": (
            lambda n: sc.windows(x[0], starts, n, fill=0, dtype="float32", scale=2),
            lambda n: x[0].unfold(0, n, 1).mT[starts].float().mul_(2),
        ),
    }

    def growing(call):
        lengths = cycle(range(2, 900))
        return lambda: [call(next(lengths))]

    rows = []
    for name, (ours, theirs) in jobs.items():
        time = seconds({"ours": growing(ours), "theirs": growing(theirs)}, wait)
        rows.append([name, time["ours"] * 1e6, time["theirs"] / time["ours"]])
    return rows


def main(names):
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device, and a CUDA build of PyTorch")
    tests = [f"tests/arrays/adapters/test_{name}.py" for name in ("gpu", "torch_batches")]
    subprocess.run([sys.executable, "-m", "pytest", *tests], check=True)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    chosen = [enlarged(w, INPUT_BYTES) for w in load() if not names or w.name in names]
    rows = [measure(workload, "cuda", torch.cuda.synchronize) for workload in chosen]
    columns = list(zip(*rows, strict=True))[1:]
    means = [None if None in column else geomean(column) for column in columns]
    shares = [f"{name}: share of bandwidth" for name in ("copy", "assign", "grad")]
    header = ["workload", *shares, *[f"x {name}" for name in PEERS], "grad x PyTorch"]
    print_table(header, [*rows, ("geometric mean", *means)])
    print_table(
        ["launch-bound call", "µs", "x PyTorch"], small_calls("cuda", torch.cuda.synchronize)
    )


if __name__ == "__main__":
    main(sys.argv[1:])
