"""`stridecut convert`."""

import sys
from shlex import quote
from typing import Annotated

import typer

from stridecut.cli.options import Assume, Json, Shape
from stridecut.cli.terminal import print_json, print_line, printable
from stridecut.errors import SliceError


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
