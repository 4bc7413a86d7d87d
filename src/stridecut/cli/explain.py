"""`stridecut explain`."""

from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.options import Assume, Json, Shape
from stridecut.cli.shapes import Rules, load_rules
from stridecut.cli.terminal import print_json
from stridecut.errors import SliceError


def explain(
    spec: Annotated[
        str,
        typer.Argument(
            metavar="SPEC|FILE", help="A slice, a model (.onnx, .tflite, .pb) or a file of tensors."
        ),
    ],
    shape: Shape = None,
    assume: Assume = None,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Show what a slice does, or list the slices of a model or the tensors of a file.

    Example: stridecut explain "[1:-1, ::-2]" --shape n,6
    """
    from stridecut.cli.cut import explain_file, is_tensor_path
    from stridecut.models.files import is_model_path

    if is_tensor_path(spec):
        if shape is not None or assume:
            raise SliceError("a file holds its own shapes; leave out --shape and --assume")
        explain_file(Path(spec), as_json)
        return
    if is_model_path(spec):
        from stridecut.cli.explain_model import explain_model

        if shape is not None:
            raise SliceError(
                "a model holds its own shapes; use --assume 'n==3' rather than --shape"
            )
        load_rules(rules)
        explain_model(Path(spec), assume or [], as_json)
        return
    from stridecut.api.explain import explain as explain_spec
    from stridecut.core.text import parse_shape

    found = explain_spec(spec, None if shape is None else parse_shape(shape), assume)
    if as_json:
        print_json(found.to_json())
    else:
        typer.echo("\n".join(found.lines(lambda cell: typer.style(cell, "black", "green"))))
