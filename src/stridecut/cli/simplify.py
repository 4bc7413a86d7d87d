"""`stridecut simplify`."""

from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json, Output
from stridecut.cli.shapes import Rules, load_rules


def simplify(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    output: Output,
    assume: Assume = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Rewrite until this target takes every slice."),
    ] = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Drop, fuse and respell an ONNX model's slices, keeping its outputs bit-identical.

    Exits 1, and writes nothing, if a slice cannot be rewritten for the target.

    Example: stridecut simplify model.onnx -o out.onnx --target ncnn --assume "height==640"
    """
    from stridecut import models

    load_rules(rules)
    try:
        print_report(models.simplify(model, output, assume or (), target=target), as_json)
    except models.UnfitSlicesError as error:
        print_report(error.report, as_json)
        raise typer.Exit(1) from None
