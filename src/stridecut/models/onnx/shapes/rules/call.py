"""What a rule sees of a node, and the table of rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from math import prod

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, NodeProto, TensorShapeProto

from stridecut.core.index import MAX_RANK
from stridecut.core.scope import Shape
from stridecut.models.onnx.graph import op_name
from stridecut.models.onnx.shapes.constants import INTEGER_RANGES, MAX_VALUES
from stridecut.models.onnx.shapes.results import (
    OPAQUE,
    Analysis,
    Body,
    Loss,
    NodeRequirement,
    Tensor,
)
from stridecut.models.onnx.shapes.size_facts import SizeFacts, is_cheap
from stridecut.models.onnx.shapes.symbols import ANONYMOUS
from stridecut.symbolic import Bool, Facts, Int, Symbol, eq

MICROSOFT, NCHWC = "com.microsoft", "com.microsoft.nchwc"


class Unreadable(Exception):
    """A rule lacks something that it needs, such as a rank or a constant axis."""


@dataclass(slots=True)
class Call:
    """A node with its inputs. An absent optional input is `None`."""

    node: NodeProto
    inputs: list[Tensor | None]
    attributes: dict[str, AttributeProto]
    body: Body
    size_facts: SizeFacts
    analysis: Analysis
    trusted: bool = False
    """Whether an input rests on a declared shape. If so, `size_facts` is a branch of the body's."""
    has_rule: bool = True
    """Whether stridecut, ONNX, the model's functions or the user say anything of the op."""

    # The node.

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def __getitem__(self, position: int) -> Tensor:
        return (self.inputs[position] if position < len(self.inputs) else None) or OPAQUE

    @property
    def operands(self) -> list[Tensor]:
        return [tensor or OPAQUE for tensor in self.inputs]

    def shape(self, position: int = 0) -> Shape:
        if (shape := self[position].shape) is None:
            raise Unreadable
        return shape

    def like(self, shape: Iterable[Int] | None, position: int = 0) -> Tensor:
        """Return a tensor of this shape, with the element type of an input."""
        return Tensor(self[position].dtype, None if shape is None else tuple(shape))

    def number(self, name: str, default: int = 0) -> int:
        return self.attributes[name].i if name in self.attributes else default

    def numbers(self, name: str, default: Iterable[int] = ()) -> list[int]:
        return list(self.attributes[name].ints if name in self.attributes else default)

    def text(self, name: str, default: str = "") -> str:
        return self.attributes[name].s.decode() if name in self.attributes else default

    def integers(self, position: int, attribute: str = "") -> list[Int | None]:
        """Return a list input, which old opsets hold in an attribute. `None` is unknown."""
        if attribute in self.attributes:
            return list(self.attributes[attribute].ints)
        tensor = self[position]
        if tensor.values is not None and tensor.dtype in INTEGER_RANGES:
            return list(tensor.values)
        length = prod(self.shape(position))
        if not isinstance(length, int) or length > 2 * MAX_RANK:
            raise Unreadable
        return [None] * length

    def axes(self, position: int, rank: int) -> list[int] | None:
        """Return the `axes` input or attribute counted from the front, or `None` if absent."""
        if not self.has(position) and "axes" not in self.attributes:
            return None
        return [wrapped(axis, rank) for axis in self.integers(position, "axes")]

    def axis(self, rank: int, default: int = 0) -> int:
        return wrapped(self.number("axis", default), rank)

    # What follows from its running.

    @property
    def facts(self) -> Facts:
        return self.size_facts.facts

    def fresh(self) -> Symbol:
        """Return a new symbol, for a size that is not known."""
        symbol = self.size_facts.fresh.make()
        self.analysis.origins[symbol.name] = self.loss()
        return symbol

    def loss(self) -> Loss:
        """Return the node to blame for what is not known here: this one, or one before it."""
        node = self.node
        own = Loss(op_name(node), str(node.name or [*node.output, ""][0]), not self.has_rule)
        earlier = [tensor.loss for tensor in self.inputs if tensor and tensor.loss]
        return earlier[0] if earlier and self.has_rule else own

    def declared_size(self, dim: TensorShapeProto.Dimension) -> Int:
        """Return the size that the file states. One label is one size."""
        size, label = self.analysis.symbols.read(dim), str(dim.dim_param)
        if size is not None or label in ANONYMOUS:
            return self.fresh() if size is None else size
        if label not in self.analysis.labelled:
            self.analysis.labelled[label] = self.fresh()
        return self.analysis.labelled[label]

    def varying(self) -> Symbol:
        """Return a fresh symbol for a size that no expression in the inputs' sizes can be."""
        self.analysis.varying.add((symbol := self.fresh()).name)
        return symbol

    def dispute(self, size: Int) -> None:
        """Note an input size from which ONNX's inference may not get what onnxruntime computes."""
        if isinstance(size, int):
            self.analysis.disputed.update(self.node.output)

    def require(self, condition: Bool, reason: str, *values: object, enforced: bool = True) -> None:
        """State what the node fails without. It becomes a fact if runtimes enforce it."""
        if condition is True:
            return
        for part in self.size_facts.news(condition, enforced):
            stated = self._requirement(part, reason.format(*values), enforced and not self.trusted)
            self.analysis.requirements.append(stated)
            if enforced and is_cheap(part):
                self.size_facts.learn(part)

    def agree(self, sizes: Sequence[Int], what: str) -> Int:
        """Require sizes to be equal, and return the plainest."""
        if len(sizes) == 2 and sizes[0] == sizes[1]:
            return sizes[0]
        best = self.size_facts.plainest(sizes)
        for size in sizes:
            if size != best and not self.size_facts.solve(size, best):
                self.require(eq(size, best), "{} must agree, and are {} and {}", what, best, size)
                self.size_facts.prefer(best, size)
        return best

    def sized(self, size: Int | None, what: str, least: int = 0) -> Int:
        """Return a computed size, which must be at least `least`, or a fresh one if unknown."""
        if size is None:
            return self.fresh()
        if least or not self.size_facts.nonnegative(size):
            self.require(size >= least, "{} is {}, and must be at least {}", what, size, least)
        return size

    def presume(self, condition: Bool, reason: str, firm: bool = False) -> bool:
        """State a limit of a number type, and return whether the rule may count on it."""
        analysis = self.analysis
        if analysis.proved_only or (not firm and self.node.op_type in analysis.doubted_ops):
            return self.facts.proves(condition)
        parts = self.size_facts.news(condition, as_fact=False)
        analysis.limits += [self._requirement(part, reason) for part in parts]
        analysis.firm_limits.update(parts if firm else ())
        return False not in parts

    def _requirement(self, condition: Bool, reason: str, enforced: bool = True) -> NodeRequirement:
        reason = f"{self.node.op_type}: {reason}"
        return NodeRequirement(condition, self.node, self.body, reason, enforced)


def wrapped(axis: object, rank: int) -> int:
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Unreadable
    return axis % rank


def is_small(shape: Sequence[Int]) -> bool:
    """Whether the elements of a tensor of this shape are worth following."""
    fixed = all([type(size) is int and 0 <= size <= MAX_VALUES for size in shape])
    return fixed and len(shape) <= 8 and prod(numbers(shape)) <= MAX_VALUES


def numbers(sizes: Iterable[Int]) -> list[int]:
    return [size for size in sizes if isinstance(size, int)]


def elements(tensor: Tensor) -> NDArray[np.object_]:
    """Return the elements of a small tensor, known or not, as a NumPy array of objects."""
    shape = numbers(tensor.shape or ())
    return np.fromiter(tensor.values or repeat(None), object, prod(shape)).reshape(shape)


def moved(shape: Iterable[Int], move: Callable[..., object], *sources: Tensor) -> Tensor:
    """Return a tensor whose elements, if they are followed, are `move(*arrays)`."""
    shape = tuple(shape)
    followed = any([source.values is not None for source in sources]) and is_small(shape)
    if followed and all([t.shape is not None and is_small(t.shape) for t in sources]):
        with np.errstate(all="ignore"):  # NumPy would report the flags that a float op has left
            array = np.asarray(move(*map(elements, sources)), object)
        if array.shape == shape:
            return Tensor(sources[0].dtype, shape, tuple(array.ravel().tolist()))
    return Tensor(sources[0].dtype, shape)


type Rule = Callable[[Call], Tensor | list[Tensor]]

RULES: dict[tuple[str, str], Rule] = {}
"""By domain and op type. A rule returns the node's first outputs; the rest are unknown."""


def outputs_of(rule: Rule, call: Call) -> list[Tensor]:
    found = rule(call)
    return found if isinstance(found, list) else [found]


def rule(names: str, domain: str = "") -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update({(domain, name): function for name in names.split()})
        return function

    return register
