"""The slices of a model, in one form for every file format."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stridecut.api.infer import PublicShape, shape_after
from stridecut.core.scope import Scope
from stridecut.dialects.base.op import Op
from stridecut.dialects.base.registry import build_op
from stridecut.errors import InvalidSliceError, UndefinedSliceError
from stridecut.models.conditions import as_assumptions
from stridecut.symbolic import Bool, Facts, Symbol, symbols_of

type Spelling = tuple[str, Mapping[str, object]] | str
"""An op's name and attributes, or the reason why its node is malformed."""
type HeldShape = tuple[int | None, ...] | None
"""A shape as a file states it, with `None` for a dynamic size or an unknown rank."""


class ModelSlice(NamedTuple):
    """An op and all that it meets. Equal slices have equal answers, so each is worked out once."""

    op: Op | str
    """The op, or the reason why its node is malformed."""
    shape: PublicShape
    facts: Facts
    conditional: bool = False
    """Whether a run may skip it, as in a branch or the body of a loop."""
    declared: HeldShape = None
    """The output's shape, for the formats whose other tensors are not followed."""
    result: PublicShape = None
    """The output's true shape, where the reader has it already."""

    @property
    def assumptions(self) -> list[str | Bool]:
        """What the facts say about the symbols in the op and the shape, as `assume=` takes it."""
        names = frozenset().union(
            getattr(self.op, "symbols", ()), *map(symbols_of, self.shape or ())
        )
        return as_assumptions(self.facts, names)


@dataclass
class ModelSlices:
    """A model's slices: the names of the nodes, by slice, in the model's order."""

    facts: Facts
    inputs: set[str] = field(default_factory=set)
    """The symbols that stand for sizes of the model's inputs."""
    names: dict[ModelSlice, list[str]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(map(len, self.names.values()))

    def add(self, name: str, sliced: ModelSlice) -> None:
        self.names.setdefault(sliced, []).append(name)


def held_shape(sizes: Iterable[int]) -> HeldShape:
    return tuple([size if size >= 0 else None for size in sizes])


class Follower:
    """Carries sizes from a model's inputs through slices, beside the shapes that a file holds."""

    def __init__(self, facts: Facts) -> None:
        self.slices = ModelSlices(facts)
        self._outputs: dict[ModelSlice, PublicShape] = {}

    def input_shape(self, name: str, held: HeldShape) -> PublicShape:
        """Name an input's dynamic sizes: axis 1 of `x` is `x_1`."""
        if held is None:
            return None
        stem = re.sub(r"\W|^(?=\d)", "_", name.removesuffix(":0"), flags=re.ASCII)
        while any(f"{stem}_{axis}" in self.slices.inputs for axis in range(len(held))):
            stem += "_"
        names = {axis: f"{stem}_{axis}" for axis, size in enumerate(held) if size is None}
        self.slices.inputs.update(names.values())
        return tuple([Symbol(names[i]) if i in names else size for i, size in enumerate(held)])

    def slice(
        self, name: str, spelling: Spelling, shape: PublicShape, held: HeldShape, conditional: bool
    ) -> PublicShape:
        """Record a slice, and return its output's shape."""
        try:
            op = spelling if isinstance(spelling, str) else build_op(*spelling)
        except InvalidSliceError as error:
            op = str(error)
        sliced = ModelSlice(op, shape, self.slices.facts, conditional, held)
        self.slices.add(name, sliced)
        if sliced not in self._outputs:
            self._outputs[sliced] = merged(output_shape(sliced), held)
        return self._outputs[sliced]


def output_shape(sliced: ModelSlice) -> PublicShape:
    """Return the shape that a slice gives, or `None` if it is unknown or the slice never runs."""
    if sliced.result is not None:
        return sliced.result
    if isinstance(sliced.op, str) or sliced.shape is None:
        return None
    scope = Scope(sliced.facts)
    try:
        sizes = shape_after([sliced.op], scope.shape(sliced.shape), scope)
    except InvalidSliceError, UndefinedSliceError:
        return None
    return None if sizes is None else tuple(map(scope.public, sizes))


def merged(derived: PublicShape, held: HeldShape) -> PublicShape:
    """Return the derived shape, with the file's sizes where it has none."""
    if derived is None or held is None or len(derived) != len(held):
        return held if derived is None else derived
    return tuple([b if a is None else a for a, b in zip(derived, held, strict=True)])
