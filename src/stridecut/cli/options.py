"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Assume = Annotated[
    list[str] | None,
    typer.Option(
        "--assume", "-a", metavar="FACT", help="A fact about symbols, such as 'n>=4'. Repeatable."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Shape = Annotated[
    str | None,
    typer.Option(
        "--shape", "-s", metavar="SIZES", help="The input's sizes, such as n,3,224; ? is unknown."
    ),
]
