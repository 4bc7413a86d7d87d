"""The true shape of every tensor in a model, in the symbols of its inputs."""

from stridecut.errors import SliceError, quoted, unknown_name
from stridecut.models.onnx.io import Model, ModelLike, load
from stridecut.models.onnx.shapes.number_limits import within_reach
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.symbolic import INT64_MAX, Assumptions, Facts, read_assumptions

MAX_SIZE = INT64_MAX - 1
"""The longest axis. One short of the type's limit, so that PyTorch's end `-INT64_MAX` is open."""
_MAX_RESTARTS = 6


def analyse(model: ModelLike, assume: Assumptions = ()) -> Analysis:
    """Return what holds on every input on which the model runs. Annotations are not read.

    An unknown or malformed node makes its outputs unknown. Raises `SliceError` for a file
    that is no model, and for assumptions that contradict each other or name no input size.

    >>> from onnx.parser import parse_model
    >>> model = parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     tail (float[n] x) => (float[4] y) { y = Slice<starts=[-4], ends=[9999999999]>(x) }''')
    >>> analyse(model, "n <= 100").main.tensors["y"].shape
    (min(n, 4),)
    """
    loaded, assumed = load(model), read_assumptions(assume, MAX_SIZE)
    symbols = input_symbols(loaded)
    if strangers := sorted(assumed.symbols - symbols.axes.keys()):
        raise SliceError(
            unknown_name("input size", strangers[0], symbols.axes)
            if symbols.axes
            else f"an assumption names {quoted(strangers[0])}, but no input has a symbolic size"
        )
    declined: list[NodeRequirement] = []
    while True:  # each round doubts one more type of op
        analysis = _walked(loaded, symbols, assumed, declined)
        if not (reachable := within_reach(analysis)):
            return analysis
        declined = [*declined, *reachable]


def input_symbols(model: Model) -> Symbols:
    graph = model.proto.graph
    # From version 4 on, an initializer that is also an input is only a default.
    fixed = {tensor.name for tensor in graph.initializer} if model.proto.ir_version < 4 else ()
    return Symbols([value for value in graph.input if value.name not in fixed])


def _walked(
    model: Model, symbols: Symbols, assumed: Facts, declined: list[NodeRequirement]
) -> Analysis:
    from stridecut.models.onnx.shapes.walk import Walk  # it imports onnx, which `load` has found

    ranges: list[NodeRequirement] = []
    for restarts in range(_MAX_RESTARTS + 1):
        analysis = Analysis(model, symbols, assumed, [], [], [], [], declined)
        found = Walk(analysis).run(ranges, may_restart=restarts < _MAX_RESTARTS)
        if found is None:
            break
        ranges = found
    return analysis
