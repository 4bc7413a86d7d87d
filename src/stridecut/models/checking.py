"""Checking a model's slices and declared shapes."""

from typing import TYPE_CHECKING

from stridecut.extras import require
from stridecut.models.faults import unrun_findings
from stridecut.models.reading import read_model
from stridecut.models.report import SEVERITIES, Finding, Report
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

    >>> from onnx.parser import parse_model
    >>> model = parse_model('''<ir_version: 8, opset_import: ["": 9]>
    ...     head (float[n] x) => (float[3] y) { y = Slice<starts=[0], ends=[3]>(x) }''')
    >>> print(check(model).errors[0].message)
    axis 0 is declared 3, is min(n, 3); n=2 gives 2
    """
    findings: list[Finding] = []
    if against is None:
        slices, analysis = read_model(model, assume)
    else:
        require("onnx", "onnx")
        from stridecut.models.onnx.check.against import analyse_pair, differences
        from stridecut.models.onnx.check.slices import slices_of

        analysis, original = analyse_pair(model, against, assume)
        slices = slices_of(analysis)
    if target is not None:
        from stridecut.models.targets import target_findings

        findings += target_findings(slices, target)
    if analysis is None:
        findings += unrun_findings(slices)
    else:
        from stridecut.models.onnx.check.confirming import confirmed_findings
        from stridecut.models.onnx.check.limits import hidden_limits

        findings += confirmed_findings(analysis)
        findings += hidden_limits(analysis)
        if against is not None:
            findings += differences(analysis, original)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Report(slices.count, tuple(findings))
