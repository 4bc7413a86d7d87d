"""Loading modules on first use, safely among threads and across a fork."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType

LOCK = threading.RLock()
"""Held while a part of stridecut loads or compiles, so that no child inherits one half done."""
AROUND_FORK: list[tuple[Callable[[], None], Callable[[], None]]] = []
"""What to call before a fork, and after it in both processes. Both run with the lock held."""
forked = False
"""Whether this process is the child of a fork."""


def load(name: str) -> ModuleType:
    """Import a module of stridecut, such as `"api.spec"`."""
    with LOCK:
        return import_module(f"stridecut.{name}")


def _before_fork() -> None:
    held = False
    while not held:
        with suppress(BaseException):  # Python would drop a signal's exception, and fork anyway
            held = LOCK.acquire()
    for before, _ in AROUND_FORK:
        before()
    for name in list(sys.modules):
        if name.startswith("stridecut."):
            import_module(name)  # waits for a thread that is in a plain `import` of it


def _forget_abandoned_imports() -> None:
    """Undo the imports of ours that another thread began just as the process forked.

    That thread is gone, and Python has no public way to free the locks that it held.
    """
    locks = getattr(sys.modules["importlib._bootstrap"], "_module_locks", {})
    for name in [name for name in locks if name.startswith("stridecut.")]:
        if getattr(locks[name](), "owner", None) != threading.get_ident():
            locks.pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def _after_fork(in_child: bool) -> None:
    global forked
    if in_child:
        forked = True
        _forget_abandoned_imports()
    for _, after in AROUND_FORK:
        after()
    LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
