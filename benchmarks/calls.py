"""What a call costs apart from its work, and how costs grow: python -m benchmarks.calls"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import stridecut as sc
from benchmarks.timing import print_table, race

FIRST_CALLS = """
import os, time, numpy as np
os.environ["STRIDECUT_COMPILE"] = "always"
def timed(call):
    start = time.perf_counter(); call(); return 1000 * (time.perf_counter() - start)
x = np.ones((1080, 1920, 3), np.uint8)
print(timed(lambda: __import__("stridecut")))
import stridecut as sc
print(timed(lambda: sc.copy(x, np.s_[:, 9:])) - timed(lambda: x[:, 9:].copy()))
print(max(
    timed(lambda: sc.copy(y, index)) - timed(lambda: sc.copy(y, index))
    for y, index in [
        (x, np.s_[..., ::-1]), (x, np.s_[::2, ::2]), (x, np.s_[:, ::-1]), (x, np.s_[..., 1]),
        (x.transpose(2, 0, 1), np.s_[::-1]), (x[..., 0].copy().T, np.s_[:]),
    ]
))
"""


def tiny_calls():
    x, index = np.ones((8, 8, 4), np.float32), np.s_[1:-1, ::2, ::-1]
    specs = {
        "index": index,
        "text": "[1:-1, ::2, ::-1]",
        "op": sc.convert(index, "tf")[0],
        "chain": sc.chain("[1:-1]", "[:, ::2, ::-1]"),
    }
    jobs = {
        "sc.view(x, spec)": "x[1:-1, ::2, ::-1]",
        "sc.copy(x, spec)": "x[1:-1, ::2, ::-1].copy()",
        "sc.copy(x, spec, y)": "y[...] = x[1:-1, ::2, ::-1]",
        "sc.assign(x, spec, y)": "x[1:-1, ::2, ::-1] = y",
        "sc.copy_many(x, [spec, spec])": "[x[1:-1, ::2, ::-1].copy(), x[1:-1, ::2, ::-1].copy()]",
        "sc.grad(y, spec, (8, 8, 4))": "np.zeros((8, 8, 4), y.dtype)[1:-1, ::2, ::-1] = y",
    }
    rows = []
    for ours, theirs in jobs.items():
        names = {"sc": sc, "np": np, "x": x, "y": x[index].copy()}
        timers = {
            kind: timeit.Timer(ours, globals=names | {"spec": spec}) for kind, spec in specs.items()
        }
        timers["NumPy"] = timeit.Timer(theirs, globals=names)
        times = race({name: partial(timer.timeit, 1000) for name, timer in timers.items()})
        rows.append(
            [f"`{ours}`", times["NumPy"] * 1000, *[times[kind] / times["NumPy"] for kind in specs]]
        )
    print_table(["call", "NumPy's own µs", *specs], rows)


def new_specs():
    """Copy 80 KB with a spec that is made anew for each call, from bounds that are drawn anew."""
    x = np.random.default_rng(0).random((10, 5000, 8), np.float32)
    op = sc.op("onnx.Slice", starts=["p"], ends=["p + s"], axes=[1])
    specs = {
        "bound text": 'sc.bind("[:, p:p + s]", p=p, s=256)',
        "bound op": "sc.bind(op, p=p, s=256)",
        "new text": 'f"[:, {p}:{p + 256}]"',
        "new op": "sc.onnx.Slice([p], [p + 256], [1])",
        "new op, by name": 'sc.op("onnx.Slice", starts=[p], ends=[p + 256], axes=[1])',
    }
    calls = {name: f"sc.copy(x, {spec})" for name, spec in specs.items()}
    calls["NumPy"] = "x[:, p : p + 256].copy()"
    rows, rng = [], np.random.default_rng(1)
    for kind, convert in (("int", "tolist()"), ("np.int64", "flat")):
        names = {"sc": sc, "x": x, "op": op, "rng": rng}
        source = f"for p in rng.integers(4700, size=2000).{convert}: "
        timers = {name: timeit.Timer(source + call, globals=names) for name, call in calls.items()}
        times = race({name: partial(timer.timeit, 1) for name, timer in timers.items()})
        rows.append([kind, times["NumPy"] * 500, *[times["NumPy"] / times[name] for name in specs]])
    print_table(["bounds", "NumPy's own µs", *specs], rows)


def start_up():
    runs = [subprocess.check_output([sys.executable, "-c", FIRST_CALLS]).split() for _ in range(7)]
    labels = [
        "`import stridecut`, after NumPy",
        "the first compile",
        "a new pattern, the slowest of six",
    ]
    rows = [
        [label, statistics.median(map(float, column))]
        for label, column in zip(labels, zip(*runs, strict=True), strict=True)
    ]
    model = Path(__file__).parent.parent / "tests/models/data/llama_ts.onnx"
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), np.ones((1080, 1920, 3), np.uint8))
        for command in (
            ["explain", "[::2]"],
            ["convert", "[::-1]", "--to", "onnx"],
            ["cut", "x.npy", "[..., ::-1]", "-o", "y.npy"],
            ["explain", model],
            ["check", model],
            ["shapes", model, "-o", "y.onnx"],
            ["simplify", model, "-o", "y.onnx"],
        ):
            run = partial(
                subprocess.check_output, [sys.executable, "-m", "stridecut", *command], cwd=folder
            )
            shown = " ".join(part.name if isinstance(part, Path) else part for part in command)
            rows.append([f"`stridecut {shown}`", 1000 * race({0: run}, rounds=3, seconds=0)[0]])
    print_table(["in a new process", "ms"], rows)


def growth():
    """Time each function on a usual job and on ten times as much, with no spec seen before."""
    functions = {
        "infer_shape": sc.infer_shape,
        "layout": sc.layout,
        "simplify": sc.simplify,
        "equivalent": lambda spec, shape: sc.equivalent(
            spec, sc.chain(spec, "[::-1][::-1]"), shape
        ),
        "convert": lambda spec, shape: sc.convert(spec, "onnx", shape),
        "explain": sc.explain,
    }

    def cost(function, rank, length, symbolic):
        times = []
        for turn in range(1, 8):
            steps = [(slice(turn, None), slice(None, -turn))[i % 2] for i in range(length)]
            spec = sc.chain(*[(step,) * rank for step in steps])
            shape = tuple(f"n{axis}_{turn}" if symbolic else 5000 for axis in range(rank))
            start = time.perf_counter()
            function(spec, shape)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    rows = []
    for name, function in functions.items():
        row = [f"`{name}`"]
        for symbolic in (False, True):
            usual = cost(function, 4, 4, symbolic)
            row += [
                usual * 1e6,
                *[cost(function, *job, symbolic) / usual for job in ((40, 4), (4, 40))],
            ]
        rows.append(row)
    grown = ["10x rank", "10x chain"]
    print_table(["4 slices on 4 axes", "known µs", *grown, "symbolic µs", *grown], rows)


if __name__ == "__main__":
    tiny_calls()
    new_specs()
    start_up()
    growth()
