"""Plain Python and NumPy as oracles, and seeded generators of expressions and slices."""

import numpy as np

import stridecut as sc


def value_at(expression, **values):
    return eval(str(expression), {"__builtins__": {"min": min, "max": max}}, values)


def random_text(rng, names="nmk", depth=3, nonlinear=False):
    """Return the text of an expression. Divisors are never zero."""
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([*names, *names, f"({rng.randint(-6, 9)})"])
    a, b = (random_text(rng, names, depth - 1, nonlinear) for _ in range(2))
    small = rng.choice([2, 2, 3, 4, 6, -2, -3])
    forms = [
        f"({a} + {b})",
        f"({a} - {b})",
        f"({a} + {rng.randint(-5, 5)})",
        f"({small} * {a})",
        f"({a} // {small})",
        f"({a} % {small})",
        f"min({a}, {b})",
        f"max({a}, {b})",
        f"max({a}, {rng.randint(-2, 2)})",
        f"({a} if {random_comparison(rng, names, min(depth - 1, 1))} else {b})",
    ]
    if nonlinear:
        forms += [f"({a} * {b})", f"({a} // max({b}, 1))", f"({a} % min({b}, -1))"]
    return rng.choice(forms)


def random_comparison(rng, names="nmk", depth=2):
    relation = rng.choice(["<", "<=", ">", ">=", "==", "!="])
    return f"{random_text(rng, names, depth)} {relation} {random_text(rng, names, depth)}"


def random_slice(rng, reach=7, steps=(1, 1, 1, -1, -1, 2, -2, 3)):
    start, stop = (rng.choice([None, rng.randint(-reach, reach)]) for _ in range(2))
    return slice(start, stop, rng.choice(steps))


def random_index(rng, rank):
    """Return a basic index that names at most `rank` axes."""
    entries = [
        rng.randint(-3, 2) if rng.random() < 0.2 else random_slice(rng, 4)
        for _ in range(rng.randint(0, rank))
    ]
    for extra in (None, ...):
        if rng.random() < 0.3:
            entries.insert(rng.randint(0, len(entries)), extra)
    return tuple(entries)


def by_numpy(indices, shape):
    """Return the shape and elements that NumPy takes, or `None` where it refuses."""
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    try:
        for index in indices:
            x = np.asarray(x[index])
    except IndexError:
        return None
    return x.shape, x.tolist()


def by_stridecut(spec, shape):
    try:
        x = sc.view(np.arange(np.prod(shape, dtype=int)).reshape(shape), spec)
    except sc.InvalidSliceError:
        return None
    return x.shape, x.tolist()


def elements(slices, size):
    taken = range(size)
    for piece in slices:
        taken = taken[piece]
    return taken


def fingerprint(slices):
    return tuple(elements(slices, size) for size in range(45))
