"""Slices left by `stridecut simplify`, onnxslim and onnxsim: alone, and after each.

    python -m benchmarks.model_simplify [MODEL.onnx ...]

Each of stridecut's results is run on the sets in `NAME.inputs.json`, and must be bit-identical
to the model that it was given. The file is looked for beside the model, then in the test data.
"""

import sys
from pathlib import Path

import onnx
import onnxruntime
import onnxsim
import onnxslim

from benchmarks.timing import print_table
from stridecut import models
from stridecut.models.onnx.io import bodies
from tests.models.onnx.shapes.execution import DATA, recorded_feeds

PEERS = {
    "onnxslim": lambda path: onnxslim.slim(onnx.load(path)),
    "onnxsim": lambda path: onnxsim.simplify(onnx.load(path))[0],
}


def slices(model):
    return sum(node.op_type == "Slice" for body in bodies(model) for node in body.node)


def outputs(model, sets):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False  # reuse trusts the peers' declared shapes
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [(y.shape, y.tobytes()) for feeds in sets for y in session.run(None, feeds)]


def simplified(model, sets):
    result = models.simplify(model)
    if outputs(result.model, sets) != outputs(model, sets):
        sys.exit("simplify changed an output")
    return result.slices_after


def row(path):
    name = f"{path.stem}.inputs.json"
    inputs = next(folder / name for folder in (path.parent, DATA) if (folder / name).exists())
    original, sets = onnx.load(path), list(recorded_feeds(inputs))
    counts = [slices(original), simplified(original, sets)]
    for peer in PEERS.values():
        optimised = peer(path)
        counts += [slices(optimised), simplified(optimised, sets)]
    return [path.stem, *counts]


def main():
    paths = list(map(Path, sys.argv[1:])) or sorted(DATA.glob("*.onnx"))
    after = [title for peer in PEERS for title in (peer, f"{peer}, then stridecut")]
    print_table(["Model", "Slices", "stridecut", *after], map(row, paths))


if __name__ == "__main__":
    main()
