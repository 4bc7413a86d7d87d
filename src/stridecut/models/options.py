"""How `check` runs a model: the user's inputs, tolerances and limits, read and validated."""

import math
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple

from stridecut.errors import SliceError, quoted
from stridecut.models.files import ModelPath
from stridecut.symbolic import clean

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type OneOrMany[T] = T | Iterable[T]
type Inputs = ModelPath | Mapping[str, ArrayLike]
type Ranges = Mapping[str, tuple[float, float]]
type Progress = Callable[[int, int], None]

TIMEOUT = 300.0

_MEMORY = re.compile(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?)b?|b?)", re.IGNORECASE)
_LEAST_MEMORY = 10**6
_SIZE = re.compile(r" ?(.+?) ?(?:==?|:) ?(\d[\d_]{0,18}) ?(?:[,;]|(?<= )|$)")
_NUMBER = r"[-+]?(?:\d+(?:\.(?!\.)\d*)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"[\[(]? ?({_NUMBER}) ?(?:(?::|,|\.\.\.?) ?({_NUMBER}) ?)?[\])]?", re.I)


class RunOptions(NamedTuple):
    inputs: Sequence[Inputs]
    ranges: Ranges
    sizes: Sequence[Mapping[str, int]]
    rtol: float | None
    atol: float | None
    save_inputs: ModelPath | None
    max_memory: int | None
    timeout: float
    progress: Progress | None

    def without_requests(self, names: Container[str]) -> RunOptions:
        """Return the options for a model with these inputs, less the runs that were asked for."""
        ranges = {name: bounds for name, bounds in self.ranges.items() if name in names}
        return self._replace(inputs=(), ranges=ranges, sizes=(), progress=None)


def _listed(given: object) -> list[object]:
    if isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def read_inputs(given: OneOrMany[Inputs] | None) -> list[Inputs]:
    inputs: list[Inputs] = []
    for each in _listed(given):
        if not isinstance(each, str | os.PathLike | Mapping):
            raise SliceError(f"inputs are an .npz file or a dict of arrays, not {quoted(each)}")
        inputs.append(each)
    return inputs


def read_sizes(given: OneOrMany[str | Mapping[str, int]] | None) -> list[Mapping[str, int]]:
    """Read sets of sizes.

    >>> read_sizes("batch=1, seq=512")
    [{'batch': 1, 'seq': 512}]
    """
    return list(map(_sizes, _listed(given)))


def _sizes(given: object) -> Mapping[str, int]:
    if isinstance(given, Mapping):
        if all(isinstance(size, Integral) and int(size) >= 0 for size in given.values()):
            return {name: int(size) for name, size in given.items()}
    elif isinstance(given, str) and (text := clean(given)) and not _SIZE.sub("", text):
        pairs = [
            (name.strip(" ,;"), int(size.replace("_", ""))) for name, size in _SIZE.findall(text)
        ]
        if len(dict(pairs)) == len(pairs):
            return dict(pairs)
    raise SliceError(f"cannot read the sizes {quoted(given)}; write them as in 'batch=1,seq=512'")


def read_ranges(given: Ranges | OneOrMany[str] | None) -> Ranges:
    """Read the least and greatest value of each input.

    >>> read_ranges(["ids=0:99", "scale:0=0.5"])
    {'ids': (0.0, 99.0), 'scale:0': (0.5, 0.5)}
    """
    ranges = {}
    for name, bounds in (
        given.items() if isinstance(given, Mapping) else map(_range, _listed(given))
    ):
        ends = list(bounds) if isinstance(bounds, Iterable) else [bounds, bounds]
        finite = len(ends) == 2 and all(isinstance(x, Real) and math.isfinite(x) for x in ends)
        if not finite or ends[0] > ends[1]:
            raise SliceError(f"the range of {quoted(name)} must be a least and a greatest number")
        if name in ranges:
            raise SliceError(f"{quoted(name)} is given two ranges")
        ranges[name] = ends[0], ends[1]
    return ranges


def _range(text: object) -> tuple[str, tuple[float, float]]:
    name, _, bounds = clean(str(text)).rpartition("=")
    if not name or not (found := _RANGE.fullmatch(bounds.strip())):
        raise SliceError(f"cannot read the range {quoted(text)}; write it as in 'input_ids=0:99'")
    return name.strip(), (float(found[1]), float(found[2] or found[1]))


def read_memory(given: int | str | None) -> int | None:
    """Read a number of bytes, which may have a unit.

    >>> read_memory("2GB"), read_memory("512 MiB")
    (2000000000, 536870912)
    """
    if given is None:
        return None
    if found := _MEMORY.fullmatch(clean(str(given))):
        unit = (1024 if found[3] else 1000) ** "bkmgt".index((found[2] or "b").lower())
        if _LEAST_MEMORY <= (size := float(found[1]) * unit) < math.inf:
            return int(size)
    raise SliceError(f"{quoted(given)} is no usable limit on memory; write it as in 500MB or 2GB")


def read_amount(given: float | None, name: str) -> float | None:
    if given is not None and not (isinstance(given, Real) and given >= 0):
        raise SliceError(f"{name} must be a number from 0 up, not {quoted(given)}")
    return given


def format_bytes(size: int) -> str:
    return f"{size / 10**9:.2g} GB" if size >= 10**9 else f"{size // 10**6} MB"
