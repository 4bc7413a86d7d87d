"""Checking a model's slices and declared shapes."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from stridecut.errors import SliceError
from stridecut.extras import require
from stridecut.models import options as read
from stridecut.models.faults import unrun_coverage, unrun_findings
from stridecut.models.files import ModelPath
from stridecut.models.options import TIMEOUT, Inputs, OneOrMany, Progress, Ranges, RunOptions
from stridecut.models.reading import read_model
from stridecut.models.report import SEVERITIES, Coverage, Finding, Report
from stridecut.output import check_outputs
from stridecut.symbolic import Assumptions

if TYPE_CHECKING:
    from stridecut.models.onnx.io import ModelLike
    from stridecut.models.onnx.shapes.results import Analysis


def check(
    model: ModelLike,
    assume: Assumptions = (),
    *,
    against: ModelLike | None = None,
    target: str | None = None,
    strict: bool = False,
    inputs: OneOrMany[Inputs] | None = None,
    ranges: Ranges | OneOrMany[str] | None = None,
    sizes: OneOrMany[str | Mapping[str, int]] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    save_inputs: ModelPath | None = None,
    max_memory: int | str | None = None,
    timeout: float | None = TIMEOUT,
    progress: Progress | None = None,
) -> Report:
    """Return the errors, warnings and notes on an ONNX, TFLite or GraphDef model.

    A wrong dimension, or an invalid or undefined slice, is an error only with a counterexample.
    `against` is the ONNX model that this one was made from: their outputs are compared wherever
    either changes its behaviour. `target` is a framework, as in `convert`, that must run each
    slice as written. With `strict`, a warning or a slice that was not covered fails the check.

    ONNX models are also run on `inputs` (`.npz` files or dicts of arrays) and at `sizes`, and
    made-up values keep to `ranges`. Outputs match within `rtol` and `atol`; if they do not, the
    inputs go to `save_inputs`. The runs take `max_memory` bytes and `timeout` seconds at most,
    and call `progress(done, total)`. Raises `SliceError` for a file that cannot be read.

    >>> from onnx.parser import parse_model
    >>> model = parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[3] y) { y = Slice<starts=[0], ends=[3]>(x) }''')
    >>> print(check(model).errors[0].message)
    axis 0 is declared 3, is min(n, 3); n=2 gives 2
    """
    options = RunOptions(
        read.read_inputs(inputs),
        read.read_ranges(ranges),
        read.read_sizes(sizes),
        read.read_amount(rtol, "--rtol"),
        read.read_amount(atol, "--atol"),
        save_inputs,
        read.read_memory(max_memory),
        read.read_amount(timeout, "--timeout") or float("inf"),
        progress,
    )
    original = original_coverage = None
    if against is None:
        if rtol is not None or atol is not None or save_inputs is not None:
            raise SliceError("--rtol, --atol and --save-inputs are for a comparison; add --against")
        slices, analysis = read_model(model, assume)
    else:
        require("onnx", "onnx")
        from stridecut.models.onnx.check.against import analyse_pair
        from stridecut.models.onnx.check.slices import slices_of

        if save_inputs is not None:
            _check_saving(save_inputs, [model, against, *options.inputs])
        analysis, original = analyse_pair(model, against, assume)
        slices = slices_of(analysis)
    findings: list[Finding] = []
    if target is not None:
        from stridecut.models.targets import target_findings

        findings += target_findings(slices, target)
    if analysis is not None:
        coverage, original_coverage = _check_onnx(analysis, original, options, findings)
    elif options.inputs or options.ranges or options.sizes:
        raise SliceError("only ONNX models are run, so only they take --inputs, --range or --size")
    else:
        findings += unrun_findings(slices)
        coverage = unrun_coverage(slices)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Report(slices.count, tuple(findings), coverage, original_coverage, strict)


def _check_saving(path: ModelPath, given: Iterable[object]) -> None:
    """Refuse before the runs, and refuse what could be a model's weights."""
    if not os.fspath(path).lower().endswith(".npz"):
        raise SliceError("--save-inputs writes an .npz file, so its name must end in .npz")
    check_outputs([path], *[each for each in given if isinstance(each, str | os.PathLike)])


def _check_onnx(
    analysis: Analysis, original: Analysis | None, options: RunOptions, findings: list[Finding]
) -> tuple[Coverage, Coverage | None]:
    """Add to the findings, and return the coverage of the model and of the original."""
    from stridecut.models.onnx.check.against import compare
    from stridecut.models.onnx.check.confirming import confirm
    from stridecut.models.onnx.check.hidden_limits import hidden_limits
    from stridecut.models.onnx.check.worker import Worker

    with Worker(options.max_memory, options.timeout) as worker:
        # With an original, the user's inputs and sizes go to the comparison.
        own = options if original is None else options.without_requests(analysis.symbols.shapes)
        found, coverage = confirm(analysis, worker, own, alone=original is None)
        findings += [*found, *hidden_limits(analysis)]
        if original is None:
            return coverage, None
        faulty = any(finding.severity == "error" for finding in found)
        found, coverage, original_coverage = compare(analysis, original, worker, options, faulty)
        findings += found
        return coverage, original_coverage
