"""Comparing a model with the one that it was made from, wherever either changes its behaviour.

An optimiser that folds a wrong size into a constant leaves no declared shape to check.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

from onnx import checker, inliner

from stridecut.errors import SliceError, quoted
from stridecut.models.conditions import as_assumptions
from stridecut.models.onnx.check.coverage import coverage_of
from stridecut.models.onnx.check.differences import Comparison, Differs, describe, save_inputs
from stridecut.models.onnx.check.limits import Limited, LimitFinder, rows_of
from stridecut.models.onnx.check.running import Session
from stridecut.models.onnx.check.search import Goal, Search, goals_around
from stridecut.models.onnx.check.settings import settings_to_try
from stridecut.models.onnx.check.sizing import Sizer
from stridecut.models.onnx.check.thresholds import changes
from stridecut.models.onnx.check.worker import OverBudget, Worker
from stridecut.models.onnx.graph import output_names
from stridecut.models.onnx.io import Model, ModelLike, load
from stridecut.models.onnx.shapes.analysis import MAX_SIZE, analyse, input_symbols
from stridecut.models.onnx.shapes.results import Analysis
from stridecut.models.onnx.shapes.symbols import Symbols
from stridecut.models.options import RunOptions
from stridecut.models.report import Coverage, Finding, Gap, Severity, counted
from stridecut.symbolic import (
    Assumptions,
    Bool,
    Condition,
    FloorDiv,
    Int,
    Node,
    Symbol,
    eq,
    ne,
    negate,
    read_assumptions,
    substitute,
    walk,
)

MAX_OTHER_GOALS = 600
"""The most goals that come from ops other than slices and branches."""


def analyse_pair(
    model: ModelLike, original: ModelLike, assume: Assumptions
) -> tuple[Analysis, Analysis]:
    """Analyse both under one set of assumptions, which may use the symbols of either."""
    loaded = load(model), load(original)
    ours, theirs = map(input_symbols, loaded)
    facts = read_assumptions(assume, MAX_SIZE)
    stated = as_assumptions(facts, facts.symbols)
    conditions = [condition for condition in stated if not isinstance(condition, str)]
    analysis = analyse(loaded[0], _translated(conditions, theirs, ours))
    return analysis, analyse(loaded[1], _translated(conditions, ours, theirs))


def _renaming(source: Symbols, target: Symbols) -> dict[str, Int]:
    """Map the source's symbols to the sizes that the target has on the same axes of its inputs."""
    return {
        name: shape[axis]
        for name, places in source.axes.items()
        for tensor, axis in reversed(places)
        if axis < len(shape := target.shapes.get(tensor) or ())
    }


def _translated(conditions: list[Bool], source: Symbols, target: Symbols) -> list[Bool]:
    foreign = source.axes.keys() - target.axes.keys()
    sizes = {name: size for name, size in _renaming(source, target).items() if name in foreign}
    restated = [substitute(condition, sizes) for condition in conditions]
    return [c for c in restated if isinstance(c, Condition) and foreign.isdisjoint(c.symbols)]


def compare(
    model: Analysis, original: Analysis, worker: Worker, options: RunOptions, faulty: bool
) -> tuple[list[Finding], Coverage, Coverage]:
    """Return the findings, and how far the runs covered the slices of each model.

    Raises `SliceError` if nothing can be compared, unless the model is known to be `faulty`.
    """
    findings, as_written = list(_interface(model, original)), (model.model, original.model)
    model, original = _inlined(model), _inlined(original)
    rename = dict.fromkeys(model.symbols.axes, 1) | _renaming(model.symbols, original.symbols)
    fixed = [
        eq(before, after) for _, before, after in _sizes(model, original) if type(after) is int
    ]
    aliases = {name: str(size) for name, size in rename.items() if isinstance(size, Symbol)}
    aliases |= {name: name for name in original.symbols.axes}
    asked = [{aliases.get(name, name): n for name, n in sizes.items()} for sizes in options.sizes]
    options = options._replace(sizes=asked)
    with Session(worker, original.model) as reference, Session(worker, model.model) as session:
        finders = LimitFinder(model, session, rename), LimitFinder(original, reference, {})
        ours, theirs = ([*finder.branches(), *finder.slices()] for finder in finders)
        trial = Comparison(model, session, reference, Sizer(original, fixed), options)
        search = Search(trial)
        if refusal := _refusal(*[Session(worker, each) for each in as_written]):
            findings.append(refusal)
        try:
            findings += trial.requested()
            _explore(search, ours + theirs, _other_goals(model, original, rename))
            trial.with_settings(list(settings_to_try(trial.feeder, (model, original))))
        except Differs as difference:
            search.stopped = "the comparison stopped at the first difference"
            findings.append(describe(trial, difference, ours, theirs))
            if options.save_inputs is not None:
                findings.append(save_inputs(difference, options.save_inputs))
        else:
            findings += trial.remarks.values()
            findings += _outcome(trial, faulty or any(f.severity == "error" for f in findings))
    mine, other = (coverage_of(search, limits, comparing=True) for limits in (ours, theirs))
    reason = worker.why_spent or search.unfit
    if reason and not mine.gaps and not other.gaps:  # no slice has told of it
        mine = replace(mine, gaps=(Gap((), reason),))
    return findings, mine, other


def _inlined(analysis: Analysis) -> Analysis:
    """Write out the local functions if their slices must be observed, as no probe reaches in."""
    proto, path = analysis.model
    unknown = (s for s in analysis.slices if s.body.path and rows_of(s, analysis) is None)
    if not proto.functions or next(unknown, None) is None:
        return analysis
    try:
        inlined = Model(inliner.inline_local_functions(proto), path)
    except RuntimeError, ValueError, checker.ValidationError:
        return analysis
    return analyse(inlined, as_assumptions(analysis.assumed, analysis.assumed.symbols))


def _explore(search: Search, limits: list[Limited], goals: Iterator[Goal]) -> None:
    trial, sizer = search.trial, search.sizer
    if (ones := sizer.above(sizer.floors(1))) is not None:
        trial.at(ones, thorough=True)  # first, as a difference is easiest to read there
    if not search.start():
        return
    goals = chain([Goal(eq(Symbol(name), 1)) for name in sizer.names], goals)
    search.cross(limits, islice(goals, MAX_OTHER_GOALS), far=True)
    for name in sizer.names:
        if (empty := sizer.above(search.base or {}, eq(Symbol(name), 0))) is not None:
            trial.at(empty)


def _outcome(trial: Comparison, faulty: bool) -> Iterator[Finding]:
    if trial.runs:
        sizes = len({tuple(run.sizes.values()) for run in trial.runs})
        yield Finding(
            "note", "run", (), f"outputs match the original's at {counted(sizes, 'size')}"
        )
        if not trial.informative:
            advice = "so little was compared; give --range or --inputs"
            yield Finding(
                "warning",
                "run",
                (),
                f"the original gave only NaN or nothing on every run, {advice}",
            )
    elif not faulty:
        raise SliceError(f"--against compared nothing: {trial.failure}")


def _refusal(session: Session, reference: Session) -> Finding | None:
    """Load the model as users will, declarations and all, which the runs do not."""
    refusal = session.refusal_as_written()
    if refusal is None or isinstance(refusal, OverBudget):
        return None
    # If the original is refused in the same words, this runtime is too old or lacks an op.
    same = str(reference.refusal_as_written()) == str(refusal)
    lacking = any(word in str(refusal).lower() for word in ("opset", "version", "registered"))
    severity: Severity = "warning" if same and lacking else "error"
    return Finding(severity, "load", (), f"onnxruntime cannot load the model: {refusal}")


def _sizes(model: Analysis, original: Analysis) -> Iterator[tuple[str, Int, Int]]:
    """Yield each input's name, with each of its sizes in the original and in the model."""
    for name, shape in model.symbols.shapes.items():
        for pair in zip(original.symbols.shapes.get(name) or (), shape or (), strict=False):
            yield name, *pair


def _interface(model: Analysis, original: Analysis) -> Iterator[Finding]:
    graph, first = model.model.proto.graph, original.model.proto.graph
    given = {tensor.name for tensor in graph.initializer}
    outputs, expected = output_names(graph), output_names(first)
    for role, extra in (
        ("input", model.symbols.shapes.keys() - original.symbols.shapes.keys() - given),
        ("output", set(outputs) - set(expected)),
    ):
        if extra:
            raise SliceError(f"the original has no {role} named {quoted(min(extra, key=str))}")
    if not outputs:
        raise SliceError("--against compared nothing: the model has no outputs")
    if dropped := tuple(name for name in expected if name not in outputs):
        yield Finding("warning", "differs", dropped, "only the original has this output")
    narrowed: dict[str, str] = {}
    for name, before, after in _sizes(model, original):
        if isinstance(after, int) and not original.assumed.proves(eq(before, after)):
            narrowed.setdefault(f"{before}={after}", name)
    for text, name in narrowed.items():
        yield Finding(
            "note", "limit", (name,), f"this model takes only {text}, so only that is run"
        )


def _other_goals(model: Analysis, original: Analysis, rename: Mapping[str, Int]) -> Iterator[Goal]:
    """Yield where the analyses disagree, and where any size in either model clamps or rounds."""
    determine = model.symbols.determine
    for name in output_names(model.model.proto.graph):
        shapes = (analysis.main.tensor(name).shape or () for analysis in (model, original))
        for ours, theirs in zip(*shapes, strict=False):
            if determine(ours) and original.symbols.determine(theirs):
                yield Goal(ne(substitute(ours, rename), theirs))
    shared = {required.condition for required in original.requirements}
    for condition, _, body, *_ in model.requirements:
        guard = True if body.guard is None else body.guard
        if (
            determine(condition)
            and determine(guard)
            and substitute(condition, rename) not in shared
        ):
            yield Goal(substitute(guard & negate(condition), rename))
    atoms = dict.fromkeys([*_atoms(model, rename), *_atoms(original, {})])
    for atom in sorted(atoms, key=lambda atom: atom.weight):
        for distance, _ in changes(atom):
            yield from goals_around(distance)[type(atom) is FloorDiv :]


def _atoms(analysis: Analysis, rename: Mapping[str, Int]) -> Iterator[Node]:
    values = dict.fromkeys(
        value
        for body in analysis.bodies
        for tensor in body.tensors.values()
        for value in (*(tensor.shape or ()), *(tensor.values or ()))
        if isinstance(value, Node) and analysis.symbols.determine(value)
    )
    for value in values:
        yield from (atom for atom in walk(substitute(value, rename)) if any(changes(atom)))
