"""Python functions, generated once for a spec, that do `bind` in a fraction of a microsecond.

Each handles plain integers only, and raises on anything else. The general code then takes over,
and words any error. No text of the user's enters the source, except through `repr`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import index
from types import FunctionType
from typing import SupportsIndex

from stridecut.core.index import AXIS_SIZE, to_numpy
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import SliceError, quoted
from stridecut.symbolic import Expr, Int, Node, Symbol, as_int, substitute

MAX_OPS, MAX_WEIGHT = 16, 120
"""A larger spec gets no function: compiling it would cost more than it saves."""

_fixed_width: dict[type, Callable[[SupportsIndex], int]] = {}
"""The integer types of NumPy that have been met. Their values need no check."""


def read_values(values: Mapping[str, object]) -> dict[str, Int]:
    """Check what a user binds, whether the spec uses it or not."""
    if AXIS_SIZE.name in values:
        raise SliceError(f"{quoted(AXIS_SIZE.name)} is the size of each axis, and cannot be bound")
    numbers = {name: as_int(value, name) for name, value in values.items()}
    for kind in map(type, values.values()):
        if kind.__module__ == "numpy" and kind.__name__.lstrip("u").startswith("int"):
            _fixed_width[kind] = index
    return numbers


class Function:
    """A function's source under construction, with the objects that it refers to."""

    def __init__(self, symbols: Iterable[str]) -> None:
        self.variables = {name: Symbol(f"v{i}") for i, name in enumerate(symbols)}
        self.lines: list[str] = []
        self.globals: dict[str, object] = {}

    def code(self, value: object) -> str:
        """Return the source that builds a value, with a variable in place of each symbol."""
        if isinstance(value, Node):
            return f"({substitute(value, self.variables)})"
        if isinstance(value, tuple) and _varies(value):
            items = f"({''.join(f'{self.code(item)}, ' for item in value)})"
            if type(value) is tuple:
                return items
            return f"{self.code(tuple.__new__)}({self.code(type(value))}, {items})"
        if isinstance(value, slice) and _varies(value):
            return f"slice{self.code((value.start, value.stop, value.step))}"
        self.globals[name := f"c{len(self.globals)}"] = value
        return name

    def compile(self, parameters: str) -> FunctionType:
        made: dict[str, FunctionType] = {}
        exec("\n    ".join([f"def generated({parameters}):", *self.lines]), self.globals, made)
        return made["generated"]


def _varies(value: object) -> bool:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    return any(map(_varies, value)) if isinstance(value, tuple) else isinstance(value, Node)


def generate_binder[T](
    ops: Sequence[Op], chain: Callable[[Iterable[Op]], T] | None
) -> Callable[[Mapping[str, object]], Op | T] | None:
    """Return a function from values to the bound op, or to `chain` of the bound ops."""
    symbols = sorted(frozenset().union(*[op.symbols for op in ops]))
    if len(ops) > MAX_OPS or sum(op.weight for op in ops) > MAX_WEIGHT or AXIS_SIZE.name in symbols:
        return None
    # One symbol for each expression: the template, whose bounds are then computed once.
    bounds: dict[Expr, Symbol] = {}
    templates = [
        op.map_bounds(lambda bound: bounds.setdefault(bound, Symbol(f"?bound{len(bounds)}")))
        for op in ops
    ]
    function = Function([*symbols, *[symbol.name for symbol in bounds.values()]])
    code, lines = function.code, function.lines
    for name in symbols:
        v = function.variables[name]
        lines.append(f"{v} = values[{name!r}]")
        lines.append(f"if type({v}) is not int or {v}.bit_length() > 64:")
        lines.append(f"    {v} = {code(_fixed_width)}[type({v})]({v})")
    lines.append(f"if len(values) > {len(symbols)}: {code(read_values)}(values)")
    lines += [f"{function.variables[s.name]} = {code(bound)}" for bound, s in bounds.items()]
    for position, template in enumerate(templates):
        fields = dict(vars(template))
        if isinstance(template, BasicIndex):
            fields |= {} if template.has_unknowns else {"numpy_index": to_numpy(template.index)}
        elif used := sorted(template.symbols):
            fields["bound_from"] = (template, *map(Symbol, used))
        lines.append(f"op{position} = {code(object.__new__)}({code(type(template))})")
        lines.append(f"fields = op{position}.__dict__")
        lines += [f"fields[{key!r}] = {code(value)}" for key, value in fields.items()]
    built = "".join(f"op{position}, " for position in range(len(ops)))
    lines.append(f"return {code(chain)}(({built}))" if chain else "return op0")
    return function.compile("values")
