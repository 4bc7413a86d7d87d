"""Tensors with new bounds on every call, and compiled steps: `python -m benchmarks.torch_calls`.

Name `bounds`, `compiled` or `host` to run one table. Above 1, stridecut is the faster.
"""

import statistics
import sys
import time
from itertools import cycle
from unittest.mock import patch

import numpy as np
import torch

import stridecut as sc
from benchmarks.timing import print_table, race
from stridecut.arrays.adapters.torch import memory
from stridecut.kernels.gpu import launches

ROW_MAJOR = {"memory_format": torch.contiguous_format}
rng = np.random.default_rng(0)


def cache_jobs():
    cache = torch.zeros(1, 8, 4096, 64, dtype=torch.float16)
    step = torch.ones(1, 8, 1, 64, dtype=torch.float16)

    def write_ours(n):
        sc.assign(cache, np.s_[:, :, n : n + 1], step)

    def write_theirs(n):
        cache[:, :, n : n + 1] = step

    def draw():
        return (int(rng.integers(1, 1024)),)

    yield "write one step of a KV cache", 2000, draw, write_ours, write_theirs
    yield (
        "view the cache so far", 2000, draw,
        lambda n: sc.view(cache, np.s_[:, :, :n]),
        lambda n: cache[:, :, :n],
    )  # fmt: skip
    yield (
        "copy one step", 2000, draw,
        lambda n: sc.copy(cache, np.s_[:, :, n : n + 1]),
        lambda n: cache[:, :, n : n + 1].clone(**ROW_MAJOR),
    )  # fmt: skip
    yield (
        "copy the cache so far", 200, draw,
        lambda n: sc.copy(cache, np.s_[:, :, :n]),
        lambda n: cache[:, :, :n].clone(**ROW_MAJOR),
    )  # fmt: skip


def image_jobs():
    image = torch.randint(0, 256, (1200, 1600, 3), dtype=torch.uint8)
    planar = image.permute(2, 0, 1)

    def draw():
        (top, left), (height, width) = rng.integers(1, 900, 2), rng.integers(50, 300, 2)
        return slice(int(top), int(top + height)), slice(int(left), int(left + width))

    jobs = {
        "crop": (
            lambda y, x: sc.copy(image, (y, x)),
            lambda y, x: image[y, x].clone(**ROW_MAJOR),
        ),
        "crop and mirror": (
            lambda y, x: sc.copy(image, np.s_[y, x.stop - 1 : x.start - 1 : -1]),
            lambda y, x: image[y, x].flip(1),
        ),
        "crop, BGR to RGB": (
            lambda y, x: sc.copy(image, np.s_[y, x, ::-1]),
            lambda y, x: image[y, x].flip(2),
        ),
        "crop to planes": (
            lambda y, x: sc.copy(planar, np.s_[:, y, x]),
            lambda y, x: planar[:, y, x].contiguous(),
        ),
        "crop to scaled float planes": (
            lambda y, x: sc.copy(planar, np.s_[:, y, x], dtype=torch.float32, scale=1 / 256),
            lambda y, x: planar[:, y, x].to(torch.float32, **ROW_MAJOR).mul_(1 / 256),
        ),
    }
    for name, calls in jobs.items():
        yield name, 300, draw, *calls
    yield (
        "24 crops", 15, lambda: ([draw() for _ in range(24)],),
        lambda boxes: sc.copy_many(image, boxes),
        lambda boxes: [image[box].clone(**ROW_MAJOR) for box in boxes],
    )  # fmt: skip


def seconds_per_call(call, draws):
    time.sleep(0.02)  # lets the other contender's threads stop spinning
    start = time.perf_counter()
    for arguments in draws:
        call(*arguments)
    return (time.perf_counter() - start) / len(draws)


def bounds():
    rows = []
    for name, count, draw, ours, theirs in (*cache_jobs(), *image_jobs()):
        arguments = draw()
        torch.testing.assert_close(ours(*arguments), theirs(*arguments), rtol=0, atol=0)
        turns = []
        for _ in range(11):
            draws = [draw() for _ in range(count)]
            turns.append([seconds_per_call(call, draws) for call in (ours, theirs)])
        mine, other = map(statistics.median, zip(*turns, strict=True))
        rows.append([name, mine * 1e6, other / mine])
    print_table(["new bounds on each call", "µs", "x PyTorch"], rows)


def compiled():
    def stencil(take):
        return lambda x: (take(x, np.s_[:, 1:, ::2]) * take(x, np.s_[:, :-1, 1::2])).relu().sum(-1)

    def mirror(take):
        return lambda x: take(x, np.s_[:, ::-1, 1:]) * 2 + x[..., :-1]

    def attention(take):
        def attend(x):
            keys = take(x[None], np.s_[:, :, :-9])
            return torch.nn.functional.scaled_dot_product_attention(x[None, :, -1:], keys, keys)

        return attend

    def native(x, index):
        return x[:, :, 1:].flip(1) if index[1].step else x[index]

    def stepper(function, x):
        if not x.requires_grad:
            return lambda: function(x)
        dy = torch.ones_like(function(x))
        return lambda: torch.autograd.grad(function(x), x, dy)

    rows = []
    for make, training in [(stencil, 0), (stencil, 1), (mirror, 0), (mirror, 1), (attention, 0)]:
        torch.compiler.reset()
        x = torch.randn(32, 256, 128, requires_grad=bool(training))
        ours, theirs = (
            stepper(torch.compile(make(take), fullgraph=True), x) for take in (sc.copy, native)
        )
        torch.testing.assert_close(ours(), theirs())
        times = race({"ours": ours, "theirs": theirs}, rounds=9)
        name = make.__name__ + ", with its gradient" * training
        rows.append([name, times["ours"] * 1e6, times["theirs"] / times["ours"]])
    print_table(["compiled by inductor", "µs", "x native slicing"], rows)


def host():
    """Time what a GPU copy costs in Python, up to handing it to Triton. Needs no GPU."""
    x, lengths = torch.zeros(8, 4096, dtype=torch.float16), cycle(range(2, 4096))
    calls = {
        "the same shape": lambda: sc.copy(x, np.s_[:, 64:0:-1]),
        "a new shape": lambda: sc.copy(x, np.s_[:, next(lengths) : 0 : -1]),
    }
    with (
        patch.object(memory, "on_gpu", lambda x: True),
        patch.object(launches, "queue", lambda *_: None),
    ):
        rows = [[name, seconds * 1e6] for name, seconds in race(calls).items()]
    print_table(["planning a GPU copy", "µs"], rows)


if __name__ == "__main__":
    for table in (bounds, compiled, host):
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
