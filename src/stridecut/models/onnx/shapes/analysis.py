"""The true shape of every tensor in a model, in the symbols of its inputs."""

from collections.abc import Callable
from functools import partial

from stridecut.errors import SliceError, quoted, unknown_name
from stridecut.models.onnx.io import Model, ModelLike, load
from stridecut.models.onnx.shapes.number_limits import within_reach
from stridecut.models.onnx.shapes.results import Analysis, NodeRequirement
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.symbolic import INT64_MAX, Assumptions, Facts, Symbol, eq, read_assumptions

MAX_SIZE = INT64_MAX - 1
"""The longest axis. One short of the type's limit, so that PyTorch's end `-INT64_MAX` is open."""
FIXED_SIZE = "stridecut.size."
"""With a symbol's name after it, the metadata key of the number that replaced that symbol."""
_MAX_RESTARTS = 6


def analyse(
    model: ModelLike, assume: Assumptions = (), *, proved_only: bool = False, trust: bool = False
) -> Analysis:
    """Return what holds on every input on which the model runs.

    Unless `proved_only` is set, sizes are presumed to stay within `Analysis.limits`. With
    `trust`, an op that has no rule gets the shapes that the file declares (`Tensor.trusted`).
    Raises `SliceError` for a file that is no model, and for assumptions that contradict each
    other or name no input size.

    >>> from onnx.parser import parse_model
    >>> model = parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     tail (float[n] x) => (float[4] y) { y = Slice<starts=[-4], ends=[9999999999]>(x) }''')
    >>> analyse(model, "n <= 100").main.tensors["y"].shape
    (min(n, 4),)
    """
    loaded = load(model)
    symbols = input_symbols(loaded)
    assumed = input_facts(loaded, symbols, assume)
    doubted: list[NodeRequirement] = []
    while True:  # each round doubts one more type of op
        analysis = _walked(partial(Analysis, loaded, symbols, assumed, proved_only, trust, doubted))
        if not (reachable := within_reach(analysis)):
            return analysis
        doubted = [*doubted, *reachable]


def input_symbols(model: Model) -> Symbols:
    graph = model.proto.graph
    # From version 4 on, an initializer that is also an input is only a default.
    fixed = {tensor.name for tensor in graph.initializer} if model.proto.ir_version < 4 else ()
    return Symbols([value for value in graph.input if value.name not in fixed])


def input_facts(model: Model, symbols: Symbols, assume: Assumptions) -> Facts:
    """Read assumptions on a model's input sizes, which may name those that `simplify` fixed."""
    facts = read_assumptions(assume, MAX_SIZE)
    recorded = {entry.key: str(entry.value) for entry in model.proto.metadata_props}
    for name in sorted(facts.symbols - symbols.axes.keys()):
        size = recorded.get(FIXED_SIZE + name, "")
        if not size.isdecimal() or len(size) > len(str(MAX_SIZE)):
            raise SliceError(
                unknown_name("input size", name, symbols.axes)
                if symbols.axes
                else f"an assumption names {quoted(name)}, but no input has a symbolic size"
            )
        if not facts.possible(is_fixed := eq(Symbol(name), int(size))):
            raise SliceError(f"the assumptions cannot hold: this model fixes {name} at {size}")
        facts = facts.assume(is_fixed)
    return facts


def _walked(blank: Callable[[], Analysis]) -> Analysis:
    from stridecut.models.onnx.shapes.walk import Walk  # it imports onnx, which `load` has found

    ranges: list[NodeRequirement] = []
    for restarts in range(_MAX_RESTARTS + 1):
        analysis = blank()
        found = Walk(analysis).run(ranges, may_restart=restarts < _MAX_RESTARTS)
        if found is None:
            break
        ranges = found
    return analysis
