"""`stridecut simplify`."""

from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json, Output


def simplify(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    output: Output,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    """Drop, fuse and respell an ONNX model's slices, keeping its outputs bit-identical.

    Example: stridecut simplify model.onnx -o small.onnx --assume "seq<=512"
    """
    from stridecut import models

    print_report(models.simplify(model, output, assume or ()), as_json)
