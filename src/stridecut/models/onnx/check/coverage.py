"""What the runs covered: which slices were proved, which were run, and which neither."""

from collections.abc import Sequence
from math import prod

from stridecut.models.conditions import assumption_for
from stridecut.models.onnx.check.limits import RESIDUE, Limited
from stridecut.models.onnx.check.search import Search
from stridecut.models.report import Coverage, Gap
from stridecut.symbolic import Symbol, ne, negate, satisfied, simplify

type Verdict = tuple[str, str | None] | None
"""Why something is not covered, and an assumption under which it would be."""

_FEW_RUNS = 3


def coverage_of(search: Search, limits: Sequence[Limited], comparing: bool) -> Coverage:
    """Sort slices by how they were covered. A branch counts only if it is a gap.

    A slice whose sizes and bounds are known is proved. When outputs are compared, it must
    also have no limit, as only then does one run stand for every size.
    """
    proved = run = 0
    gaps: dict[tuple[str, str | None], list[Limited]] = {}
    for limited in (each for each in limits if each.op in ("Slice", "If")):
        known = bool(limited.distances) or not (limited.observe or limited.doubt)
        if verdict := None if known and not comparing else _verdict(search, limited):
            gaps.setdefault(verdict, []).append(limited)
        elif limited.op == "Slice":
            was_run = search.crossable(limited) and comparing if known else limited.observe
            proved, run = proved + (not was_run), run + bool(was_run)
    neither = sum(limited.op == "Slice" for group in gaps.values() for limited in group)
    listed = [Gap(tuple(each.name for each in group), *verdict) for verdict, group in gaps.items()]
    return Coverage(proved, run, neither, tuple(listed))


def _verdict(search: Search, limited: Limited) -> Verdict:
    trial, guard = search.trial, limited.guard
    if guard is not True and not search.sizer.possible(guard):
        return None
    if limited.doubt:
        return limited.doubt, None
    if not trial.runs:
        return f"nothing was run: {trial.failure}", None
    sides = [guard & side for d in search.crossable(limited) for side in (d <= 0, d > 0)]
    for side in (guard, *sides):
        if not any(satisfied(side, run.sizes) for run in trial.runs):
            reason = search.missed.get(side) or _unreached(search)
            facts = search.sizer.facts
            return reason, assumption_for(facts, simplify(facts, negate(side)))
    return _observed_verdict(search, limited)


def _observed_verdict(search: Search, limited: Limited) -> Verdict:
    """A limit with one side unseen is no gap if it stays put, or recedes as the sizes grow."""
    if limited.observe is None:
        return None
    runs = [run for run in search.trial.runs if any(map(limited.observe, run.all_readings))]
    runs = [run for run in runs if 0 not in run.sizes.values()] or runs
    runs.sort(key=lambda run: prod(run.sizes.values()))
    seen = [limited.observe(readings) for run in runs for readings in run.all_readings]
    if not any(seen):
        return "no run reached it", None
    sizer, first = search.sizer, runs[0].sizes
    # With a few sizes on each axis, a limit that did not move is taken not to depend on them.
    reached = runs if len(runs) < _FEW_RUNS else search.trial.runs
    unvaried = [name for name in sizer.names if all(r.sizes[name] == first[name] for r in reached)]
    shapes = [sizer.analysis.symbols.shapes[name] for name in search.trial.feeder.wanted]
    others = (limited.guard & ne(Symbol(name), first[name]) for name in unvaried)
    untried = None in shapes or any(map(sizer.possible, others))
    for key in dict.fromkeys(key for distances in seen for key in distances):
        values = [distances[key] for distances in seen if key in distances]
        if min(values) <= 0 < max(values):
            continue
        if limited.op == "If":
            return f"its {'else' if values[0] else 'then'} branch was never taken", None
        recedes = abs(values[0]) == min(map(abs, values)) and not key.startswith(RESIDUE)
        if untried and min(values) == max(values):
            return (
                "it ran at too few sizes to show its limits",
                None,
            )
        if min(values) != max(values) and not recedes:
            return search.missed.get((limited, key)) or _unreached(search), None
    return None


def _unreached(search: Search) -> str:
    if search.trial.spent:
        return search.trial.session.worker.why_spent or search.trial.failure
    return search.stopped or "no size was found that takes it past one of its limits"
