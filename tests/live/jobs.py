"""Seeded conversions, as source to run and the result that NumPy gives."""

import random

import stridecut as sc
from stridecut.api.convert import to_code
from tests.dialects import generate


def jobs(target, count, seed=0):
    """Return conversions for known, named and unknown sizes and unknown rank.

    Each has at least one op. What the target refuses is passed over.
    """
    rng = random.Random(f"{target} {seed}")
    made = []
    while len(made) < count:
        sizes = generate.shape(rng, rng.choice([0] + [1, 2, 3, 4] * 5))
        index = generate.index(rng, len(sizes))
        expect = generate.numpy_result([index], sizes)
        if expect == "invalid" or (not expect["values"] and rng.random() < 0.7):
            continue
        named = [rng.choice([size, f"n{axis}", None]) for axis, size in enumerate(sizes)]
        shape = rng.choice([sizes, sizes, named, named, None])
        floors = [
            f"{name} >= {size}"
            for name, size in zip(named, sizes, strict=True)
            if isinstance(name, str)
        ]
        try:
            chain = sc.convert(index, target, shape, rng.choice([(), floors]))
        except sc.NotExpressibleError:
            continue
        if len(chain):
            made.append({"code": to_code(chain, target, shape), "shape": sizes, "expect": expect})
    return made
