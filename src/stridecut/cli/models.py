"""The commands on model files: `shapes`, `check` and `simplify`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from runpy import run_path
from typing import Annotated, Protocol

import typer
from typer import Option

from stridecut.cli.options import Assume, Json, Output
from stridecut.cli.terminal import console, print_json, print_line
from stridecut.errors import SliceError, quoted


class Printable(Protocol):
    def lines(self) -> Iterable[str]: ...
    def to_json(self) -> object: ...


def print_report(report: Printable, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        for line in report.lines():
            print_line(line)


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


def explain_model(path: Path, assume: list[str], as_json: bool) -> None:
    from stridecut import models

    print_report(models.explain(path, assume), as_json)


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
