"""Printing. Text from users and their files stays text: no markup, no control characters."""

import json
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def printable(text: object) -> str:
    """Return one line of text, with control characters written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_line(text: object = "") -> None:
    print(printable(text))


def print_json(report: object) -> None:
    json.dump(report, sys.stdout, indent=2)
    print()
