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
    """`declared`, `invalid`, `undefined`, `hazard`, `limit`, `differs`, `target` or `run`."""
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
class Report:
    """A model's findings, errors first. `ok` means that there is no error."""

    slices: int
    findings: tuple[Finding, ...]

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
        return not self.errors

    def to_json(self) -> dict[str, object]:
        lists = {f"{severity}s": list(map(asdict, self._with(severity))) for severity in SEVERITIES}
        return {"ok": self.ok, "slices": self.slices, **lists}

    def lines(self) -> Iterator[str]:
        yield from map(str, self.findings)
        totals = [counted(len(self._with(severity)), severity) for severity in SEVERITIES]
        yield f"{counted(self.slices, 'slice')}: {', '.join(totals)}"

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
