"""Checking a model's slices and declared shapes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stridecut.extras import require
from stridecut.models.faults import faults_of, judge
from stridecut.models.reading import read_model
from stridecut.models.report import Finding, Report
from stridecut.models.slices import ModelSlices
from stridecut.symbolic import Assumptions

if TYPE_CHECKING:
    from stridecut.models.onnx.io import ModelLike


def check(
    model: ModelLike,
    assume: Assumptions = (),
    *,
    against: ModelLike | None = None,
    target: str | None = None,
) -> Report:
    """Return the errors, warnings and notes on an ONNX, TFLite or GraphDef model.

    A wrong dimension, or an invalid or undefined slice, is an error only with a counterexample.
    `against` is the ONNX model that this one was made from: their outputs are compared where
    its slices clamp. `target` is a framework, as in `convert`, that must run each slice as
    written. Raises `SliceError` for a file that cannot be read.

    >>> print(check("tests/models/data/wrong/last3.bad.onnx").errors[0].message)
    axis 0 is declared 3, is min(N, 3); N=2 gives 2
    """
    findings: list[Finding] = []
    if against is None:
        sites, analysis = read_model(model, assume)
    else:
        require("onnx", "onnx")
        from stridecut.models.onnx.check.against import analyse_pair, differences
        from stridecut.models.onnx.check.slices import slices_of

        analysis, original = analyse_pair(model, against, assume)
        sites = slices_of(analysis)
    if target is not None:
        from stridecut.models.targets import target_findings

        findings += target_findings(sites, target)
    if analysis is None:
        findings += _unrun_findings(sites)
    else:
        from stridecut.models.onnx.check.confirming import confirmed_findings
        from stridecut.models.onnx.check.limits import hidden_limits

        findings += confirmed_findings(analysis, sites)
        findings += hidden_limits(analysis)
        if against is not None:
            findings += differences(analysis, original)
    return Report.of(sites.count, findings)


def _unrun_findings(sites: ModelSlices) -> Iterator[Finding]:
    for use, names in sites.names.items():
        for fault in faults_of(use):
            if finding := judge(fault, names, sites, use.conditional):
                yield finding
