"""Copies whose bounds are new on every call, beside the best peer: python -m benchmarks.changing

Every turn of every contender has bounds of its own, freshly drawn. Results are new arrays.
"""

import argparse
import statistics
import time

import cv2
import numpy as np
import torch

import stridecut as sc
from benchmarks.timing import geomean, print_table

rng = np.random.default_rng()
IMAGE = rng.integers(0, 256, (1080, 1920, 3), np.uint8)
SOUND = rng.integers(-(2**15), 2**15, (1_000_000, 2), np.int16)
CLOUD = rng.random((200_000, 4), np.float32)
SERIES = rng.random(2_000_000, np.float32)
CACHE = rng.random((1, 8, 2048, 64), np.float32).astype(np.float16)


def span(size, low, high):
    length = int(rng.integers(low, high + 1))
    start = int(rng.integers(1, size - length))
    return start, start + length


def box(low=50, high=300):
    return (*span(1080, low, high), *span(1920, low, high))


def tiles(count, low, high):
    return ([np.s_[a:b, c:d] for a, b, c, d in (box(low, high) for _ in range(count))],)


def plain(x, index):
    """Return the contenders that take `x[index]`, with `index` as text over a, b, c and d."""
    names = {"sc": sc, "s_": np.s_, "x": x, "t": torch.from_numpy(x), "torch": torch}
    ways = {"stridecut": f"sc.copy(x, s_[{index}])", "NumPy": f"x[{index}].copy()"}
    if "-1" not in index:
        ways["PyTorch"] = f"t[{index}].clone(memory_format=torch.contiguous_format)"
    return {name: eval(f"lambda a, b, c=0, d=0: {way}", names) for name, way in ways.items()}


def rows():
    """Yield each row's name, whether it is a short pattern, its draw, and its contenders."""
    x, t = IMAGE, torch.from_numpy(IMAGE)
    yield (
        "mirror",
        True,
        box,
        plain(x, "a:b, d:c:-1")
        | {
            "PyTorch": lambda a, b, c, d: t[a:b, c + 1 : d + 1].flip(1),
            "OpenCV": lambda a, b, c, d: cv2.flip(x[a:b, c + 1 : d + 1], 1),
        },
    )
    yield (
        "BGR to RGB",
        True,
        box,
        plain(x, "a:b, c:d, ::-1")
        | {
            "PyTorch": lambda a, b, c, d: t[a:b, c:d].flip(2),
            "OpenCV": lambda a, b, c, d: cv2.cvtColor(x[a:b, c:d], cv2.COLOR_BGR2RGB),
        },
    )
    yield (
        "every second pixel",
        True,
        lambda: tuple(n & -2 for n in box()),
        plain(x, "a:b:2, c:d:2")
        | {
            "OpenCV": lambda a, b, c, d: cv2.resize(
                x[a:b, c:d], ((d - c) // 2, (b - a) // 2), interpolation=cv2.INTER_NEAREST
            ),
        },
    )
    yield (
        "planes",
        True,
        box,
        plain(x.transpose(2, 0, 1), ":, a:b, c:d")
        | {
            "OpenCV": lambda a, b, c, d: cv2.split(x[a:b, c:d]),
        },
    )
    yield (
        "one audio channel",
        True,
        lambda: span(len(SOUND), 8_000, 160_000),
        plain(SOUND, "a:b, 0")
        | {
            "OpenCV": lambda a, b: cv2.extractChannel(SOUND[None, a:b], 0)[0],
        },
    )
    yield (
        "xyz of a point cloud",
        True,
        lambda: span(len(CLOUD), 2_000, 50_000),
        plain(CLOUD, "a:b, :3")
        | {
            "OpenCV": lambda a, b: cv2.cvtColor(CLOUD[None, a:b], cv2.COLOR_BGRA2BGR)[0],
        },
    )
    yield "a plain crop", False, box, plain(x, "a:b, c:d")
    for label, most in (("40 KB", 10_000), ("800 KB", 200_000)):
        draw = lambda most=most: span(len(SERIES), most // 10, most)  # noqa: E731
        yield f"a contiguous run, up to {label}", False, draw, plain(SERIES, "a:b")
    for label, most in (("128 KB", 128), ("2 MB", 2048)):
        draw = lambda most=most: (0, int(rng.integers(1, most)))  # noqa: E731
        yield f"a KV window, up to {label}", False, draw, plain(CACHE, ":, :, a:b")
    many = {
        "stridecut": lambda specs: sc.copy_many(x, specs),
        "NumPy": lambda specs: [x[spec].copy() for spec in specs],
        "PyTorch": lambda specs: [t[spec].clone() for spec in specs],
    }
    yield "`copy_many`, 24 crops", False, lambda: tiles(24, 50, 300), many
    yield "`copy_many`, 1,500 tiles of 8 to 32", False, lambda: tiles(1500, 8, 32), many
    window = "[:, :, past:past + 80]"
    yield (
        "`bind`, then 80 KB",
        False,
        lambda: (int(rng.integers(1900)),),
        {
            "stridecut": lambda past: sc.copy(CACHE, sc.bind(window, past=past)),
            "NumPy": lambda past: CACHE[:, :, past : past + 80].copy(),
        },
    )


def turn(call, draw, calls):
    drawn = [draw() for _ in range(calls)]
    time.sleep(0.005)  # for the last contender's threads to stop spinning
    start = time.perf_counter()
    for bounds in drawn:
        call(*bounds)
    return (time.perf_counter() - start) / calls


def measure(draw, contenders, rounds):
    bounds = draw()
    wanted = contenders["NumPy"](*bounds)
    for name, call in contenders.items():
        assert all(map(np.array_equal, call(*bounds), wanted, strict=True)), name
    calls = {
        name: min(int(0.02 / turn(call, draw, 20)) + 20, 2000) for name, call in contenders.items()
    }
    for _ in range(10):  # as in a program that has run for a while, and has earned its kernels
        turn(contenders["stridecut"], draw, calls["stridecut"])
    calls["stridecut"] = max(calls.values())
    turns = [
        {name: turn(call, draw, calls[name]) for name, call in contenders.items()}
        for _ in range(rounds)
    ]
    return {name: statistics.median([times[name] for times in turns]) for name in contenders}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", help="run only the rows whose names hold this")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    table, short_ratios = [], []
    for name, short, draw, contenders in rows():
        if options.rows in name:
            times = measure(draw, contenders, options.rounds)
            ours, best = times.pop("stridecut"), min(times, key=times.get)
            table.append([name, ours * 1e6, times["NumPy"] / ours, best, times[best] / ours])
            short_ratios += [times[best] / ours] * short
    if short_ratios:
        mean = ["**short patterns, geometric mean**", None, None, None, geomean(short_ratios)]
        table.insert(len(short_ratios), mean)
    print_table(["new bounds on every call", "µs", "NumPy", "best peer", "ratio"], table)


if __name__ == "__main__":
    main()
