"""`stridecut shapes`."""

from importlib import import_module
from pathlib import Path
from runpy import run_path
from typing import Annotated

import typer

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json
from stridecut.errors import SliceError, quoted

Rules = Annotated[
    list[str] | None,
    typer.Option(
        "--rules",
        metavar="FILE",
        help="A Python file or module to run first, for its shape rules. Repeatable.",
    ),
]


def load_rules(sources: list[str] | None) -> None:
    for source in sources or ():
        here = Path(f"{source}.py")  # the working folder is not on the module path
        file = here if here.is_file() else Path(source).expanduser()
        try:
            run_path(str(file)) if file.is_file() or file.suffix == ".py" else import_module(source)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise SliceError(f"cannot load the rules {quoted(source, 300)}: {reason}") from error


def shapes(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write the annotated model.")
    ] = None,
    assume: Assume = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Annotate every tensor of an ONNX model with its true sizes, in the inputs' symbols.

    Example: stridecut shapes model.onnx -o annotated.onnx --assume 'seq>=4'
    """
    from stridecut import models

    load_rules(rules)
    print_report(models.shapes(model, output, assume), as_json)
