"""`stridecut shapes`."""

from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json


def shapes(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write the annotated model.")
    ] = None,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    """Annotate every tensor of an ONNX model with its true sizes, in the inputs' symbols.

    Example: stridecut shapes model.onnx -o annotated.onnx --assume 'seq>=4'
    """
    from stridecut import models

    print_report(models.shapes(model, output, assume), as_json)
