"""Slices that another framework cannot run as they are written."""

from collections.abc import Iterator

from stridecut.api.convert import convert
from stridecut.api.infer import shape_after
from stridecut.api.spec import Chain
from stridecut.core.scope import Indeterminate, Scope, mentions_placeholder
from stridecut.dialects.base.op import Op
from stridecut.errors import InvalidSliceError, NotExpressibleError, SliceError, UndefinedSliceError
from stridecut.models.explaining import python_of
from stridecut.models.faults import least_rank
from stridecut.models.report import Finding, Severity
from stridecut.models.slices import ModelSlice, ModelSlices
from stridecut.symbolic import Symbol


def target_findings(sites: ModelSlices, target: str) -> Iterator[Finding]:
    """Yield the slices that need more than one slice op of the target, or that have no spelling."""
    convert(Chain(), target, ())  # a misspelt target is refused even if there is no slice
    grouped: dict[tuple[Severity, str, tuple[str, ...]], list[str]] = {}
    for use, names in sites.names.items():
        if isinstance(use.op, Op) and (found := _obstacle(use.op, use, target)):
            grouped.setdefault(found, []).extend(names)
    for (severity, message, replacement), names in grouped.items():
        yield Finding(severity, "target", tuple(names), message, replacement=replacement)


def _obstacle(op: Op, use: ModelSlice, target: str) -> tuple[Severity, str, tuple[str, ...]] | None:
    if op.name.partition(".")[0] == target.strip().lower() or _runs_as_written(op, use, target):
        return None
    try:
        ops = convert(op, target, use.shape, use.assumptions)
    except InvalidSliceError, UndefinedSliceError:
        return None  # reported as what it is
    except NotExpressibleError as error:
        # The target's own converter may know the sizes and bounds that this file does not hold.
        blind = use.shape is None or None in use.shape or op.has_unknowns
        text = f"no spelling of {python_of(use)} for {target} was found: {error}"
        return "warning" if blind else "error", text, ()
    replacement = tuple(map(repr, ops))
    text = f"{target} cannot run {python_of(use)} as written; use {', then '.join(replacement)}"
    return None if _is_direct(ops) else ("error", text, replacement)


def _is_direct(ops: Chain) -> bool:
    return len(ops) <= 1 and not any(op.name in ("squeeze", "unsqueeze", "flip") for op in ops)


def _runs_as_written(op: Op, use: ModelSlice, target: str) -> bool:
    """Whether one slice op will do, given that the slice is valid and its rank can be inferred."""
    try:
        held = use.shape if use.shape is not None else (None,) * least_rank(op)
        shape = tuple([Symbol(f"_{axis}") if n is None else n for axis, n in enumerate(held)])
        scope = Scope(use.facts)
        shape_after([op], shape, scope)
        valid = [r.condition for r in scope.requirements if not mentions_placeholder(r.condition)]
        return _is_direct(convert(op, target, shape, [*use.assumptions, *valid]))
    except Indeterminate, SliceError:
        return False
