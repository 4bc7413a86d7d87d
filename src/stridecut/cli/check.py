"""`stridecut check`."""

from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json


def check(
    model: Annotated[Path, typer.Argument(help="An ONNX, TFLite or frozen GraphDef file.")],
    assume: Assume = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="ORIGINAL.onnx", help="Also compare outputs with the model it was made from."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also report slices that this framework cannot run."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find wrong dimensions and faulty slices in a model. Exits 1 if there are errors.

    Example: stridecut check slim.onnx --against model.onnx --assume "seq>=1"
    """
    from stridecut import models

    report = models.check(model, assume or (), against=against, target=target)
    print_report(report, as_json)
    if not report.ok:
        raise typer.Exit(1)
