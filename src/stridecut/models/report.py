"""What `check` reports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from stridecut.errors import quoted

type Names = tuple[str, ...]
type Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One fact about a model, for all the tensors or nodes that share it."""

    severity: Severity
    kind: str
    """`declared`, `invalid`, `undefined`, `hazard`, `limit`, `differs`, `load`, `target`, `run`."""
    names: Names
    message: str
    counterexample: dict[str, int] | None = None
    """Sizes of the inputs that show it. It is empty if the inputs have no dynamic size."""
    assume: str | None = None
    """An assumption under which the finding goes away."""
    replacement: tuple[str, ...] = ()
    """The ops that the target can run in the slice's place."""

    def __str__(self) -> str:
        where = f"{list_names(self.names)}: " if self.names else ""
        accept = self.assume and self.severity != "note"
        hint = f"; accept with --assume '{self.assume}'" if accept else ""
        return f"{self.severity}: {where}{self.message}{hint}"


@dataclass(frozen=True)
class Gap:
    """Slices or branches that were neither proved nor run on both sides of each limit."""

    names: Names
    reason: str
    assume: str | None = None
    """An assumption under which there would be no gap."""

    def __str__(self) -> str:
        hint = f"; accept with --assume '{self.assume}'" if self.assume else ""
        return f"{f'{list_names(self.names)}: ' if self.names else ''}{self.reason}{hint}"


@dataclass(frozen=True)
class Coverage:
    """The numbers of slices that were proved, run on both sides of each limit, and neither."""

    proved: int = 0
    run: int = 0
    neither: int = 0
    gaps: tuple[Gap, ...] = ()

    def lines(self, whose: str = "") -> Iterator[str]:
        yield from (f"not covered{whose}: {gap}" for gap in self.gaps)
        run = f"{self.run:,} run on both sides of each limit"
        yield f"slices{whose}: {self.proved:,} proved, {run}, {self.neither:,} neither"


@dataclass(frozen=True)
class Report:
    """A model's findings, errors first.

    `ok` means that there is no error and, if it is `strict`, no warning and no gap in coverage.
    """

    slices: int
    findings: tuple[Finding, ...]
    coverage: Coverage = Coverage()
    original_coverage: Coverage | None = None
    """For the slices of the model that it was compared with."""
    strict: bool = False

    def _with(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == severity]

    @property
    def errors(self) -> list[Finding]:
        return self._with("error")

    @property
    def warnings(self) -> list[Finding]:
        return self._with("warning")

    @property
    def notes(self) -> list[Finding]:
        return self._with("note")

    @property
    def ok(self) -> bool:
        gaps = self.coverage.gaps or (self.original_coverage and self.original_coverage.gaps)
        return not self.errors and not (self.strict and (self.warnings or gaps))

    def to_json(self) -> dict[str, object]:
        lists = {f"{severity}s": list(map(asdict, self._with(severity))) for severity in SEVERITIES}
        coverage = {
            "coverage": asdict(self.coverage),
            "original_coverage": self.original_coverage and asdict(self.original_coverage),
        }
        return {"ok": self.ok, "strict": self.strict, "slices": self.slices, **lists, **coverage}

    def lines(self) -> Iterator[str]:
        yield from map(str, self.findings)
        if not self.errors:
            yield from self.coverage.lines()
            if self.original_coverage is not None:
                yield from self.original_coverage.lines(" in the original")
        verdict = "" if self.ok or self.errors else "; that fails --strict"
        totals = [counted(len(self._with(severity)), severity) for severity in SEVERITIES]
        yield f"{counted(self.slices, 'slice')}: {', '.join(totals)}{verdict}"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def list_names(names: Sequence[str]) -> str:
    return quoted(names[0], 120) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def format_sizes(sizes: Mapping[str, int], only: Iterable[str] = ()) -> str:
    """Return `n=2, m=0` for the symbols in `only`, or for all if it has none of them.

    An empty axis is always named, since the model may run only because of it.
    """
    wanted = sizes.keys() & only
    names = sorted(wanted.union(n for n in sizes if not sizes[n])) if wanted else sizes
    return ", ".join(f"{name}={sizes[name]}" for name in names)
