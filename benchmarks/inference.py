"""Shape inference beside ndindex, SymPy and TVM: python -m benchmarks.inference

"Unseen" times each spec once, in a process that has not met it. TVM is left out unless
`apache-tvm` is installed.
"""

import random
import statistics
import time
from functools import partial
from importlib.util import find_spec

import ndindex
import sympy

import stridecut as sc
from benchmarks.timing import print_table

SPECS = 600
BATCH = 20


def random_slice(rng):
    step = rng.choice([1, 1, 1, 2, 3, -1, -2])
    start, stop = (rng.choice([None, rng.randint(1, 999), -rng.randint(1, 999)]) for _ in range(2))
    return slice(start, stop, step)


def sympy_length(size, part):
    low, high = (0, size) if part.step > 0 else (-1, size - 1)

    def clamp(bound, default):
        if bound is None:
            return default
        return sympy.Max(bound + size, low) if bound < 0 else sympy.Min(bound, high)

    start, stop = (low, high) if part.step > 0 else (high, low)
    span = clamp(part.stop, stop) - clamp(part.start, start)
    return sympy.Max(0, sympy.ceiling(sympy.sympify(span) / part.step))


def median_times(contenders, repeat):
    """Each contender is a function and its argument lists; batches of them take turns."""
    times = {name: [] for name in contenders}
    for start in range(0, SPECS, BATCH):
        for name, (function, cases) in contenders.items():
            for arguments in cases[start : start + BATCH]:
                for _ in range(1 + repeat):
                    begin = time.perf_counter()
                    function(*arguments)
                    elapsed = time.perf_counter() - begin
                times[name].append(elapsed)
    return {name: statistics.median(values) * 1e6 for name, values in times.items()}


def known(rng):
    cases = [
        (
            tuple(
                random_slice(rng) if rng.random() < 0.8 else rng.randint(-9, 9) for _ in range(5)
            ),
            tuple(rng.randint(10, 999) for _ in range(5)),
        )
        for _ in range(SPECS)
    ]

    def peer(index, shape):
        return ndindex.ndindex(index).newshape(shape)

    return {"ours": (sc.infer_shape, cases), "ndindex": (peer, cases)}, lambda a, b: a == b


def agree_at_some_sizes(ours, theirs):
    return all(
        sc.to_sympy(a).subs(values) == sympy.sympify(b).subs(values)
        for size in (0, 7, 500, 3001)
        for a, b in zip(ours, theirs, strict=True)
        for values in [
            dict.fromkeys(sc.to_sympy(a).free_symbols | sympy.sympify(b).free_symbols, size)
        ]
    )


def symbolic(rng):
    shape = ("batch", "height", "width")
    sizes = sympy.symbols(shape, integer=True, nonnegative=True)
    cases = [
        ((slice(None, None, 1), random_slice(rng), random_slice(rng)), shape) for _ in range(SPECS)
    ]

    def peer(index, _):
        return [sympy_length(size, part) for size, part in zip(sizes, index, strict=True)]

    return {"ours": (sc.infer_shape, cases), "SymPy": (peer, cases[:100])}, agree_at_some_sizes


def beside_tvm(rng, as_op):
    import tvm
    from tvm import relax

    names = ("batch", "height", "width")
    x = relax.Var("x", relax.TensorType([tvm.tirx.Var(name, "int64") for name in names], "float32"))
    builder, ours, theirs = relax.BlockBuilder(), [], []
    for _ in range(SPECS):
        parts = []
        for part in (random_slice(rng), random_slice(rng)):
            in_order = sorted([part.start or 0, part.stop or 5000], key=lambda b: b % 9999)
            parts.append((*in_order[:: 1 if part.step > 0 else -1], part.step))
        begin, end, strides = map(list, zip(*parts, strict=True))
        attrs = {"axes": [1, 2], "begin": begin, "end": end, "strides": strides}
        index = (slice(None), *[slice(*part) for part in parts])
        ours.append((sc.op("relax.strided_slice", **attrs) if as_op else index, names))
        # A node keeps its inferred type, so each timed call needs a new one.
        theirs.append(([relax.op.strided_slice(x, **attrs) for _ in range(3)],))

    def peer(nodes):
        return builder.normalize(nodes.pop())

    # TVM's lengths go negative where ours are 0, so there is no result to compare.
    return {"ours": (sc.infer_shape, ours), "TVM": (peer, theirs)}, None


def long_chains():
    rng, rows = random.Random(0), []
    for length in (100, 1_000, 10_000):
        pieces = [slice(1, None), slice(None, -1), slice(None, None, -1), slice(-(10**9), None)]
        spec = sc.chain(*[rng.choice(pieces) for _ in range(length)])
        begin = time.perf_counter()
        (size,) = sc.infer_shape(spec, ("n",))
        rows.append([length, (time.perf_counter() - begin) / length * 1e6, f"`{size}`"])
    print_table(["slices in the chain", "µs a slice", "length"], rows)


def chained_assumptions():
    rows = []
    for relation in (">=", ">"):
        assume = [f"n{i} {relation} n{i + 1}" for i in range(1_000)]
        begin = time.perf_counter()
        (size,) = sc.infer_shape("[n1000:]", ("n0",), assume)
        rows.append([f"`{assume[0]}`, ...", time.perf_counter() - begin, f"`{size}`"])
    print_table(["1,000 assumptions", "s", "length of `[n1000:]` on `n0`"], rows)


def main():
    jobs = {"known, rank 5": known, "symbolic": symbolic}
    if find_spec("tvm"):
        jobs["symbolic, as an index"] = partial(beside_tvm, as_op=False)
        jobs["symbolic, as Relax's op"] = partial(beside_tvm, as_op=True)
    rows = []
    for title, job in jobs.items():
        for repeat in (0, 2):
            contenders, agree = job(random.Random(f"{title} {repeat}"))
            (_, ours), (peer, theirs) = median_times(contenders, repeat).items()
            rows.append(
                [title, "repeated" if repeat else "unseen", ours, peer, theirs, theirs / ours]
            )
            for arguments in contenders[peer][1][:20] if agree else ():
                assert agree(sc.infer_shape(*arguments), contenders[peer][0](*arguments))
    print_table(["shape", "specs", "stridecut µs", "peer", "peer µs", "ratio"], rows)
    long_chains()
    chained_assumptions()


if __name__ == "__main__":
    main()
