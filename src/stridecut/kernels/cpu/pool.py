"""The compiled runtime and its worker threads. Importing this module compiles the runtime.

Nothing here is ever freed, since a worker may still be spinning when the interpreter exits.
"""

import ctypes
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from typing import Any

from stridecut.kernels.cpu import jit, runtime
from stridecut.kernels.cpu.threads import LOCK, get_num_threads

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _held_lock() -> int:
    lock: int = _python_api("PyThread_allocate_lock", c_void_p)()
    _python_api("PyThread_acquire_lock", c_int, c_void_p, c_int)(lock, 1)
    return lock


_library = jit.load(
    runtime.emit_runtime(jit.host()[0].triple),
    [runtime.ENTRY, runtime.WORKER],
    {name: ctypes.cast(ctypes.pythonapi[name], c_void_p).value or 0 for name in runtime.IMPORTS},
)
_words = (c_int64 * runtime.POOL_SIZE)()
_definition = _MethodDef(b"run_program", _library[runtime.ENTRY], _METH_FASTCALL, None)
_python_api("Py_IncRef", None, py_object)((jit.host(), _library, _words, _definition))
_seats = _most_wanted = 1

run_program = _python_api("PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p)(
    ctypes.addressof(_definition), ctypes.addressof(_words), None
)
"""`run_program(program, *arrays)`. Only its guards are checked; it returns whether they held."""


def resize(wanted: int = 1) -> None:
    """Apply the thread limit, first starting workers until `wanted` threads can take part."""
    global _seats, _most_wanted
    limit = get_num_threads()
    _most_wanted = max(_most_wanted, wanted)
    with LOCK:
        while _seats < min(limit, _most_wanted):
            seat = runtime.seat_position(_seats)
            _words[runtime.NAP_LOCK] = _words[runtime.NAP_LOCK] or _held_lock()
            _words[seat + runtime.SEAT_POOL] = ctypes.addressof(_words)
            _words[seat + runtime.SEAT_NUMBER] = _seats
            _words[seat + runtime.SEAT_LOCK] = _held_lock()
            start = _python_api("PyThread_start_new_thread", c_size_t, c_void_p, c_void_p)
            start(_library[runtime.WORKER], ctypes.addressof(_words) + 8 * seat)
            _seats += 1  # if the system refused the thread, the others take its chunks
        _words[runtime.THREAD_LIMIT] = min(limit, _seats)


def _forget_workers() -> None:
    global _seats, _most_wanted
    ctypes.memset(_words, 0, ctypes.sizeof(_words))
    _seats = _most_wanted = 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
