"""Reading an index from text, as people type and paste it."""

import ast
import re

from stridecut.core.index import UNKNOWN, Bound, Index, from_python, refuse_advanced, validate
from stridecut.core.plain_text import plain_index
from stridecut.errors import InvalidSliceError, quoted
from stridecut.symbolic.expr import read_int
from stridecut.symbolic.text import clean, dotted_name, source_of, syntax_tree, without_comments

_UNKNOWN_NAME = "__unknown__"
_SUBSCRIPTED = re.compile(r"(?:\w[\w.]* ?= ?|return )?(?:[^\W\d][\w.]*)? ?(?=\[)")
_BRACKET = re.compile(r"[][]")
_SEPARATED_SIZES = re.compile(r"[(\[]? ?(?:\d+|\?)(?:(?: ?[xX\u00d7] ?| )(?:\d+|\?))+ ?[])]?")
_BARE_QUESTION_MARK = re.compile(r"""(["'])[^"']*\1|\?""")


def parse_source(source: str, shown: str, kind: str) -> ast.expr:
    """Return the syntax tree of cleaned text in which `?` may stand for a bound."""
    if "?" in source:
        source = _BARE_QUESTION_MARK.sub(lambda m: m[0] if m[1] else f" {_UNKNOWN_NAME} ", source)
    return syntax_tree(source.strip(), shown, kind)


def read_bound(node: ast.expr) -> Bound:
    value = read_int(node)
    return UNKNOWN if not isinstance(value, int) and _UNKNOWN_NAME in value.symbols else value


def parse_indices(text: str) -> list[Index]:
    """Read one index, or several in a row. A leading name and the brackets are optional.

    >>> from stridecut.core.index import format_index
    >>> [format_index(index) for index in parse_indices("x[1:, np.newaxis][::2]")]
    ['[1:, None]', '[::2]']
    """
    if (plain := plain_index(text)) is not None:
        validate(index := from_python(plain))
        return [index]
    source = clean(without_comments(text)).removesuffix(";").rstrip()
    if not source:
        raise InvalidSliceError("the slice is empty; write '[...]' for the whole input")
    lead = _SUBSCRIPTED.match(source)
    groups = _bracket_groups(source[lead.end() :]) if lead else None
    return [_parse_index(group, text) for group in groups or [f"[{source}]"]]


def _bracket_groups(source: str) -> list[str] | None:
    """Split `[a][b]`. Python's own parser would nest a long chain too deeply."""
    groups, depth, start = [], 0, 0
    for bracket in _BRACKET.finditer(source):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            groups.append(source[start : bracket.end()].strip())
            start = bracket.end()
    whole = start == len(source) and all(group.startswith("[") for group in groups)
    return groups if whole else None


def _parse_index(group: str, shown: str) -> Index:
    tree = parse_source("x" + group, shown, "a slice")
    if not (isinstance(tree, ast.Subscript) and isinstance(tree.value, ast.Name)):
        raise InvalidSliceError(f"cannot read {quoted(shown)} as a slice: check its brackets")
    items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
    index = from_python(tuple(map(_read_item, items)))
    validate(index)
    return index


def _is_none(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return node.value is None
    return dotted_name(node).rpartition(".")[2] == "newaxis"


def _read_slice(*parts: ast.expr | None) -> slice:
    return slice(*[None if part is None or _is_none(part) else read_bound(part) for part in parts])


def _read_item(node: ast.expr) -> object:
    if isinstance(node, ast.Slice):
        return _read_slice(node.lower, node.upper, node.step)
    if _is_none(node):
        return None
    if isinstance(node, ast.Constant) and (node.value is ... or isinstance(node.value, bool)):
        return node.value
    name = dotted_name(node)
    if name == "Ellipsis":
        return ...
    if name.lower() in ("none", "null", "ellipsis"):
        raise InvalidSliceError(f"{quoted(name)} would be a symbol; write None or '...'")
    called = dotted_name(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Call) and called == "slice":
        if node.keywords or not 1 <= len(node.args) <= 3:
            raise InvalidSliceError(f"{source_of(node)}: slice() takes one to three bounds")
        return _read_slice(*node.args)
    if isinstance(node, ast.List | ast.Tuple | ast.Compare) or called in _ARRAY_MAKERS:
        raise refuse_advanced(source_of(node))
    return read_bound(node)


_ARRAY_MAKERS = ("array", "asarray", "tensor", "arange", "range", "ix_")


def parse_shape(text: str) -> tuple[Bound, ...]:
    """Read sizes, with or without brackets. `?` and `None` are unknown.

    >>> parse_shape("(n, 3, None)"), parse_shape("1x3x8"), parse_shape("torch.Size([2])")
    ((n, 3, ?), (1, 3, 8), (2,))
    """
    source = clean(without_comments(text))
    if _SEPARATED_SIZES.fullmatch(source):
        source = ",".join(re.findall(r"\d+|\?", source))
    node = parse_source(source or "()", text, "a shape such as n,3,224")
    if (
        isinstance(node, ast.Call)
        and dotted_name(node.func).endswith(("Size", "Shape"))
        and node.args
    ):
        node = node.args[0]
    sizes = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    return tuple([UNKNOWN if _is_none(size) else read_bound(size) for size in sizes])
