"""Text as people paste it, turned into Python's syntax tree."""

import ast
import re
from itertools import accumulate

from stridecut.errors import InvalidSliceError, LimitError, quoted

MAX_TEXT = 200_000
MAX_NESTING = 50
MAX_DEPTH = 200

# What word processors and web pages turn typed characters into.
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2026": "...", "\u2264": "<=", "\u2265": ">="}
    | {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\ufeff": "", "\u200b": ""}
    | {"\uff1a": ":", "\uff0c": ",", "\uff08": "(", "\uff09": ")", "\uff3b": "[", "\uff3d": "]"}
)
_BRACKETS = re.compile(r"[][(){}]")
_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|(?<!\w)#[^\r\n]*""")  # `n#2` may be a name


def without_comments(text: str) -> str:
    """Drop the comments from pasted source. Not for names in files, where `#` is no comment."""
    return _COMMENT.sub(r"\1", text) if "#" in text and len(text) <= MAX_TEXT else text


def clean(text: str) -> str:
    """Undo typography and line breaks. Refuses text that is past the limits."""
    if len(text) > MAX_TEXT:
        raise LimitError(f"text of {len(text):,} characters is past the limit of {MAX_TEXT:,}")
    text = " ".join((text if text.isascii() else text.translate(_TYPOGRAPHY)).split())
    if len(text) > MAX_NESTING:
        steps = (1 if bracket in "([{" else -1 for bracket in _BRACKETS.findall(text))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            raise LimitError(f"{quoted(text)} nests brackets past the limit of {MAX_NESTING}")
    return text


def syntax_tree(source: str, shown: str, kind: str) -> ast.expr:
    """Parse cleaned `source`; errors speak of the user's text `shown` as a `kind`."""
    try:
        if "#" in source:  # Python would drop the rest silently, line breaks being gone
            raise SyntaxError("'#' cannot be part of a name or number")
        return ast.parse(source, mode="eval").body
    except RecursionError, MemoryError:
        raise too_deep() from None
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", error)
        raise InvalidSliceError(f"cannot read {quoted(shown)} as {kind}: {reason}") from None


def too_deep() -> LimitError:
    return LimitError(f"an expression nests operators past the limit of {MAX_DEPTH}")


def source_of(node: ast.AST) -> str:
    """Return a node's text for a message."""
    try:
        return quoted(ast.unparse(node))
    except RecursionError, ValueError:
        return "this text"


def dotted_name(node: ast.expr) -> str:
    """Return `a.b.c` for a name with attributes, and nothing for any other node."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else ""
