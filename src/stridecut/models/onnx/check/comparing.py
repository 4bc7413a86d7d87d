"""Whether two models' outputs are the same, up to rounding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MASKED = 9_000  # masks are filled with -10,000 or less, which is no measure of the other values
_CHUNK = 2**20  # elements compared at once, so that the work takes little memory


class Tolerance(NamedTuple):
    """Numbers match if `|output - expected| <= atol + rtol * |expected|`."""

    rtol: float
    atol: float
    chosen: bool = False
    """Whether the user chose `atol`. It is then exact, and holds for integers too."""


def _atol(expected: NDArray[np.float64], tolerance: Tolerance) -> float:
    """Among large numbers, one that cancels to nearly 0 still has their rounding errors."""
    magnitudes = abs(expected[abs(expected) < _MASKED])
    usual = np.median(magnitudes) if magnitudes.size and not tolerance.chosen else 0
    return tolerance.atol * max(1, float(usual) / 10)


def mismatch(output: object, expected: object, tolerance: Tolerance) -> str | None:
    """Say how an output differs from the original's. Where that is NaN, anything will do.

    >>> mismatch(np.array([1.0, 2.5]), np.array([1.0, 2.0]), Tolerance(1e-3, 1e-4))
    'element [1] is 2.5, but the original gives 2.0'
    """
    if isinstance(output, dict) and isinstance(expected, dict):
        if output.keys() != expected.keys():
            return "it has other keys than the original's"
        output, expected = [output[key] for key in expected], list(expected.values())
    if isinstance(output, list) and isinstance(expected, list):
        if len(output) != len(expected):
            return f"it has {len(output)} items, but the original has {len(expected)}"
        found = (mismatch(a, b, tolerance) for a, b in zip(output, expected, strict=True))
        return next(filter(None, found), None)
    if isinstance(output, list | dict) or isinstance(expected, list | dict):
        return "only one of the two models gives a tensor for it"
    ours, theirs = np.asarray(output), np.asarray(expected)
    if ours.shape != theirs.shape:
        return f"its shape is {ours.shape}, but the original gives {theirs.shape}"
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    rounded = kinds <= set("fiu") and ("f" in kinds or tolerance.chosen)
    worst, place = 0.0, None
    for start in range(0, ours.size, _CHUNK):
        a, b = (array.reshape(-1)[start : start + _CHUNK] for array in (ours, theirs))
        if rounded:
            a, b = a.astype(np.float64), b.astype(np.float64)
            with np.errstate(all="ignore"):
                if np.allclose(a, b, tolerance.rtol, tolerance.atol):
                    continue
                same = np.isclose(a, b, tolerance.rtol, _atol(b, tolerance)) | np.isnan(b)
                excess = np.where(same, 0, np.nan_to_num(abs(a - b), nan=np.inf))
        else:
            excess = a != b
        if excess.max() > worst:
            worst, place = excess.max(), np.unravel_index(start + excess.argmax(), ours.shape)
    if place is None:
        return None
    index = list(map(int, place))
    return f"element {index} is {ours[place]!s}, but the original gives {theirs[place]!s}"
