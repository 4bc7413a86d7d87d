"""CPU tensors beside PyTorch's own slicing and `flip`: `python -m benchmarks.torch_cpu [NAME...]`.

Integer workloads have no gradient in PyTorch. For them the backward column times `sc.grad`
beside the ops that PyTorch's backward pass would run.
"""

import sys
from functools import reduce

import torch

import stridecut as sc
from benchmarks.timing import geomean, print_table, race
from benchmarks.workloads import as_tensor, forward_and_flips, load, torch_slice

PAUSE = 0.02


def their_copies(x, indices):
    """Row-major copies, as ours are. A flip has copied already."""
    taken = [torch_slice(x, index) for index in indices]
    row_major = {"memory_format": torch.contiguous_format}
    return [t.contiguous() if t._base is None else t.clone(**row_major) for t in taken]


def our_copies(x, indices):
    return [sc.copy(x, indices[0])] if len(indices) == 1 else sc.copy_many(x, indices)


def their_gradient(dys, indices, shape):
    def spread(dy, index):
        forward, flips = forward_and_flips(shape, index)
        result = dy.new_zeros(shape)
        result[forward] = dy.flip(flips) if flips else dy
        return result

    return reduce(torch.add, map(spread, dys, indices, strict=False))


def our_gradient(dys, indices, shape):
    result = sc.grad(dys[0], indices[0], shape)
    for dy, index in zip(dys[1:], indices[1:], strict=True):
        sc.assign(result, index, dy)
    return result


def backward_passes(x, indices):
    dys = our_copies(x, indices)
    if not x.is_floating_point():
        return [lambda f=f: [f(dys, indices, x.shape)] for f in (our_gradient, their_gradient)]
    x = x.detach().requires_grad_()
    results = our_copies(x, indices), their_copies(x, indices)
    return [lambda y=y: torch.autograd.grad(y, x, dys, retain_graph=True) for y in results]


def speedup(ours, theirs):
    for found, expected in zip(ours(), theirs(), strict=True):
        assert torch.equal(found, expected)
    seconds = race({"ours": ours, "theirs": theirs}, pause=PAUSE)
    return seconds["ours"] * 1e6, seconds["theirs"] / seconds["ours"]


def measure(workload):
    x, indices = as_tensor(workload.make()), workload.indices
    forward = speedup(lambda: our_copies(x, indices), lambda: their_copies(x, indices))
    return workload.name, *forward, *speedup(*backward_passes(x, indices))


def main(names):
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    rows = [measure(workload) for workload in load() if not names or workload.name in names]
    forward, backward = (geomean([row[column] for row in rows]) for column in (2, 4))
    print_table(
        ["workload", "forward µs", "x PyTorch", "backward µs", "x PyTorch"],
        [*rows, ("geometric mean", None, forward, None, backward)],
    )


if __name__ == "__main__":
    main(sys.argv[1:])
