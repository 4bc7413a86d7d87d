"""The true shape of every tensor in a model, in the symbols of its inputs."""

from __future__ import annotations

from stridecut.models.onnx.io import ModelLike, load
from stridecut.models.onnx.records import Analysis, Body, Tensor
from stridecut.models.onnx.symbols import Symbols
from stridecut.symbolic import Assumptions, read_assumptions


def analyse(model: ModelLike, assume: Assumptions = ()) -> Analysis:
    """Return what holds on every input on which the model runs."""
    loaded, facts = load(model), read_assumptions(assume)
    graph = loaded.proto.graph
    symbols = Symbols(graph.input)
    main = Body(graph, "", None, loaded.proto.opset_import[0].version, True, facts)
    for value in graph.input:
        main.tensors[value.name] = Tensor(
            value.type.tensor_type.elem_type, symbols.shapes[value.name]
        )
    return Analysis(loaded, symbols, facts, [main], [], [], [])
