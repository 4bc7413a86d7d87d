"""When compiling pays: once the time that kernels would have saved equals its cost.

No program then takes much more than twice its best possible time. Both sides are estimates for a
usual processor, not timings: a slower machine is slower at both, and noise decides nothing.
"""

import os
import threading
from collections.abc import Callable

from numpy import ndarray

from stridecut.errors import SliceError, unknown_name
from stridecut.kernels.cpu.threads import get_num_threads
from stridecut.lazy import LOCK

MODE = os.environ.get("STRIDECUT_COMPILE", "").strip().lower() or "auto"
if MODE not in (_MODES := ("auto", "always", "never")):
    raise SliceError(unknown_name("STRIDECUT_COMPILE", MODE, _MODES))

LOAD_SECONDS = 0.07
"""To load LLVM and compile the entry and a first kernel."""
KERNEL_SECONDS = 0.005
MISS_SECONDS = 1e-5
"""To find that a kernel is missing, once the compiler is loaded."""

# What NumPy spends that a kernel does not, in nanoseconds.
_ROW = 3.0
_STRIDED_ELEMENT, _DISTANT_ELEMENT = 0.3, 1.0
CAST_ELEMENT = 0.25
WINDOW, PADDED_WINDOW = 15.0, 1500.0
CLEARED_BYTE = 0.02
_SHARED_BYTE, _SHARED_COLD_BYTE = 0.01, 0.04
_COLD_BYTES = 8 << 20
_MEMCPY_BYTES = 256  # on longer rows, only a second thread gains


def saving(dst: ndarray, src: ndarray, shared_bytes: int) -> float:
    """Return the nanoseconds that a kernel saves on each byte of a destination like this one.

    `shared_bytes` is the size of the job if it is large enough for several threads, or else 0.
    """
    from stridecut.kernels.loops import plan_loops  # a short program never gets this far

    if not dst.nbytes or src.dtype.hasobject:
        return 0
    strides = [stride * src.itemsize // dst.itemsize for stride in dst.strides]
    loops, run, _, _ = plan_loops(dst.shape, strides, src.strides, src.itemsize)
    if run > src.itemsize or not loops:
        per_element = _ROW * src.itemsize / run if run < _MEMCPY_BYTES else 0
    else:
        near = abs(loops[-1].src) < 64
        per_element = (_STRIDED_ELEMENT if near else _DISTANT_ELEMENT) + _ROW / loops[-1].count
    if shared_bytes and get_num_threads() > 1:
        shared = _SHARED_BYTE if shared_bytes < _COLD_BYTES else _SHARED_COLD_BYTE
        return per_element / dst.itemsize + shared
    return per_element / dst.itemsize


def uninterrupted(work: Callable[[], None]) -> None:
    """Do work in LLVM, which a signal's exception must not cut short: it would free things twice.

    Python raises those in the main thread only, so there the work is handed to another. An
    interrupted caller returns at once, and the work ends by itself.
    """
    errors: list[BaseException] = []

    def locked() -> None:
        try:
            with LOCK:
                work()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=locked, name="stridecut compiler", daemon=False)
    # A fork's hook or a signal's handler may hold the lock here, and must not wait for it.
    holds_lock = LOCK._is_owned()  # type: ignore[attr-defined]
    hand_over = threading.current_thread() is threading.main_thread() and not holds_lock
    try:
        thread.start() if hand_over else locked()
    except RuntimeError:  # no thread to be had, as at exit
        locked()
    if thread.ident is not None:
        thread.join()
    if errors:
        raise errors[0]
