"""What expressions and conditions share: an immutable tree, and ways to walk and rebuild it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from stridecut.errors import LimitError, SliceError

MAX_WEIGHT = 100_000
"""The most nodes in one expression, counting shared ones each time they appear."""
MAX_HEIGHT = 100
"""The most levels in one expression, so that recursion over it is safe."""

SYMBOL, PRODUCT, FLOOR_DIV, MIN, MAX, SELECT, COMPARE, ALL_OF, ANY_OF, SUM = range(10)
"""Each class's `tag`, by which the modules below the classes tell them apart."""
NONNEGATIVE, ZERO, NONZERO = range(3)
"""What a comparison says of its value."""

type Linear = tuple[tuple[tuple[Node, int], ...], int]
type Visit = Callable[[Any], Any]
"""Takes a node to its replacement: an integer for an integer, a truth for a truth."""


def too_large() -> LimitError:
    return LimitError(
        f"an expression grew past the limit of {MAX_WEIGHT:,} nodes or {MAX_HEIGHT} levels"
    )


class Node:
    """An immutable tree, compared by structure.

    Hashes are built from integers alone, so they order terms alike in every process.
    """

    __slots__ = ("_hash", "_symbols", "args", "height", "weight")
    tag: ClassVar[int]
    args: tuple[Any, ...]
    weight: int
    height: int
    _hash: int
    _symbols: frozenset[str] | None

    def __init__(self, *args: Node | int) -> None:
        weight, height = 1, 0
        for arg in args:
            if isinstance(arg, int):
                weight += 1
            else:
                weight += arg.weight
                height = arg.height if arg.height > height else height
        if weight > MAX_WEIGHT or height >= MAX_HEIGHT:
            raise too_large()
        self.args, self.weight, self.height = args, weight, height + 1
        self._hash, self._symbols = hash((self.tag, args)), None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and self._hash == other._hash and self.args == other.args
        )

    def __reduce__(self) -> tuple[type[Node], tuple[object, ...]]:
        return type(self), self.args

    @property
    def children(self) -> Iterable[Node]:
        return [arg for arg in self.args if isinstance(arg, Node)]

    @property
    def symbols(self) -> frozenset[str]:
        """The names of the symbols that appear."""
        names = self._symbols
        if names is None:
            first, *others = self.children
            names = first.symbols
            if others:
                names = names.union(*[child.symbols for child in others])
            self._symbols = names
        return names

    def rebuilt(self, visit: Visit) -> Node | int:
        """Return the node with `visit` applied to each child, in normal form again."""
        return self

    def _read(self, value: object, role: str) -> Node | int:
        """Read a user's value for a symbol. A condition leaves that to its first expression."""
        first: Node = self.args[0]
        return first._read(value, role)

    def substitute(self, values: Mapping[str, object] | None = None, /, **named: object) -> Any:
        """Replace symbols by integers, expressions or expression text; others stay."""
        given = {**(values or {}), **named}
        return substitute(self, {s: self._read(given[s], s) for s in self.symbols if s in given})

    def evaluate(self, values: Mapping[str, int] | None = None, /, **named: int) -> int:
        """Return the value for the given symbols. Raises `SliceError` if one is missing.

        >>> import stridecut as sc
        >>> sc.expr("n // 2").evaluate(n=7)
        3
        """
        result: Node | int = self.substitute(values, **named)
        if isinstance(result, Node):
            raise SliceError(f"{self} needs a value for {', '.join(sorted(result.symbols))}")
        return result


def linear_form(value: Node) -> Linear:
    """Return an expression as its `(atom, coefficient)` terms and its constant."""
    return (value.args[0], value.args[1]) if value.tag == SUM else (((value, 1),), 0)


def weight_of(value: Node | int) -> int:
    return 0 if isinstance(value, int) else value.weight


def symbols_of(value: object) -> frozenset[str]:
    """Return the symbols of an expression or condition, and none for anything else."""
    return value.symbols if isinstance(value, Node) else frozenset()


def transform(value: object, rule: Callable[[Node], object]) -> Any:
    """Rewrite from the top: `rule` returns a node's replacement, or `None` to descend."""
    done: dict[Node, object] = {}

    def visit(node: object) -> object:
        if not isinstance(node, Node):
            return node
        result = done.get(node)
        if result is None:
            result = rule(node)
            done[node] = result = node.rebuilt(visit) if result is None else result
        return result

    return visit(value)


def substitute(value: object, values: Mapping[str, Node | int]) -> Any:
    """Replace symbols in an expression or condition. Anything else is returned as it is."""

    def rule(node: Node) -> object:
        if node.tag == SYMBOL:
            return values.get(node.args[0], node)
        return node if values.keys().isdisjoint(node.symbols) else None

    return transform(value, rule)


def walk(value: object) -> Iterator[Node]:
    """Yield each distinct node of an expression or condition, parents first."""
    pending = [value] if isinstance(value, Node) else []
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        fresh = [child for child in node.children if child not in seen]
        seen.update(fresh)
        pending += fresh
