"""Running copies on kernels: when one pays, and the cache of plans.

Each function returns whether it did the work; if not, the caller leaves it to NumPy.
Operands must not overlap, and must hold plain data of one dtype.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridecut.kernels.cpu.pattern import Pattern
from stridecut.kernels.cpu.program import Task, encode, threads_wanted, with_guards
from stridecut.kernels.cpu.tasks import copy_tasks, gradient_tasks
from stridecut.kernels.cpu.threads import LOCK
from stridecut.kernels.loops import Nest, plan_loops

TINY_BYTES = 1024
"""Below this, NumPy is done before a plan could be looked up."""

_PLAN_AT_ONCE_BYTES = 256 * 1024
_COMPILE_AT_ONCE_BYTES = 1024 * 1024
_USES_BEFORE_COMPILING = 3
_MAX_PLANS = 1024
_MAX_TASKS = 256
_STREAM_BYTES = 2 * 1024 * 1024
_CACHE_BYTES = 32 * 1024 * 1024

SUPPORTED = sys.maxsize > 2**32 and sys.implementation.name == "cpython"


class _Plan(NamedTuple):
    run: Callable[..., object]
    program: bytes
    guarded: bytes
    """The same program for `repeat`: it first checks that the arrays are as planned."""
    keep: object  # the code, and the dtypes that the guards point to


_plans: dict[Hashable, _Plan | None] = {}
_latest: dict[int, _Plan] = {}
_uses: dict[Pattern, int] = {}
_written: dict[int, int] = {}
_clock = 0

if hasattr(os, "register_at_fork"):
    for cache in (_plans, _latest):
        os.register_at_fork(after_in_child=cache.clear)  # planning again restarts the workers


def _is_cold(out: Any, traffic: int) -> bool:
    """Whether an output cannot be in cache, so that reading it before writing would be waste.

    It cannot if the copy outgrows the cache, or if a cacheful has moved since we last wrote it.
    """
    global _clock
    address = _address(out)
    if len(_written) >= _MAX_PLANS:
        _written.clear()
    since = _clock - _written.get(address, _clock)
    _clock += traffic
    _written[address] = _clock
    return since + traffic > _CACHE_BYTES


def _make_plan(
    key: Hashable, size: int, make_tasks: Callable[[], list[Task]], *operands: Any
) -> _Plan | None:
    """Plan and compile, unless this may be a one-off that is too small to repay it."""
    if len(_plans) >= _MAX_PLANS:
        _plans.clear()
        _latest.clear()
    seen = key in _plans
    _plans[key] = None
    if not SUPPORTED or (size < _PLAN_AT_ONCE_BYTES and not seen):
        return None
    tasks = make_tasks()
    if not 0 < len(tasks) <= _MAX_TASKS:
        return None
    if len(_uses) >= _MAX_PLANS:
        _uses.clear()
    gain = _USES_BEFORE_COMPILING if size >= _COMPILE_AT_ONCE_BYTES else 1 + seen
    patterns = {task.pattern for task in tasks}
    uses = {pattern: _uses.get(pattern, 0) + gain for pattern in patterns}
    _uses.update(uses)
    if min(uses.values()) < _USES_BEFORE_COMPILING:
        return None
    with LOCK:
        from stridecut.kernels.cpu import jit, pool

    kernels = [jit.kernel_for(task.pattern) for task in tasks]
    program = encode(tasks, [kernel.address for kernel in kernels])
    guarded = with_guards(program, operands)
    pool.resize(threads_wanted(program))
    plan = _plans[key] = _Plan(
        pool.run_program, program, guarded, (kernels, [x.dtype for x in operands])
    )
    return plan


def _nest(dst: Any, src: Any, dst_origin: int = 0, src_origin: int = 0) -> Nest | None:
    """Return the loops for a copy, or `None` if the destination may overlap itself."""
    nest = plan_loops(dst.shape, dst.strides, src.strides, dst.itemsize)
    span = nest.run
    for loop in reversed(nest.loops):
        if loop.dst < span:
            return None
        span += (loop.count - 1) * loop.dst
    return Nest(nest.loops, nest.run, nest.dst_offset + dst_origin, nest.src_offset + src_origin)


def _address(array: Any) -> int:
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def _copy(dst: Any, src: Any, fresh: bool = False) -> bool:
    """Copy between NumPy arrays of one shape. A `fresh` destination was just allocated."""
    size, dtype = dst.nbytes, dst.dtype
    streaming = size >= _STREAM_BYTES and not fresh and _is_cold(dst, 2 * size)
    key = (dst.shape, dst.strides, src.strides, dtype, streaming)
    plan = _plans.get(key) or _make_plan(
        key,
        size,
        lambda: copy_tasks([nest], streaming) if (nest := _nest(dst, src)) else [],
        src,
        dst,
    )
    if plan is None:
        return False
    if size < _STREAM_BYTES and dtype.names is None:  # a record's padding may not be ours to write
        _latest[size] = plan
    plan.run(plan.program, src, dst)
    return True


def repeat(dst: Any, src: Any, size: int) -> object:
    """Copy between any two `ndarray`s, if they are like the last pair of this size, and apart.

    The generated code checks all that, so a small copy in a loop costs no more than NumPy's.
    """
    plan = _latest.get(size)
    return plan and plan.run(plan.guarded, src, dst)


def copy_many(dsts: Sequence[Any], srcs: Sequence[Any], fresh: bool) -> bool:
    """Copy several non-empty views of one array, in one pass over it."""
    size = sum([dst.nbytes for dst in dsts])
    streaming = size >= _STREAM_BYTES and not fresh and _is_cold(dsts[0], 2 * size)
    origins = [_address(src) - _address(srcs[0]) for src in srcs]
    operands = list(zip(dsts, srcs, origins, strict=True))
    key = (size, streaming, *[(d.shape, d.strides, s.strides, origin) for d, s, origin in operands])

    def make_tasks() -> list[Task]:
        nests = [nest for d, s, origin in operands if (nest := _nest(d, s, src_origin=origin))]
        return copy_tasks(nests, streaming) if len(nests) == len(dsts) else []

    plan = _plans.get(key) or _make_plan(key, size, make_tasks)
    if plan is None:
        return False
    plan.run(plan.program, srcs[0], *dsts)
    return True


def gradient(whole: Any, part: Any, src: Any, fresh: bool, zeroed: bool) -> bool:
    """Copy `src` to `part`, a non-empty view of the dense array `whole`, and clear the rest."""
    size = whole.nbytes
    streaming = size >= _STREAM_BYTES and not fresh and _is_cold(whole, size + src.nbytes)
    origin = _address(part) - _address(whole)
    key = (part.shape, part.strides, src.strides, part.itemsize, size, origin, zeroed, streaming)

    def make_tasks() -> list[Task]:
        nest = _nest(part, src, dst_origin=origin)
        return gradient_tasks(nest, size, zeroed, streaming) if nest else []

    plan = _plans.get(key) or _make_plan(key, size, make_tasks)
    if plan is None:
        return False
    plan.run(plan.program, src, whole)
    return True


CHECKED, FRESH, SHARED_BYTES = 1, 3, 160 * 1024
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
run: Any = True


def is_due(size: int) -> bool:
    return True


def copy(dst: Any, src: Any, size: int, options: int) -> bool | None:
    if not options:
        return bool(repeat(dst, src, size))
    return not src.dtype.hasobject and _copy(dst, src, options == FRESH)


def copy_all(dsts: Any, srcs: Any, size: int, conversion: Any, fresh: bool) -> bool:
    return conversion is None and all(d.size for d in dsts) and copy_many(dsts, srcs, fresh)


def copy_placed(*_: Any) -> bool:
    return False


copy_boxes = copy_placed
