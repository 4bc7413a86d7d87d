"""Seeded models with awkward slices, and a trial of `simplify --target` on one."""

import random
from itertools import product

import numpy as np
import onnx

from stridecut import models
from stridecut.api.convert import profiles, targets
from tests.models.checks.building import MAX, MIN, assert_same_outputs, cut, onnx_model

TARGETS = (*targets(), *profiles(), "onnx:9")
TYPES = {"float": np.float32, "int64": np.int64, "uint8": np.uint8}


def _slice(rng, output, source, rank):
    axes = rng.sample(range(rank), min(rank, rng.choice([1, 1, 2, 3])))
    steps = [rng.choice([1, 1, 2, 2, 3, -1, -1, -2, 100]) for _ in axes]
    starts = [
        rng.choice([0, 0, 0, 1, 1, 2, -3, MIN] if s > 0 else [-1, -1, -2, 3, MAX]) for s in steps
    ]
    ends = [rng.choice([MAX, MAX, MAX, -1, 4, 99] if s > 0 else [MIN, -MAX, 0, -9]) for s in steps]
    text = cut(output, source, starts, ends, [a - rank * rng.randint(0, 1) for a in axes], steps)
    kind = rng.random()
    if kind < 0.25 and len(axes) == 1:
        size = f"""{output}_shape = Shape({source})
            {output}_at = Constant<value = int64[1] {{{axes[0]}}}>()
            {output}_n = Gather({output}_shape, {output}_at)
            {output}_two = Constant<value = int64[1] {{2}}>()
            {output}_b = {rng.choice(["Div", "Sub"])}({output}_n, {output}_two)"""
        bound = f"{output}_b" if kind < 0.15 else "k"
        return size + "\n" + text.replace(f" {output}_{rng.choice('se')},", f" {bound},")
    return text


def generated(seed):
    """Return a model, and a function that gives its inputs at every size that a test allows."""
    rng = random.Random(seed)
    rank, kind = rng.choice([1, 2, 3, 4, 4, 5, 6, 7]), rng.choice(["float", "float", *TYPES])
    shape = [rng.choice([1, 2, 3, 4, 5, 6, 7] if rank < 5 else [1, 2, 3, 4]) for _ in range(rank)]
    for name in "nm"[: rng.choice([0, 0, 1, 2])]:
        shape[rng.randrange(rank)] = name
    opset, anything = rng.choice([11, 12, 13, 14, 18]), f"{kind}[{','.join('?' * rank)}]"
    body = _slice(rng, "t", "x", rank)
    body += _slice(rng, "r", "t", rank) if rng.random() < 0.3 else "r = Identity(t)\n"
    extra = ""
    match rng.choice(["plain"] * 5 + ["branch", "function", "loop"]):
        case "plain":
            body += "y = Identity(r)"
        case "branch":
            body = f"""y = If(c) <then_branch = a () => ({anything} r) {{ {body} }},
                else_branch = b () => ({anything} e) {{ e = Identity(x) }}>"""
        case "function":
            extra = f'<domain: "local", opset_import: ["": {opset}]> f (x, k) => (r) {{ {body} }}'
            body = "y = local.f(x, k)"
        case "loop":
            body = f"""turns = Constant<value = int64 {{2}}>()
                y = Loop(turns, "") <body = b (int64 i, bool go) => (bool on, {anything} r)
                    {{ on = Identity(go)  {body} }}>"""
            anything = anything.replace("[", "[?,")
    inputs = f"{kind}[{','.join(map(str, shape))}] x, int64[1] k, bool c"
    model = onnx_model(f"g ({inputs}) => ({anything} y) {{ {body} }} {extra}", opset)

    def feeds(assume):
        names = [size for size in "nm" if size in shape]
        for sizes in product([0, 1, 2, 3, 4, 5, 6, 7, 10, 64, 203], repeat=len(names)):
            sizes = dict(zip(names, sizes, strict=True))
            if all(eval(fact, {}, sizes) for fact in assume):
                dims = [sizes.get(size, size) for size in shape]
                x = np.arange(np.prod(dims)).astype(TYPES[kind]).reshape(dims)
                for k in (MIN, -3, -1, 0, 2, MAX, 2**31 - 1) if " k," in body + extra else [0]:
                    yield {"x": x, "k": np.array([k]), "c": np.array(True)}

    return model, feeds


def trial(seed, target):
    """Rewrite a model, taking any advice. Returns how that went, once all promises are checked."""
    model, feeds = generated(seed)
    assume = []
    try:
        result = models.simplify(model, target=target)
    except models.UnfitSlicesError as error:
        assume = list({finding.assume for finding in error.report.errors})
        if None in assume:
            return "refused: " + next(f.message for f in error.report.errors if not f.assume)
        result = models.simplify(model, assume=assume, target=target)
    onnx.checker.check_model(result.model)
    assert_same_outputs(model, result.model, feeds(assume))
    report = models.check(result.model, assume, target=target)
    assert [finding for finding in report.findings if finding.kind == "target"] == []
    return "advised" if assume else "rewritten"
