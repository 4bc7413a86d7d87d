"""`stridecut cut`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from stridecut.cli.options import Output
from stridecut.cli.terminal import console, print_line

QUIET_SECONDS = 0.5
"""A run that ends sooner shows no progress bar."""


def cut(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="A .npy or .safetensors file.")],
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="The slice, such as '[::2, -1]'.")],
    output: Output,
    tensor: Annotated[
        str | None,
        typer.Option("--tensor", "-t", metavar="NAME", help="The tensor, if the file has several."),
    ] = None,
) -> None:
    """Write a slice of a .npy or .safetensors file of any size to a file of either kind.

    Example: stridecut cut model.safetensors "[:1000]" --tensor embed.weight -o rows.npy
    """
    from stridecut import files

    with _progress_bar() as progress:
        written = files.cut(source, spec, output, tensor, progress)
    print_line(f"wrote {output}: {written.dtype}, shape {written.shape}")


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console(stderr=True), transient=True)
    task = bar.add_task("")
    visible_from = time.monotonic() + QUIET_SECONDS

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done < total and time.monotonic() >= visible_from:
            bar.start()

    try:
        yield update
    finally:
        bar.stop()
