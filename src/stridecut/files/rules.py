"""Rules, which say by a tensor's name how it is cut, and the names of sharded outputs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from stridecut.api.spec import Spec, bind, chain, free_symbols
from stridecut.errors import LimitError, SliceError, quoted
from stridecut.files.reading import among
from stridecut.output import AnyPath
from stridecut.symbolic import as_int

type Rules = Mapping[str, Spec] | Iterable[str | tuple[str, Spec]]

MAX_SHARDS = 4096
_SHARD = re.compile(r"\{shard(?::(0\d)d?|:d)?\}")
_SHARDS = re.compile(r"\{shards(?::(0\d)d?|:d)?\}")


class Rule(NamedTuple):
    glob: str
    specs: list[Spec]
    """One for each shard."""

    @classmethod
    def of(cls, glob: str, spec: Spec, shards: int | None) -> Rule:
        whole = chain(spec)
        if unbound := free_symbols(whole) - ({"shard", "shards"} if shards else set()):
            raise SliceError(
                f"the slice has unbound symbols: {', '.join(sorted(unbound))}; it may use "
                "axis_size, and with --shards also shard and shards"
            )
        return cls(glob, [bind(whole, shard=at, shards=shards or 1) for at in range(shards or 1)])


def read_rules(rules: Rules, shards: int | None) -> list[Rule]:
    given = rules.items() if isinstance(rules, Mapping) else rules
    found = []
    for rule in [given] if isinstance(given, str) else given:
        match rule:
            case str() if "=" in rule:
                # Windows' shell passes single quotes on.
                glob, _, text = re.sub(r"^\s*'(.*)'\s*$", r"\1", rule).partition("=")
                glob = glob.strip()
                spec: Spec = text
            case (str(glob), spec):
                pass
            case _:
                raise SliceError(
                    f"the rule {quoted(rule, 200)} is not GLOB=SPEC, such as '*.weight=[:1000]'"
                )
        try:
            found.append(Rule.of(glob, spec, shards))
        except SliceError as error:
            raise type(error)(f"in the rule for {quoted(glob, 200)}: {error}") from None
    return found


def first_matches(rules: Sequence[Rule], names: Sequence[str]) -> dict[str, Rule]:
    """Return the rule for each name that has one. A rule that matches no name is refused."""
    chosen: dict[str, Rule] = {}
    for rule in rules:
        if not (matched := [name for name in names if fnmatchcase(name, rule.glob)]):
            problem = f"the rule for {quoted(rule.glob, 200)} matches no whole name"
            raise among(names, problem, rule.glob)
        chosen = dict.fromkeys(matched, rule) | chosen
    return chosen


class Destination(NamedTuple):
    """The output's path for each shard. They are empty for a dry run with no output."""

    paths: list[str]
    folder_per_shard: bool

    @classmethod
    def of(cls, path: AnyPath | None, shards: int | None) -> Destination:
        output = "" if path is None else os.fspath(path)
        marked = _SHARD.search(output)
        if shards is None:
            if marked:
                raise SliceError("the output has {shard} in it; give their number with --shards")
            return cls([output], False)
        if not isinstance(count := as_int(shards, "shards"), int) or count < 1:
            raise SliceError(f"the number of shards must be 1 or more, not {quoted(shards)}")
        if count > MAX_SHARDS:
            raise LimitError(f"{quoted(count)} shards are past the limit of {MAX_SHARDS:,}")
        if output and not marked:
            raise SliceError(
                "with --shards, the output needs {shard} in it, as in 'part-{shard}.safetensors'"
            )
        paths = [_fill(_SHARD, shard, _fill(_SHARDS, count, output)) for shard in range(count)]
        return cls(paths, bool(_SHARD.search(os.path.dirname(output))))


def _fill(field: re.Pattern[str], number: int, path: str) -> str:
    return field.sub(lambda mark: format(number, mark[1] or ""), path)
