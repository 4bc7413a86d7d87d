"""The cost of a conversion on a known shape, as a multiple of `infer_shape` on the same spec.

python -m benchmarks.convert
"""

import argparse
import itertools
import random
import time

import stridecut as sc
from benchmarks.timing import print_table, race
from stridecut.api.convert import profiles, targets

SHAPE = (8, 16, 24, 32)


def random_index(rng):
    """Return an index of rank 4 whose result has elements."""

    def entry(size):
        low, high = rng.randint(0, size // 2 - 1), rng.randint(size // 2 + 1, size + 2)
        ranges = [slice(None), slice(low, high), slice(low, -1, 2), slice(high, low, -1)]
        return rng.choice([*ranges, low])

    return tuple(map(entry, SHAPE))


def takes(target, spec):
    try:
        sc.convert(spec, target, SHAPE)
    except sc.NotExpressibleError:
        return False
    return True


def time_advice():
    """Return the seconds to refuse four symbolic ranges for ACL, and to name what would do."""
    sc.convert("[1:]", "acl", (4,))
    start = time.perf_counter()
    try:
        sc.convert("[7:n-a:-7, 7:m-a:-7, 7:k-a:-7, 7:p-a:-7]", "acl", ("n", "m", "k", "p"))
    except sc.NotExpressibleError:
        return time.perf_counter() - start
    raise AssertionError("ACL has no empty tensors, so this needs assumptions")


def time_target(target, specs, rounds):
    specs = [spec for spec in specs if takes(target, spec)]
    for spec in specs[:20]:
        assert sc.equivalent(spec, sc.convert(spec, target, SHAPE), SHAPE).holds
    inferred, converted = itertools.cycle(specs), itertools.cycle(specs)
    times = race(
        {
            "infer": lambda: sc.infer_shape(next(inferred), SHAPE),
            "convert": lambda: sc.convert(next(converted), target, SHAPE),
        },
        rounds,
    )
    return times["convert"] * 1e6, times["convert"] / times["infer"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"Advice on four symbolic ranges for acl: {time_advice():.3f} s\n")
    rng = random.Random(0)
    indices = [random_index(rng) for _ in range(options.specs)]
    ops = [op for i in indices for op in sc.convert(i, "tf.StridedSlice", SHAPE)]
    print_table(
        [
            "target",
            "from an index, µs",
            "x infer_shape",
            "from tf.StridedSlice, µs",
            "x infer_shape",
        ],
        [
            (to, *time_target(to, indices, options.rounds), *time_target(to, ops, options.rounds))
            for to in (*targets(), "onnx:9", *profiles())
        ],
    )


if __name__ == "__main__":
    main()
