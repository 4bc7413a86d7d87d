"""Printing what the functions of `stridecut.models` return."""

from collections.abc import Iterable
from typing import Protocol

from stridecut.cli.terminal import print_json, print_line


class Printable(Protocol):
    def lines(self) -> Iterable[str]: ...
    def to_json(self) -> object: ...


def print_report(report: Printable, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        for line in report.lines():
            print_line(line)
