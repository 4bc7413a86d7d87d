"""`stridecut.models.shapes` beside onnxruntime's `symbolic_shape_infer`.

    python -m benchmarks.model_shapes [--quick] [NAME.onnx ...]

Both get the model in memory, without annotations: as exported, and after onnxruntime's extended
optimisations. stridecut's sizes are checked against execution on the inputs in
`tests/models/data/NAME.inputs.json`, where there are any.
"""

import argparse
import logging
import random
import re
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from benchmarks.timing import print_table, race
from stridecut.models import shapes
from tests.models.onnx.shapes.execution import DATA, Comparison, program, recorded_feeds


def optimised(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/model.onnx"
        ort.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        return stripped(options.optimized_model_filepath)


def stripped(path):
    model = onnx.load(path)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def chain(length, seed=0):
    rng, nodes = random.Random(seed), ["t0 = Identity(x)"]
    for i in range(length):
        start, end = rng.randint(0, 2), rng.choice([-1, 2**63 - 1])
        nodes.append(f"t{i + 1} = Slice(t{i}, #[{start}], #[{end}], #[{i % 2}])")
    model = program("float[n, m] x", ";".join([*nodes, f"y = Identity(t{length})"]))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for node in model.graph.node:
        if node.op_type == "Constant":  # the peer reads only this spelling
            value = onnx.numpy_helper.from_array(np.array(node.attribute[0].ints, np.int64))
            node.attribute[0].CopyFrom(onnx.helper.make_attribute("value", value))
    return model


def peer(model):
    with chdir(gettempdir()):  # when it gives up, it saves what it has to the working folder
        return SymbolicShapeInference.infer_shapes(model, auto_merge=True, guess_output_rank=True)


def resolved(model):
    """Count the dimensions of computed tensors that mention no symbol but the inputs'."""
    graph = model.graph
    given = {dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim}
    computed = {name for node in graph.node for name in node.output}
    values = {value.name: value for value in (*graph.value_info, *graph.output)}
    dims = [d for name in computed & set(values) for d in values[name].type.tensor_type.shape.dim]
    return sum(
        dim.HasField("dim_value")
        or (
            dim.dim_param != "" and set(re.findall(r"[A-Za-z_]\w*\b(?!\()", dim.dim_param)) <= given
        )
        for dim in dims
    )


def compare(name, model, rounds):
    comparison, inputs = Comparison(model), DATA / f"{name.partition(',')[0]}.inputs.json"
    if inputs.exists():
        assert all(map(comparison.check, recorded_feeds(inputs))), f"{name} does not run"
    row = [name, len(model.graph.node), shapes(model).counts.dimensions]
    row.append(resolved(comparison.annotated))
    contenders = {"ours": partial(shapes, model), "peer": partial(peer, model)}
    try:
        row.append(resolved(peer(model)))
    except Exception:  # it gives up on some models, in many ways
        return [*row, None, race({"ours": contenders["ours"]}, rounds)["ours"] * 1e3, None]
    times = race(contenders, rounds)
    return [*row, times["ours"] * 1e3, times["peer"] / times["ours"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="more models to measure")
    parser.add_argument("--quick", action="store_true", help="one round, and short chains")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rounds = 1 if arguments.quick else 3
    models = {}
    for path in [*sorted(DATA.glob("*.onnx")), *arguments.models]:
        models |= {path.stem: stripped(path), f"{path.stem}, optimised": optimised(path)}
    models["chain of 12"] = chain(12)
    print_table(
        ["Model", "Nodes", "Dimensions", "Resolved", "By the peer", "ms", "Times faster"],
        (compare(name, model, rounds) for name, model in models.items()),
    )
    growth = []
    for length in (100, 300) if arguments.quick else (250, 2_500, 25_000):
        model = chain(length)
        seconds = race({"ours": partial(shapes, model)}, 1)["ours"]
        growth.append([len(model.graph.node), seconds / len(model.graph.node) * 1e6])
    print_table(["Nodes", "µs a node"], growth)


if __name__ == "__main__":
    main()
