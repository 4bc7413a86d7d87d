"""What the analysis of a model finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from stridecut.core.scope import Requirement, Shape
from stridecut.dialects.onnx import Slice
from stridecut.errors import SliceError
from stridecut.models.onnx.io import BodyProto, Model
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.symbolic import Bool, Facts, Int, Symbol

if TYPE_CHECKING:
    from onnx import NodeProto, TypeProto


class Loss(NamedTuple):
    """A node at which a rank or a size ceased to be known."""

    op: str
    """Its op type, after its domain if it has one."""
    node: str
    for_want_of_a_rule: bool


class Tensor(NamedTuple):
    """What holds of a tensor whenever it is computed. A size from data is a fresh symbol."""

    dtype: int = 0
    """A `TensorProto` data type, or 0 if unknown."""
    shape: Shape | None = None
    """`None` for unknown rank."""
    values: tuple[Any, ...] | None = None
    """The row-major elements of a small tensor, each `None` if unknown.

    They are integers or expressions, conditions for booleans, and floats or `Ratio`s.
    """
    items: tuple[Tensor, ...] | None = None
    """For a sequence of known length, its tensors."""
    trusted: bool = False
    """Whether this rests on a shape that the file declares for an op that has no rule."""
    optional: bool = False
    """Whether this is an optional value, whose content is the one item."""
    loss: Loss | None = None
    """For unknown rank, where that began."""
    ranks_vary: bool = False
    """Whether no one rank holds on every input, as after a Squeeze without axes."""
    largest: Int | None = None
    """For positions that are too many to follow, the largest, provided that there is one."""

    @property
    def basis(self) -> Literal["proved", "trusted", "missing"]:
        """What the shape rests on. A proved one may still hold fresh symbols."""
        if self.shape is None and self.items is None:
            return "missing"
        return "trusted" if self.trusted else "proved"

    def map(self, change: Callable[[Int], Int]) -> Tensor:
        """Return the tensor with `change` applied to each size and element."""
        shape, values, items = before = self[1:4]
        after = (
            shape and tuple([size if type(size) is int else change(size) for size in shape]),
            values and tuple([value if type(value) is int else change(value) for value in values]),
            items and tuple([item.map(change) for item in items]),
        )
        return self if after == before else Tensor._make((self.dtype, *after, *self[4:]))


OPAQUE = Tensor()


@dataclass(eq=False)
class Body:
    """A graph, or one call of a local function. Calls that look alike share a body."""

    proto: BodyProto
    path: str
    """Where it is, for messages: empty for the main graph, else as in `if_1/then_branch`."""
    parent: Body | None
    """The body whose tensors it can see. A function has none."""
    opset: int
    guard: Bool | None
    """At which input sizes it runs: `True` for all, `None` if that depends on data."""
    facts: Facts
    """What holds whenever it runs."""
    tensors: dict[str, Tensor] = field(default_factory=dict)

    @cached_property
    def declared(self) -> dict[str, TypeProto.Tensor]:
        """The types that the file gives to the tensors computed here."""
        values = [*self.proto.value_info, *self.proto.output]
        kinds = [(value.name, value.type) for value in values if not isinstance(value, str | bytes)]
        kinds.sort(key=lambda entry: entry[1].tensor_type.HasField("shape"))
        return {name: kind.tensor_type for name, kind in kinds if kind.HasField("tensor_type")}

    def tensor(self, name: str) -> Tensor:
        """Return a tensor of this body or of one around it."""
        body: Body | None = self
        while body is not None:
            if name in body.tensors:
                return body.tensors[name]
            body = body.parent
        return OPAQUE


class OnnxSlice(NamedTuple):
    """A Slice node, in one body."""

    node: NodeProto
    body: Body
    op: Slice
    shape_in: Shape | None
    shape_out: Shape | None
    error: SliceError | None
    """Set if the slice is invalid or undefined at every size."""
    requirements: tuple[Requirement, ...]
    """What keeps it valid and defined. These are never taken as facts."""
    trusted: bool = False
    """Whether the input's shape or a bound rests on a shape that the file declares."""

    @property
    def always_runs(self) -> bool:
        return self.body.guard is True


class NodeRequirement(NamedTuple):
    """A condition on sizes without which a node fails. It is `False` if the node always does."""

    condition: Bool
    node: NodeProto
    body: Body
    reason: str
    enforced: bool = True
    """Whether runtimes insist on it. What only the specification demands is never a fact."""


class Gap(NamedTuple):
    """A node for which no rule gives the rank of some output."""

    node: NodeProto
    body: Body
    bridged: bool
    """Whether the file declares every such shape, so that the analysis went on from there."""


@dataclass
class Analysis:
    model: Model
    symbols: Symbols
    assumed: Facts
    """The caller's assumptions alone."""
    proved_only: bool
    """Whether no limit is presumed."""
    trust: bool
    """Whether an op that has no rule gets the shapes that the file declares."""
    reachable_limits: list[NodeRequirement]
    """Limits that a real run could pass. Nothing is presumed at ops of their types."""
    bodies: list[Body] = field(default_factory=list)
    """The main graph first."""
    slices: list[OnnxSlice] = field(default_factory=list)
    requirements: list[NodeRequirement] = field(default_factory=list)
    """What follows from the model running. Each binds only where its body runs."""
    limits: list[NodeRequirement] = field(default_factory=list)
    """Limits of the number types that sizes pass through; the results hold within them."""
    firm_limits: set[Bool] = field(default_factory=set)
    """Those that are presumed even where a real run could pass them."""
    gaps: list[Gap] = field(default_factory=list)
    origins: dict[str, Loss] = field(default_factory=dict)
    """For each fresh symbol, where it was made."""
    disputed: set[str] = field(default_factory=set)
    """Tensors with a number for a size, for which ONNX's own inference may give another."""
    varying: set[str] = field(default_factory=set)
    """The fresh symbols that count elements of data, as after a NonZero."""
    labelled: dict[str, Symbol] = field(default_factory=dict)
    """The fresh symbols that stand for the labels in trusted declarations."""

    @cached_property
    def doubted_ops(self) -> set[str]:
        return {limit.node.op_type for limit in self.reachable_limits}

    @property
    def main(self) -> Body:
        return self.bodies[0]

    @property
    def facts(self) -> Facts:
        """The assumptions, and what holds on every run of the model."""
        return self.main.facts
