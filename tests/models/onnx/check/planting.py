"""Planting faults in models, and finding by brute force whether some run shows them.

Nothing here uses stridecut's analysis, so that it can judge `check --against`.
"""

import json
import random
import tempfile
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.parser import parse_model

from tests.models.checks.building import DATA, MAX, MIN, cut, session

CONSTANTS = (77, 100, 127, 128, 255, 256, 384, 500, 512, 1000, 1024, 1500, 2048, 4096)
RTOL, ATOL = 2e-3, 2e-4  # twice the tolerance of `check`, so that no fault shows by a hair


class Fault(NamedTuple):
    family: str
    description: str
    good: onnx.ModelProto
    bad: onnx.ModelProto
    usual: dict
    """Inputs of an everyday size."""


def number(name, value, kind="int64[1]"):
    return f"{name} = Constant<value = {kind} {{{value}}}>()\n"


# What comes before the slice: from `x`, of shape (batch, 2, seq), to `h`. Each has the factor by
# which it shortens the last axis.
UNREADABLE = """
    zeros = Sub(x, x)  nothing = ReduceSum<keepdims = 0>(zeros)  none = Cast<to = 7>(nothing)
    sizes = Shape(x)  same = Add(sizes, none)  hidden = Reshape(x, same)
"""
BEFORE = {
    "nothing": ("h = Identity(x)", 1),
    "pooling": ("h = MaxPool<kernel_shape = [2], strides = [2]>(x)", 2),
    "two poolings": (
        """p = AveragePool<kernel_shape = [3], strides = [3], pads = [1, 1]>(x)
        h = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(p)""",
        6,
    ),
    "a convolution": (
        number("w", ", ".join(["0.5", "-1", "0.25", "1", "0.75"] * 4), "float[2, 2, 5]")
        + "h = Conv<strides = [4]>(x, w)",
        4,
    ),
    "a cache": ("h = Concat<axis = 2>(cache, x)", 1),
    "doubling": ("n = Neg(x)  h = Concat<axis = 2>(x, n)", 0.5),
    "padding": (number("pads", "0, 0, 3, 0, 0, 9", "int64[6]") + "h = Pad(x, pads)", 1),
    "a trim": (cut("h", "x", [5], [-2], [2]), 1),
    "flattening": (number("flat", "1, 2, -1", "int64[3]") + "h = Reshape(x, flat)", 1),
    "a fused op": ("h = com.microsoft.FastGelu(x)", 1),
    "a shape from data": (UNREADABLE + "h = Identity(hidden)", 1),
    "a shape from data, and pooling": (
        UNREADABLE + "h = AveragePool<kernel_shape = [3], strides = [3]>(hidden)",
        3,
    ),
}
LAST = number("last", 2)
AFTER = {
    "nothing": "y = Identity(s)",
    "a sum": LAST + "y = ReduceSum(s, last)",
    "a mean": LAST + "y = ReduceMean(s, last)",
    "a maximum": LAST + "y = ReduceMax(s, last)",
    "a rectified mean": LAST + "r = Relu(s)  y = ReduceMean(r, last)",
    "a softmax": "y = Softmax(s)",
    "attention pooling": LAST + "a = Softmax(s)  m = Mul(a, s)  y = ReduceSum(m, last)",
    "the last element": cut("y", "s", [-1], [MAX], [2]),
}


def mistakes(c, k):
    """Return, by name, a range and the range that a faulty tool puts in its place."""
    whole = (0, MAX, 1)
    return {
        "an open end frozen": ((k - 2, MAX, 1), (k - 2, c, 1)),
        "a strided open end frozen": ((0, MAX, k), (0, c, k)),
        "an open start frozen": ((0, -k, 1), (-c, -k, 1)),
        "a negative end frozen": ((0, -1, 1), (0, c, 1)),
        "a reversal cut short": ((-1, MIN, -1), (-1, -c - 1, -1)),
        "a reversal's start frozen": ((-1, MIN, -1), (c, MIN, -1)),
        "a head dropped": ((0, c, 1), whole),
        "a tail dropped": ((-c, MAX, 1), whole),
        "a head one short": ((0, c, 1), (0, c - 1, 1)),
        "a tail one short": ((-c, MAX, 1), (1 - c, MAX, 1)),
        "a late start one off": ((c, MAX, 1), (c + 1, MAX, 1)),
        "a residue lost": ((k - 1, MAX, k), (k - 1, -1, k)),
    }


def placed(where, bounds, other, c):
    """Return the nodes that make `s` from `h`, and any function that they call."""
    start, end, step = bounds

    def sliced(result, source="h"):
        return cut(result, source, [start], [end], [2], [step])

    if where == "a function":
        header = '<domain: "local", opset_import: ["": 18]>'
        return "s = local.take(h)\n", f"{header} take (a) => (b) {{ {sliced('b', 'a')} }}"
    if where == "the main graph":
        return sliced("s"), ""
    short = cut("e", "h", [other[0]], [other[1]], [2], [other[2]])
    return (
        f"""{number("edge", c + 40)} length = Shape<start = 2>(h)  long = Greater(length, edge)
        s = If(long) <then_branch = a () => (float[?, ?, ?] t) {{ {sliced("t")} }},
                      else_branch = b () => (float[?, ?, ?] e) {{ {short} }}>
        """,
        "",
    )


def small_fault(rng):
    """Return a fault in a small graph, with the inputs at which to look for it."""
    c, k = rng.choice(CONSTANTS), rng.choice([2, 3, 5])
    before, after = rng.choice(list(BEFORE)), rng.choice(list(AFTER))
    mistake, (right, wrong) = rng.choice(list(mistakes(c, k).items()))
    where = rng.choice(["the main graph"] * 4 + ["a branch", "a function"])
    prefix, factor = BEFORE[before]
    inputs = "float[batch, 2, seq] x" + ", float[batch, 2, past] cache" * (before == "a cache")

    def model(bounds):
        nodes, function = placed(where, bounds, right, c)
        return parse_model(f"""
            <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1, "local": 1]>
            g ({inputs}) => (float[?, ?, ?] y) {{ {prefix}\n {nodes} {AFTER[after]} }} {function}
        """)

    def feeds(length):
        shapes = {"x": (1, 2, length)} | ({"cache": (1, 2, 3)} if before == "a cache" else {})
        noise = np.random.default_rng(length)
        return {name: noise.uniform(-1, 1, s).astype(np.float32) for name, s in shapes.items()}

    lengths = [*range(8, 20), *[int((c + more) * factor) for more in (1, 9, 50, 51, c, 2 * c)]]
    text = f"{mistake} ({c}) in {where}, after {before} and before {after}"
    return Fault("small graphs", text, model(right), model(wrong), feeds(64)), map(feeds, lengths)


def optimised(path, level="ORT_ENABLE_EXTENDED"):
    """Return a model as onnxruntime's optimiser leaves it, with its fused ops."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "optimised.onnx"))
        onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


@cache
def real_model(name, fused):
    """Return a model with no declared shapes but its inputs', and its recorded inputs."""
    path = DATA / f"{name}.onnx"
    model = optimised(path) if fused else onnx.load(path)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model, json.loads(path.with_suffix(".inputs.json").read_text())["sets"][0]


def grown(recorded, more):
    """Return recorded inputs with the sequence, or each side of the image, longer by `more`."""
    noise, feeds = np.random.default_rng(more), {}
    for name, entry in recorded.items():
        shape = list(entry["shape"])
        for axis in {"x": (2, 3), "ids": (1,), "mask": (1,)}.get(name, ()):
            shape[axis] += more
        low, high = entry["range"]
        feeds[name] = noise.uniform(low, high, shape).astype(entry["dtype"])
    return feeds


@cache
def growing_axes(name, fused):
    """Return each tensor and axis whose size follows the inputs', as two runs show."""
    model, recorded = real_model(name, fused)
    watched = onnx.ModelProto.FromString(model.SerializeToString())
    names = [output for node in watched.graph.node for output in node.output if output]
    del watched.graph.output[:]
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    small, large = (session(watched).run(None, grown(recorded, more)) for more in (0, 16))
    return [
        (name, axis)
        for name, a, b in zip(names, small, large, strict=True)
        for axis in range(a.ndim)
        if a.shape[axis] < b.shape[axis] and a.dtype == np.float32
    ]


def real_fault(rng, names):
    """Return a fault in an exported model: a bound moved by one, or a window that it lacks."""
    name, fused = rng.choice(names), rng.random() < 0.5
    good, recorded = real_model(name, fused)
    bad = onnx.ModelProto.FromString(good.SerializeToString())
    graph, c = bad.graph, rng.choice([9, 13, 24, 33, 50, 61, 77, 100])

    def constant(label, value):
        graph.initializer.append(numpy_helper.from_array(np.array([value], np.int64), label))
        return label

    slices = [(at, node) for at, node in enumerate(graph.node) if node.op_type == "Slice"]
    if slices and rng.random() < 0.35:
        at, node = rng.choice(slices)
        slot, op, by = rng.choice([(1, "Add", 1), (2, "Add", -1), (2, "Min", c)])
        change = helper.make_node(op, [node.input[slot], constant("planted_by", by)], ["planted"])
        node.input[slot], text = "planted", f"{op} {by} on input {slot} of {node.name}"
        graph.node.insert(at, change)
    else:
        tensor, axis = rng.choice(growing_axes(name, fused))
        at, node = next((i, n) for i, n in enumerate(graph.node) if tensor in n.output)
        node.output[list(node.output).index(tensor)] = "planted"
        start, end = rng.choice([(0, c), (-c, MAX)])
        bounds = map(
            constant,
            ("planted_start", "planted_end", "planted_axis"),
            (start, end, axis),
            strict=True,
        )
        graph.node.insert(at + 1, helper.make_node("Slice", ["planted", *bounds], [tensor]))
        text = f"[{start}:{end}] on axis {axis} of {tensor}"
    family = "exported models, fused" if fused else "exported models"
    if rng.random() < 0.25:  # the window is the original's, and the tool dropped it
        good, bad, text = bad, good, f"undoing {text}"
    trials = (grown(recorded, more) for more in (0, 2, 8, 24, 48, 56, 104))
    return Fault(family, f"{name}: {text}", good, bad, grown(recorded, 0)), trials


def shows(fault, trials):
    """Whether the original runs on some input where the other fails, or gives something else."""
    try:
        good, bad = session(fault.good), session(fault.bad)
    except Exception:  # onnxruntime's errors share no other base
        return False
    for feeds in trials:
        with suppress(Exception):
            expected = good.run(None, feeds)
            try:
                outputs = bad.run(None, feeds)
            except Exception:
                return True
            for ours, theirs in zip(outputs, expected, strict=True):
                known = ~np.isnan(theirs)
                if ours.shape != theirs.shape or not np.allclose(
                    ours[known], theirs[known], RTOL, ATOL
                ):
                    return True
    return False


def planted(make, seed):
    """Yield faults from `small_fault` or `real_fault`, but only those that a run shows."""
    for turn in count():
        fault, trials = make(random.Random(f"{seed} {turn}"))
        if shows(fault, trials):
            yield fault
