"""The commands on one slice: `convert`, and `explain`, which takes files too."""

import sys
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from stridecut.cli.models import Rules, explain_model, load_rules
from stridecut.cli.options import Assume, Json, Shape
from stridecut.cli.terminal import print_json, print_line, printable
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
    from stridecut.cli.files import explain_file, is_tensor_path
    from stridecut.models.files import is_model_path

    if is_tensor_path(spec):
        if shape is not None or assume:
            raise SliceError("a file holds its own shapes; leave out --shape and --assume")
        explain_file(Path(spec), as_json)
        return
    if is_model_path(spec):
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


def convert(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A slice, in any spelling.")],
    to: Annotated[
        str,
        typer.Option(
            "--to",
            "-t",
            metavar="TARGET",
            help="A framework, opset or profile: tf, ncnn, onnx:9, tflite:gpu.",
        ),
    ],
    shape: Shape = None,
    assume: Assume = None,
    as_json: Json = False,
    code: Annotated[bool, typer.Option("--code", help="Print source for that framework.")] = False,
) -> None:
    """Write a slice as another framework's ops.

    Example: stridecut convert "[..., ::-1]" --to onnx --shape h,w,3
    """
    from stridecut.api.convert import convert as convert_spec
    from stridecut.api.convert import taken_as_nonnegative, to_code
    from stridecut.core.text import parse_shape

    if as_json and code:
        raise SliceError("give --json or --code, not both")
    sizes = None if shape is None else parse_shape(shape)
    ops = convert_spec(spec, to, sizes, assume)
    if code:
        print(to_code(ops, to, sizes).rstrip("\n"))
    elif as_json:
        print_json([{"op": op.name, "attrs": op.attrs} for op in ops])
    else:
        for op in ops or [ops]:
            print_line(repr(op))
    for name in taken_as_nonnegative(spec, sizes, assume or ()):
        advice = f"to allow a negative one, add --assume {quote(f'signed({name})')}"
        print(printable(f"note: this takes {name} >= 0; {advice}"), file=sys.stderr)
