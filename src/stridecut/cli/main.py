"""The `stridecut` command: 0 for success, 1 for findings, 2 for bad input."""

import re
import signal
import sys
from importlib import import_module
from io import TextIOWrapper

import typer

from stridecut import __version__
from stridecut.cli.terminal import printable
from stridecut.errors import SliceError

COMMANDS = {
    "explain": "slices", "convert": "slices", "cut": "files",
    "shapes": "models", "check": "models", "simplify": "models",
}  # fmt: skip
"""Each is a function of that name, in this module."""

# `-3:` and `-k:` are slices, not options. A leading space tells the argument parser so.
_NEGATIVE_SPEC = re.compile(r"-(?:[\d(]|\w[^=/\\.]*:[^/\\]*$)")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"stridecut {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Read, explain, convert, check and run strided slices.

    Example: stridecut explain "[1:-1, ::2]" --shape n,6
    """


def build_app(arguments: list[str]) -> typer.Typer:
    """Return the app, with only the command that is called, so that it starts quickly."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        app.command(name)(getattr(import_module(f"stridecut.cli.{COMMANDS[name]}"), name))
    return app


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    arguments = [f" {text}" if _NEGATIVE_SPEC.match(text) else text for text in arguments]
    try:
        build_app(arguments)(arguments, prog_name="stridecut")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except (SliceError, OSError, MemoryError) as error:
        print(f"stridecut: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        return 2
    return 0


def main() -> None:
    # Being terminated unwinds like Ctrl-C, so that no partial file is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe's encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
