"""`stridecut check`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stridecut.cli.model_reports import print_report
from stridecut.cli.options import Assume, Json
from stridecut.cli.shapes import Rules, load_rules
from stridecut.cli.terminal import console


def check(
    model: Annotated[Path, typer.Argument(help="An ONNX, TFLite or frozen GraphDef file.")],
    assume: Assume = None,
    against: Annotated[
        Path | None,
        Option(
            metavar="ORIGINAL.onnx", help="Also compare outputs with the model it was made from."
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="NAME", help="Also report slices that this framework cannot run."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Also fail on a warning, or a slice that was not covered.")
    ] = False,
    inputs: Annotated[
        list[Path] | None, Option(metavar="FILE.npz", help="Also run on these inputs. Repeatable.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        Option("--range", metavar="INPUT=LOW:HIGH", help="Bound an input's values. Repeatable."),
    ] = None,
    sizes: Annotated[
        list[str] | None,
        Option("--size", metavar="SIZES", help="Also run at, say, batch=1,seq=512. Repeatable."),
    ] = None,
    rtol: Annotated[
        float | None, Option(help="Relative tolerance: 0.001 by default, or 0.01 with float16.")
    ] = None,
    atol: Annotated[
        float | None, Option(help="Absolute tolerance: 0.0001 by default, or 0.001 with float16.")
    ] = None,
    save_inputs: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Where to write the inputs of a difference.")
    ] = None,
    max_memory: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Memory for the runs, such as 4GB. By default, the models' own and 1 GB.",
        ),
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="Time for all the runs; 0 for no limit.")
    ] = 300,
    rules: Rules = None,
    as_json: Json = False,
) -> None:
    """Find wrong dimensions and faulty slices in a model. Exits 1 if there are errors.

    Example: stridecut check slim.onnx --against model.onnx --assume "seq>=1"
    """
    from stridecut import models

    load_rules(rules)
    with _progress_bar() as progress:
        report = models.check(
            model,
            assume or (),
            against=against,
            target=target,
            strict=strict,
            inputs=inputs,
            ranges=ranges,
            sizes=sizes,
            rtol=rtol,
            atol=atol,
            save_inputs=save_inputs,
            max_memory=max_memory,
            timeout=timeout,
            progress=progress,
        )
    print_report(report, as_json)
    if not report.ok:
        raise typer.Exit(1)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("checking", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
