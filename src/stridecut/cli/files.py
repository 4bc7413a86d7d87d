"""`stridecut cut`, and `stridecut explain` of a file of tensors."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stridecut.cli.terminal import console, print_json, print_line, printable
from stridecut.errors import SliceError

if TYPE_CHECKING:
    from stridecut.files import TensorCut

QUIET_SECONDS = 0.5
"""A run that ends sooner shows no progress bar."""
_SUFFIXES = (".npy", ".npz", ".safetensors", ".h5", ".hdf5", ".zarr", ".json")


def cut(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A .safetensors, .npy, .npz or HDF5 file, a Zarr folder, or a checkpoint's index.",
        ),
    ],
    spec: Annotated[
        str | None,
        typer.Argument(metavar="[SPEC]", help="The slice of one tensor, such as '[::2, -1]'."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The .safetensors or .npy file to write; for an index, a folder."
        ),
    ] = None,
    tensor: Annotated[
        list[str] | None,
        typer.Option("--tensor", "-t", metavar="NAME", help="Write only this tensor. Repeatable."),
    ] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option(
            "--rule",
            "-r",
            metavar="GLOB=SPEC",
            help="Cut the tensors whose names match, and copy the others. Repeatable: the first "
            "rule that matches a name cuts it.",
        ),
    ] = None,
    shards: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Write N outputs, with {shard} in their path. Slices may use shard and shards.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Show each tensor's shape before and after; write nothing."),
    ] = False,
) -> None:
    """Cut a tensor, or a whole checkpoint, out of a file of any size.

    Example: stridecut cut model.safetensors --rule "embed.*=[:1000]" -o small.safetensors
    """
    from stridecut.files import cutting

    if (spec is None) == (not rule):
        raise SliceError("give either a slice, such as '[:1000]', or --rule 'GLOB=SPEC'")
    names = tensor or []
    with _progress_bar() as progress:
        if spec is None:
            written = cutting.cut_checkpoint(
                source,
                rule or [],
                output,
                tensors=names,
                shards=shards,
                dry_run=dry_run,
                progress=progress,
            )
        else:
            written = cutting.cut_tensors(
                source,
                spec,
                output,
                tensors=names,
                shards=shards,
                dry_run=dry_run,
                progress=progress,
            )
    (_print_plan if dry_run else _print_written)(written)


def _print_written(written: Sequence[TensorCut]) -> None:
    counts = Counter(tensor.file for tensor in written)
    changed = Counter(tensor.file for tensor in written if tensor.rule is not None)
    for file, tensor in {tensor.file: tensor for tensor in written}.items():
        if len(written) == len(counts):
            print_line(f"wrote {file}: {tensor.dtype}, shape {tensor.after}")
        else:
            print_line(
                f"wrote {file}: {changed[file]:,} cut, {counts[file] - changed[file]:,} copied"
            )


def _print_plan(planned: Sequence[TensorCut]) -> None:
    shards: dict[str, list[TensorCut]] = {}
    for tensor in planned:
        shards.setdefault(tensor.name, []).append(tensor)
    rows = []
    for name, parts in shards.items():
        shapes, first = [str(part.after) for part in parts], parts[0]
        after = ", ".join(shapes if len(set(shapes)) > 1 else shapes[:1])
        note = "copied" if first.rule is None else ""
        rows.append((name, first.dtype, str(first.before), f"-> {after}", note))
    _print_rows(rows)
    print_line("dry run: nothing was written")


def is_tensor_path(text: str) -> bool:
    """Whether an argument of `explain` names a file of tensors, rather than a slice or a model."""
    if text.lower().rstrip("/\\").endswith(_SUFFIXES):
        return True
    if not os.path.isfile(text):
        return any(map(str.isalpha, text)) and os.path.isdir(text)
    from stridecut.files.reading import format_of

    return format_of(Path(text)) is not None


def explain_file(path: Path, as_json: bool) -> None:
    """List the tensors in a file."""
    from stridecut.files import list_tensors

    tensors = list_tensors(path)
    if as_json:
        print_json({"tensors": [t._asdict() | {"file": str(t.file)} for t in tensors]})
        return
    _print_rows([(t.name, t.dtype, str(t.shape), f"{t.nbytes:,} bytes") for t in tensors])
    count = "1 tensor" if len(tensors) == 1 else f"{len(tensors):,} tensors"
    print_line(f"{count}, {sum(tensor.nbytes for tensor in tensors):,} bytes")


def _print_rows(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    for row in cells:
        print_line("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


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
