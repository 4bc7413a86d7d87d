"""`assign` and `grad` beside NumPy and PyTorch: python -m benchmarks.scatter"""

from functools import partial

import numpy as np
import torch

import stridecut as sc
from benchmarks import workloads
from benchmarks.timing import geomean, print_table, race, rotating, sets_for


def numpy_assign(x, index, value):
    x[index] = value


def numpy_grad(x, index, value):
    x[...] = 0
    x[index] = value


def torch_assign(x, plan, value):
    x[plan[0]] = value.flip(plan[1]) if plan[1] else value


def torch_grad(x, plan, value):
    torch_assign(x.zero_(), plan, value)


def our_grad(x, index, value):
    sc.grad(value, index, x.shape, x)


JOBS = {
    "assign": (sc.assign, numpy_assign, torch_assign),
    "grad": (our_grad, numpy_grad, torch_grad),
}


def measure(workload, job, in_cache):
    """Return the better peer's time over ours."""
    ours, by_numpy, by_torch = JOBS[job]
    x, (index,) = workload.make(), workload.indices
    value = x[index].copy() + 1
    wanted = x.copy("K")
    by_numpy(wanted, index, value)
    plan = workloads.forward_and_flips(x.shape, index)
    count = 1 if in_cache else sets_for(x.nbytes + value.nbytes, x.nbytes)
    pairs = [(x.copy("K"), value.copy()) for _ in range(count)]
    contenders = {
        "ours": [partial(ours, a, index, b) for a, b in pairs],
        "numpy": [partial(by_numpy, a, index, b) for a, b in pairs],
        "torch": [
            partial(by_torch, torch.from_numpy(a), plan, torch.from_numpy(b)) for a, b in pairs
        ],
    }
    for name, calls in contenders.items():
        for _ in range(5):
            pairs[0][0][...] = x
            calls[0]()
        assert np.array_equal(pairs[0][0], wanted), (workload.name, name)
    times = race({name: rotating(calls) for name, calls in contenders.items()}, pause=0.01)
    return min(times["numpy"], times["torch"]) / times["ours"]


def main():
    chosen = workloads.chosen(workloads.argument_parser(__doc__).parse_args())
    cases = [(job, in_cache) for job in JOBS for in_cache in (True, False)]
    rows = [
        [workload.name, *[measure(workload, *case) for case in cases]]
        for workload in chosen
        if len(workload.indices) == 1
    ]
    rows.append(
        ["**geometric mean**", *[geomean(column) for column in [*zip(*rows, strict=True)][1:]]]
    )
    print_table(["workload", *[job + ", rotating" * (not hot) for job, hot in cases]], rows)


if __name__ == "__main__":
    main()
