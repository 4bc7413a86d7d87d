"""The error types, and the wording that their messages share."""

from collections.abc import Iterable


class SliceError(ValueError):
    """The base of every error that stridecut raises for bad input."""


class InvalidSliceError(SliceError):
    """The slice is malformed, or its own framework refuses it."""


class SliceIndexError(InvalidSliceError, IndexError):
    """A pick is out of range, or the index does not fit the rank: NumPy's `IndexError`."""


class UndefinedSliceError(SliceError):
    """The op's runtime crashes, reads foreign memory, or disagrees with itself."""


class NotExpressibleError(SliceError):
    """The target framework or array type cannot do this slice."""


class LimitError(SliceError):
    """The input is past a stated limit of size or nesting."""


def quoted(value: object, width: int = 60) -> str:
    """Return a user's value for a message: short, and with control characters escaped."""
    if isinstance(value, int) and value.bit_length() > 4 * width:
        return f"an integer of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Return the message for a misspelt name, with the nearest choice if there is one."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(name)[:100].lower(), by_lower, n=1)
    hint = f"did you mean {by_lower[near[0]]!r}? " if near else ""
    return f"unknown {kind} {quoted(name)}; {hint}choose from {', '.join(by_lower.values())}"
