"""Python functions, generated once for a spec, that do `bind` in a fraction of a microsecond.

Each handles plain integers only, and raises on anything else. The general code then takes over,
and words any error. No text of the user's enters the source, except through `repr`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import index
from types import FunctionType
from typing import ClassVar

from stridecut.core.index import AXIS_SIZE, Index, NumpyIndex, from_python, to_numpy
from stridecut.dialects.base.op import Op
from stridecut.dialects.numpy import BasicIndex
from stridecut.errors import SliceError, quoted
from stridecut.symbolic import Expr, Int, Node, Symbol, as_int, substitute
from stridecut.symbolic.reader import checked

MAX_OPS, MAX_WEIGHT = 16, 120
"""A larger spec gets no function: compiling it would cost more than it saves."""

SMALL = 2**30 - 1
"""Python is quickest up to here, and no such integer is a framework's marker or overflows."""

_as_plain: dict[type, Callable[[int], int]] = {int: checked}
"""By integer type. NumPy's are added as they are met, since this layer does not import it."""


class BoundIndex(BasicIndex):
    """An index that holds only what NumPy needs, until more is asked of it."""

    __slots__ = ("numpy_index",)
    numpy_index: ClassVar[NumpyIndex]  # a slot, but no attribute of the op

    @cached_property  # type: ignore[misc]
    def index(self) -> Index:
        return from_python(self.numpy_index)

    def __reduce__(self) -> tuple[type[BasicIndex], tuple[Index]]:
        return BasicIndex, (self.index,)


def read_values(values: Mapping[str, object]) -> dict[str, Int]:
    """Check what a user binds, whether the spec uses it or not."""
    if AXIS_SIZE.name in values:
        raise SliceError(f"{quoted(AXIS_SIZE.name)} is the size of each axis, and cannot be bound")
    numbers = {name: as_int(value, name) for name, value in values.items()}
    for kind in map(type, values.values()):
        if kind.__module__ == "numpy" and kind.__name__.lstrip("u").startswith("int"):
            _as_plain[kind] = index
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
            parts = value.start, value.stop, value.step
            return f"slice{self.code(parts[:2] if value.step == 1 else parts)}"
        if value is None or type(value) is int:
            return repr(value)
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
        lines.append(f"if type({v}) is not int or not -{SMALL} < {v} < {SMALL}:")
        lines.append(f"    {v} = {code(_as_plain)}[type({v})]({v})")
    lines.append(f"if len(values) > {len(symbols)}: {code(read_values)}(values)")
    limits_bits = not all(isinstance(op, BasicIndex) for op in ops)  # as building the op would
    for bound, symbol in bounds.items():
        check = code(checked) if limits_bits and type(bound) is not Symbol else ""
        lines.append(f"{function.variables[symbol.name]} = {check}{code(bound)}")
    for position, template in enumerate(templates):
        op, fields = f"op{position}", dict(vars(template))
        if isinstance(template, BasicIndex) and not template.has_unknowns:
            taken = fields["numpy_index"] = to_numpy(template.index)
            if not chain and len(taken) == len(template.index):
                lines.append(f"{op} = {code(object.__new__)}({code(BoundIndex)})")
                lines.append(
                    f"{code(vars(BoundIndex)['numpy_index'].__set__)}({op}, {code(taken)})"
                )
                break
        elif not isinstance(template, BasicIndex):
            fields["bound_from"] = (template, *map(Symbol, sorted(template.symbols)))
        lines.append(f"{op} = {code(object.__new__)}({code(type(template))})")
        lines.append(f"fields = {op}.__dict__")
        lines += [f"fields[{key!r}] = {code(value)}" for key, value in fields.items()]
    built = "".join(f"op{position}, " for position in range(len(ops)))
    lines.append(f"return {code(chain)}(({built}))" if chain else "return op0")
    return function.compile("values")
