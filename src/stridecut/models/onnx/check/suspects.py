"""What may be wrong with an ONNX model, before a run has shown it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import ClassVar

from onnx import TensorShapeProto, ValueInfoProto

from stridecut.dialects.base.op import Op
from stridecut.models.faults import Fault, faults_of
from stridecut.models.onnx.check.sizing import Sizes
from stridecut.models.onnx.check.slices import full_name
from stridecut.models.onnx.shapes.dim_text import Claim, read_claim
from stridecut.models.onnx.shapes.number_limits import value_at
from stridecut.models.onnx.shapes.results import Analysis, Body
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.models.report import format_sizes
from stridecut.models.slices import ModelSlice
from stridecut.symbolic import Bool, Facts, Int, ne, simplify, substitute, symbols_of

type Key = tuple[object, ...]
"""Equal for tensors that repeat one claim about one size, and so share a suspect."""


@dataclass(eq=False)
class Suspect(ABC):
    """A possible error, which one tensor's shape on a real run settles."""

    kind: ClassVar[str] = "declared"
    body: Body
    tensor: str
    when: Bool | None
    """The sizes at which it is an error, or `None` if nothing is known of the tensor."""
    names: dict[str, None] = field(default_factory=dict, kw_only=True)

    @property
    @abstractmethod
    def summary(self) -> str:
        """What is wrong, whatever the sizes."""

    @abstractmethod
    def evidence(self, sizes: Sizes, shape: tuple[int, ...]) -> str | None:
        """Return the message if a run at `sizes`, where the tensor had `shape`, shows the error."""


@dataclass(eq=False)
class WrongRank(Suspect):
    declared: int
    true: int | None

    @property
    def summary(self) -> str:
        return f"declared rank {self.declared}, is {self.true}"

    def evidence(self, sizes: Sizes, shape: tuple[int, ...]) -> str | None:
        wrong = len(shape) != self.declared
        return f"declared rank {self.declared}, is {len(shape)}" if wrong else None


@dataclass(eq=False)
class WrongSize(Suspect):
    axis: int
    text: str
    claim: Claim
    true: Int | None

    @property
    def summary(self) -> str:
        truth = "" if self.true is None else f", is {self.true}"
        return f"axis {self.axis} is declared {self.text}{truth}"

    def evidence(self, sizes: Sizes, shape: tuple[int, ...]) -> str | None:
        top, bottom = (value_at(part, sizes) for part in self.claim)
        if self.axis >= len(shape) or not (isinstance(top, int) and isinstance(bottom, int)):
            return None
        if not bottom or top == bottom * shape[self.axis]:
            return None
        if not sizes or (self.when is True and not symbols_of(self.true)):
            return f"axis {self.axis} is declared {self.text}, is {shape[self.axis]}"
        claimed = symbols_of(self.claim.numerator)
        at = format_sizes(sizes, claimed | symbols_of(self.true) if self.true is not None else ())
        instead = f", not {Fraction(top, bottom)}" if claimed else ""
        return f"{self.summary}; {at} gives {shape[self.axis]}{instead}"


@dataclass(eq=False)
class UndefinedSlice(Suspect):
    kind = "undefined"
    op: Op
    fault: Fault

    @property
    def summary(self) -> str:
        return self.fault.message

    def evidence(self, sizes: Sizes, shape: tuple[int, ...]) -> str | None:
        op = self.op.map_bounds(partial(substitute, values=sizes))
        faults = faults_of(ModelSlice(op, shape, Facts()))
        if not any(fault.kind == self.kind and fault.when is True for fault in faults):
            return None
        at = format_sizes(sizes, symbols_of(self.when))
        return f"{self.summary}; this happens at {at}" if at else self.summary


def declared_suspects(analysis: Analysis) -> Iterator[Suspect]:
    """Yield the declared ranks and sizes that differ, as written, from the true ones."""
    for body in analysis.bodies:
        if body.guard is False:
            continue
        found: dict[Key, Suspect] = {}
        outputs = [value for value in body.proto.output if not isinstance(value, str | bytes)]
        for value in (*body.proto.value_info, *outputs):
            if value.name in body.tensors and value.type.tensor_type.HasField("shape"):
                for key, suspect in _compare(value, body, analysis.symbols):
                    found.setdefault(key, suspect).names[full_name(value.name, body)] = None
        yield from found.values()


def _compare(value: ValueInfoProto, body: Body, symbols: Symbols) -> Iterator[tuple[Key, Suspect]]:
    shape = body.tensors[value.name].shape
    dims, name = value.type.tensor_type.shape.dim, value.name
    if shape is None:
        yield (name,), WrongRank(body, name, None, len(dims), None)
    elif len(shape) != len(dims):
        yield (len(dims), len(shape)), WrongRank(body, name, True, len(dims), len(shape))
        return
    for axis, dim in enumerate(dims):
        claim = _claim(dim, symbols)
        true = None if shape is None else shape[axis]
        if claim is None or claim == (true, 1):
            continue
        if true is not None and dim.dim_param == symbols.write(true):
            continue  # as `shapes` writes it, in arithmetic that may be too hard to decide
        text = str(dim.dim_param or dim.dim_value)
        if true is not None and symbols.determine(true):
            when = ne(simplify(body.facts, claim.numerator), claim.denominator * true)
            yield (text, true), WrongSize(body, name, when, axis, text, claim, true)
        else:
            key = (text, name, axis) if true is None else (text, true)
            yield key, WrongSize(body, name, None, axis, text, claim, None)


def _claim(dim: TensorShapeProto.Dimension, symbols: Symbols) -> Claim | None:
    """Return what a dimension states. A label that no input has, or -1, states nothing."""
    if dim.HasField("dim_value"):
        return None if dim.dim_value == -1 else Claim(dim.dim_value)
    if (plain := symbols.read(dim)) is not None:
        return Claim(plain)
    claim = read_claim(str(dim.dim_param))
    if claim is None or claim == (-1, 1) or not all(map(symbols.determine, claim)):
        return None
    return claim
