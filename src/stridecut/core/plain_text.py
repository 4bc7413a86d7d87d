"""Index text that holds only integers. This imports none of the engine, so it loads at once."""

import re
from functools import lru_cache
from typing import Any

type NumpyIndex = tuple[Any, ...]
"""Slices, integers, `None` and the ellipsis. Each array library types these in its own way."""

_PLAIN = re.compile(
    r"(?:[a-z_]+)?\[(?:[-:, .]|None|0(?![0-9])|[1-9][0-9]{0,18}+(?![0-9])){1,200}+\]"
)
_WORDS = {"...": ..., "None": None}


def plain_index(text: str) -> NumpyIndex | None:
    """Read text such as `[1:-1, ..., 0]` without Python's parser. Other text gives `None`."""
    if not _PLAIN.fullmatch(text):
        return None
    try:
        return tuple([_plain_item(item) for item in text[text.index("[") + 1 : -1].split(",")])
    except ValueError:
        return None


def _plain_item(item: str) -> object:
    if ":" in item:
        start, stop, step = item.split(":") if item.count(":") == 2 else (*item.split(":"), "")
        return slice(
            int(start) if start.strip() else None,
            int(stop) if stop.strip() else None,
            int(step) if step.strip() else None,
        )
    return _WORDS[word] if (word := item.strip()) in _WORDS else int(word)


@lru_cache(maxsize=1024)
def plain_view_index(text: str) -> NumpyIndex | None:
    """As `plain_index`, with an ellipsis so that NumPy never returns a scalar."""
    index = plain_index(text)
    return index if index is None or ... in index else (*index, ...)
