"""`copy` and `copy_many` beside every peer and the memory floor.

python -m benchmarks.copy [--table other_workloads.csv] [--rows NAME ...] [--chart FILE.svg]
"""

from functools import partial

import numpy as np
import torch

import stridecut as sc
from benchmarks import peers, workloads
from benchmarks.timing import geomean, print_table, race, rotating, sets_for

LINE = 64


def touched_bytes(x, indices):
    """Return the bytes of the source's cache lines that the slices read."""
    marks = np.zeros_like(x, np.bool_)
    for index in indices:
        marks[index] = True
    flat, per_line = marks.ravel("K"), max(LINE // x.itemsize, 1)
    return int(flat[: flat.size // per_line * per_line].reshape(-1, per_line).any(1).sum()) * LINE


def floors(size, count):
    """Return threaded memcpys of `size` bytes: PyTorch's, and our own contiguous copy."""
    pairs = [(np.ones(size, np.uint8), np.ones(size, np.uint8)) for _ in range(count)]
    return {
        "floor": [partial(torch.from_numpy(b).copy_, torch.from_numpy(a)) for a, b in pairs],
        "own floor": [partial(sc.copy, a, ..., b) for a, b in pairs],
    }


def measure(workload, in_cache):
    x = workload.make()
    wanted = [x[index].copy() for index in workload.indices]
    written = sum(result.nbytes for result in wanted)
    traffic = touched_bytes(x, workload.indices) + written
    count = 1 if in_cache else sets_for(traffic, x.nbytes)
    pairs = [(x.copy("K"), [np.zeros_like(result) for result in wanted]) for _ in range(count)]
    contenders = {}
    for name, peer in {
        "stridecut": peers.stridecut,
        **peers.PEERS,
        "JAX": peers.jitted_jax,
    }.items():
        if calls := peer(workload, pairs):
            for _ in range(5):  # past compiling, so that the kernel is what gets checked
                for out in pairs[0][1]:
                    out[...] = 0
                results = calls[0]()
            for result, right in zip(
                results if isinstance(results, list) else [results], wanted, strict=True
            ):
                assert np.array_equal(np.asarray(result), right), (workload.name, name)
            contenders[name] = calls
    contenders |= floors(traffic // 2, count)
    times = race({name: rotating(calls) for name, calls in contenders.items()}, pause=0.01)
    ours = times.pop("stridecut")
    best = min((name for name in times if name in peers.PEERS), key=times.get)
    ratios = {name: seconds / ours for name, seconds in times.items()}
    floor = min(ratios.pop("floor"), ratios.pop("own floor"))
    return {
        "µs": ours * 1e6,
        **ratios,
        "best": ratios[best],
        "of floor": floor,
        "KB": written / 1024,
    }


def report(title, results, many):
    columns = ["µs", *peers.PEERS, "best", "JAX", "of floor"]
    print(f"### {title}\n")
    rows = [[name, *map(result.get, columns)] for name, result in results.items()]
    for label, names in (("copy", results.keys() - many), ("copy_many", results.keys() & many)):
        if names:
            means = [[results[n][c] for n in names if c in results[n]] for c in columns[1:]]
            rows.append(
                [f"**{label}, geometric mean**", None, *[geomean(m) if m else None for m in means]]
            )
    print_table(["workload", *columns], rows)


def chart(results, path):
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "stridecut"})
    names = list(next(iter(results.values())))
    figure, axes = pyplot.subplots(figsize=(8, 0.3 * len(names) + 1.2), layout="constrained")
    for shift, (title, rows) in zip((-0.2, 0.2), results.items(), strict=True):
        lengths = [rows[name]["best"] - 1 for name in names]
        axes.barh(np.arange(len(names)) + shift, lengths, 0.4, left=1, label=title)
    ticks = [0.5, 1, 2, 4, 8]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="stridecut's speed over the best peer's")
    axes.axvline(1, color="black", linewidth=0.8)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = workloads.argument_parser(__doc__)
    parser.add_argument("--chart", help="draw the ratios to the best peer in this file")
    options = parser.parse_args()
    chosen = workloads.chosen(options)
    many = {workload.name for workload in chosen if len(workload.indices) > 1}
    results = {}
    for title, in_cache in (("One set of buffers", True), ("Rotating through 128 MB", False)):
        results[title] = {workload.name: measure(workload, in_cache) for workload in chosen}
        report(title, results[title], many)
    if options.chart:
        chart(results, options.chart)


if __name__ == "__main__":
    main()
