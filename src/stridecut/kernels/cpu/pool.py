"""The compiled entry and the pool of workers behind it. Importing this module compiles them.

Nothing here is ever freed, since a worker may still be spinning when the interpreter exits.
"""

import ctypes
import os
import time
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

from numpy import ndarray

from stridecut import lazy, raw_memory
from stridecut.kernels.cpu import entry, jit, library, runtime, threads

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


def _python_api(name: str, result: type | None, *arguments: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _keep(*objects: object) -> None:
    _python_api("Py_IncRef", None, py_object)(objects)


def _builtin(name: bytes, address: int) -> Callable[..., Any]:
    definition = _MethodDef(name, address, _METH_FASTCALL, None)
    _keep(definition)
    make = _python_api("PyCFunction_NewEx", py_object, c_void_p, c_void_p, c_void_p)
    function: Callable[..., Any] = make(ctypes.addressof(definition), None, None)
    return function


def _compile() -> list[int]:
    addresses = ctypes.addressof(_words), id(library.plans), id(library.find_plan)
    host = entry.Host(*addresses, *raw_memory.array_makers())
    module = entry.emit_entry(jit.host()[0].triple, host)
    imports = {
        function.name: ctypes.cast(ctypes.pythonapi[function.name], c_void_p).value or 0
        for function in module.functions
        if function.name.startswith("Py")
    }
    _keep(jit.lasting(), _words, library.plans, library.find_plan)
    return jit.load(module, entry.EXPORTS, imports)


def apply_limit() -> None:
    _words[runtime.THREAD_LIMIT] = threads.get_num_threads()


def _before_fork() -> None:
    """End the workers, so that the process forks with no thread of ours. A later job hires anew."""
    _words[runtime.THREAD_LIMIT] = 0  # or back-to-back jobs could keep the pool for ever
    ctypes.CFUNCTYPE(None)(_retire)()
    deadline = time.monotonic() + 1
    for seat in range(threads.MAX_THREADS):
        position = runtime.seat_position(seat) + runtime.NATIVE_ID
        # The system counts a thread for a moment after its last instruction.
        while (native := _words[position]) and os.path.exists(f"/proc/self/task/{native}"):
            if time.monotonic() > deadline:
                break
            time.sleep(0)
        _words[position] = 0


def _after_fork() -> None:
    _words[runtime.BUSY] = 0
    apply_limit()


_words = (c_int64 * runtime.POOL_SIZE)()
_pairs, _boxes, _fresh, _retire = _compile()
pairs: Callable[..., bool | bytes] = _builtin(b"pairs", _pairs)
boxes: Callable[..., bool | bytes] = _builtin(b"boxes", _boxes)
fresh: Callable[..., list[ndarray] | None] = _builtin(b"fresh", _fresh)
_words[runtime.NAP_LOCK] = _python_api("PyThread_allocate_lock", c_void_p)()
_python_api("PyThread_acquire_lock", c_int, c_void_p, c_int)(_words[runtime.NAP_LOCK], 1)
lazy.AROUND_FORK.append((_before_fork, _after_fork))
apply_limit()
