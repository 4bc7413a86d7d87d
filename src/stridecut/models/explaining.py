"""Listing a model's slices in Python notation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stridecut.api.explanation import format_shape
from stridecut.api.infer import PublicShape
from stridecut.core.scope import mentions_placeholder
from stridecut.dialects.base.attributes import to_json
from stridecut.models.conditions import plainest
from stridecut.models.faults import faults_of
from stridecut.models.notation import python_of
from stridecut.models.reading import read_model
from stridecut.models.report import counted, list_names
from stridecut.models.slices import ModelSlice, merged, output_shape
from stridecut.symbolic import Assumptions

if TYPE_CHECKING:
    from stridecut.models.onnx.io import ModelLike


@dataclass(frozen=True)
class SliceGroup:
    """Slices with the same spelling and shapes."""

    python: str
    """The Python index, or the op itself where it has none."""
    shape_in: PublicShape
    shape_out: PublicShape
    remarks: tuple[str, ...]
    """Where it is invalid, undefined or hazardous."""
    names: tuple[str, ...]

    def to_json(self) -> dict[str, object]:
        return {"count": len(self.names)} | {key: to_json(v) for key, v in vars(self).items()}


@dataclass(frozen=True)
class ModelExplanation:
    """A model's slices, grouped, in the order of their first use."""

    groups: tuple[SliceGroup, ...]

    @property
    def slices(self) -> int:
        return sum(len(group.names) for group in self.groups)

    def to_json(self) -> dict[str, object]:
        return {"slices": self.slices, "groups": [group.to_json() for group in self.groups]}

    def lines(self) -> Iterator[str]:
        patterns: dict[str, list[SliceGroup]] = {}
        for group in self.groups:
            patterns.setdefault(group.python, []).append(group)
        for python, groups in patterns.items():
            yield python
            for group in groups:
                shapes = f"{format_shape(group.shape_in)} -> {format_shape(group.shape_out)}"
                yield f"  {shapes}  {list_names(group.names)}"
                yield from (f"    {remark}" for remark in group.remarks)
        yield f"{counted(self.slices, 'slice')} in {counted(len(patterns), 'pattern')}"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def explain(model: ModelLike, assume: Assumptions = ()) -> ModelExplanation:
    """Return the slices of an ONNX, TFLite or GraphDef model, with the shapes in and out.

    Raises `SliceError` for a file that cannot be read; a faulty slice is listed with its fault.

    >>> from onnx.parser import parse_model
    >>> print(explain(parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[?] y) { y = Slice<starts=[0], ends=[3]>(x) }''')))
    x[:3]
      (n,) -> (min(n, 3),)  'y'
    1 slice in 1 pattern
    """
    slices, _ = read_model(model, assume)
    grouped: dict[tuple[str, PublicShape, PublicShape, tuple[str, ...]], list[str]] = {}
    for sliced, names in slices.names.items():
        result = merged(output_shape(sliced), sliced.declared)
        key = python_of(sliced), sliced.shape, result, tuple(_remarks(sliced))
        grouped.setdefault(key, []).extend(names)
    return ModelExplanation(tuple([SliceGroup(*key, tuple(v)) for key, v in grouped.items()]))


def _remarks(sliced: ModelSlice) -> Iterator[str]:
    for kind, when, message, facts in faults_of(sliced):
        if when is True:
            yield f"{kind}: {message}"
        elif not mentions_placeholder(when):
            yield f"{kind} where {plainest(facts, when)}: {message}"
