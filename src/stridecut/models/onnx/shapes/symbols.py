"""The symbols that stand for a model's input sizes, and their names in the file."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

from stridecut.core.index import AXIS_SIZE
from stridecut.models.onnx.shapes.dim_text import read_claim
from stridecut.models.onnx.shapes.size_text import arithmetic
from stridecut.symbolic import CONSTANTS, Int, Symbol, symbols_of

if TYPE_CHECKING:
    from onnx import TensorShapeProto, ValueInfoProto

# What exporters write for "any size". Two such axes need not be equal.
ANONYMOUS = frozenset({"", "?", "*", "-1", "None"})
_RESERVED = frozenset({AXIS_SIZE.name, "min", "max", *CONSTANTS, *keyword.kwlist})


def _is_plain(label: str) -> bool:
    return (
        label.isidentifier()
        and label not in _RESERVED
        and unicodedata.is_normalized("NFKC", label)  # Python would read another name
    )


class Symbols:
    """One symbol for each distinct `dim_param` of the inputs, and for each unnamed axis.

    A label that is no identifier, such as `past + 1`, is a name like any other: no runtime
    enforces its arithmetic, and exporters write labels that are false.
    """

    def __init__(self, inputs: Iterable[ValueInfoProto]) -> None:
        self.shapes: dict[str, tuple[Int, ...] | None] = {}
        """The shape of each input, or `None` for unknown rank."""
        self.axes: dict[str, list[tuple[str, int]]] = {}
        """For each symbol's name, the `(input, axis)` pairs that have its size."""
        self.labels: dict[str, str] = {}
        """For each symbol's name, its `dim_param` in the file. Unnamed axes have none."""
        self._by_label: dict[str, Symbol] = {}
        typed = [(value.name, value.type.tensor_type) for value in inputs]
        self._taken = {str(dim.dim_param) for _, kind in typed for dim in kind.shape.dim}
        for name, kind in typed:
            sizes = [self._size(name, axis, dim) for axis, dim in enumerate(kind.shape.dim)]
            self.shapes[name] = tuple(sizes) if kind.HasField("shape") else None

    def _size(self, tensor: str, axis: int, dim: TensorShapeProto.Dimension) -> Int:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        label = str(dim.dim_param)
        if label in ANONYMOUS:
            symbol = self._coin(f"{tensor}_{axis}")
        else:
            symbol = self._by_label.get(label) or (
                Symbol(label) if _is_plain(label) else self._coin(label)
            )
            self._by_label[label], self.labels[symbol.name] = symbol, label
        self.axes.setdefault(symbol.name, []).append((tensor, axis))
        return symbol

    def _coin(self, hint: str) -> Symbol:
        name = re.sub(r"[^0-9A-Za-z_]+", "_", hint).strip("_")
        name = self.unused(name if name.isidentifier() else f"size_{name}")
        self._taken.add(name)
        return Symbol(name)

    def unused(self, name: str) -> str:
        """Return the name, with a suffix if it already means something."""
        found, count = name, 1
        while found in self._taken or found in _RESERVED:
            count += 1
            found = f"{name}_{count}"
        return found

    def is_free(self, label: str) -> bool:
        """Whether a label can stand in an expression without meaning something else."""
        return _is_plain(label) and label not in self._taken

    def determine(self, value: object) -> bool:
        """Whether an expression or condition mentions input sizes alone."""
        return all([name in self.axes for name in symbols_of(value)])

    def read(self, dim: TensorShapeProto.Dimension) -> Int | None:
        """Return what a declared dimension claims, or `None` if it is not in input symbols."""
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else None
        label = str(dim.dim_param)
        if label in self._by_label or label in ANONYMOUS:
            return self._by_label.get(label)
        size, parts = read_claim(label) or (None, 1)
        return size if parts == 1 and self.determine(size) else None

    def write(self, size: Int) -> str:
        """Return the `dim_param` for a size."""
        if type(size) is Symbol:
            return self.labels.get(size.name, size.name)
        text = arithmetic(size)
        while text in self._by_label:  # that label names an input axis, whatever its size
            text = f"({text})"
        return text
