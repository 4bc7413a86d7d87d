"""The plans and kernels made so far, and the time that each missing kernel would have saved."""

from array import array
from functools import lru_cache

from stridecut.kernels.cpu import earning, jit
from stridecut.kernels.cpu.cells import Cell
from stridecut.kernels.cpu.emitter import KERNEL, emit_kernel
from stridecut.kernels.cpu.pattern import Pattern
from stridecut.kernels.cpu.planning import plan_kind
from stridecut.kernels.cpu.records import Plan
from stridecut.lazy import LOCK

MAX_KERNELS = 4096
"""Each keeps a few pages of memory. Past this, NumPy takes any new pattern."""
_MAX_KINDS = 16 * 1024

plans: dict[bytes, bytes] = {}
"""By kind, as words. The generated entry reads this dict itself."""
kernels: dict[Pattern, int] = {}
"""By pattern, as addresses: 0 for one that this machine cannot load."""
wide = jit.has_wide_shuffles()
_missed_seconds: dict[Pattern, float] = {}
_units = [Cell()]
_unit_numbers = {Cell(): 0}


def unit_number(cell: Cell) -> int:
    """Return the number by which generated code names a cell. There are few possible cells."""
    if cell not in _unit_numbers:
        with LOCK:
            _units.append(cell)
            _unit_numbers[cell] = len(_units) - 1
    return _unit_numbers[cell]


@lru_cache(maxsize=1024)
def _planned(kind: bytes) -> tuple[Pattern, Plan] | None:
    return plan_kind(kind, _units, wide)


def find_plan(kind: bytes) -> bytes | None:
    """Return the plan for a kind that has none yet, if there is a kernel for it."""
    if (planned := _planned(kind)) is None:
        return None
    pattern, plan = planned
    if earning.MODE == "always" and pattern not in kernels:
        _compile(pattern)
    if not (address := kernels.get(pattern)):
        return None
    if len(plans) >= _MAX_KINDS:
        plans.clear()
    words = plans[kind] = array("q", plan._replace(kernel=address)).tobytes()
    return words


def earn(kind: bytes, seconds: float) -> float | None:
    """Credit a missing kernel with time. If that gets it compiled, return what is left over."""
    if (planned := _planned(kind)) is None:
        return None
    pattern, _ = planned
    if len(_missed_seconds) >= _MAX_KINDS:
        _missed_seconds.clear()
    total = _missed_seconds[pattern] = _missed_seconds.get(pattern, 0) + seconds
    if total < earning.KERNEL_SECONDS or pattern in kernels:
        return None
    _compile(pattern)
    return max(min(total - earning.KERNEL_SECONDS, seconds), 0) if kernels.get(pattern) else None


def _compile(pattern: Pattern) -> None:
    def make() -> None:
        if pattern not in kernels:
            try:
                (kernels[pattern],) = jit.load(emit_kernel(pattern), [KERNEL], {})
            except RuntimeError:  # such as a float16 cast, on a processor that has none
                kernels[pattern] = 0

    if len(kernels) < MAX_KERNELS:
        earning.uninterrupted(make)
