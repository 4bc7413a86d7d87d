"""Output files that appear whole or not at all."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Self

from stridecut.errors import SliceError, quoted

type AnyPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def whole_file(path: AnyPath, *inputs: AnyPath) -> Iterator[Path]:
    """`whole_files` for one output."""
    with whole_files([path], *inputs) as (scratch,):
        yield scratch


@contextmanager
def whole_files(
    paths: Iterable[AnyPath], *inputs: AnyPath, make_folders: bool = False
) -> Iterator[list[Path]]:
    """Yield a scratch file beside each path, and rename them all into place if the block succeeds.

    After an error, Ctrl-C, SIGTERM or SIGHUP, either every path is new or all are as they were.
    """
    targets = check_outputs(paths, *inputs, make_folders=make_folders)
    scratches = {_beside(target): target for target in targets}
    with _HeldSignals() as signals, ExitStack() as undo:
        try:
            for scratch, target in scratches.items():
                for folder in reversed(target.parents):
                    if not folder.exists():
                        folder.mkdir()
                        undo.callback(_remove, folder)
                scratch.touch(exist_ok=False)
                undo.callback(_remove, scratch)
                if target.exists():
                    shutil.copymode(target, scratch)
            try:
                signals.release()
                yield list(scratches)
                for scratch in scratches:
                    with scratch.open("rb+") as written:
                        os.fsync(written.fileno())  # a full disk may show only now
            finally:
                signals.held = True
            _rename_all(scratches)
        except OSError as error:
            names = {str(scratch): targets[target] for scratch, target in scratches.items()}
            if error.filename in names or (error.filename is None and error.errno in _NO_ROOM):
                name = names.get(error.filename, next(iter(names.values())))
                raise OSError(error.errno, error.strerror, name) from None
            raise
        undo.pop_all()


def check_outputs(
    paths: Iterable[AnyPath], *inputs: AnyPath, make_folders: bool = False
) -> dict[Path, str]:
    """Refuse to replace an input, a folder or a device. Map each real path to the one given."""
    read = {_identity(source) for source in inputs if os.path.exists(source)}
    targets: dict[Path, str] = {}
    for path in [os.fspath(given) for given in paths]:
        target, shown = Path(os.path.realpath(path)), quoted(path, 300)
        if target in targets:
            raise SliceError(f"the outputs {quoted(targets[target], 300)} and {shown} are one file")
        if target.exists():
            if not target.is_file():
                raise SliceError(f"the output {shown} is not a regular file; give a file's path")
            if _identity(target) in read:
                raise SliceError(f"the output {shown} is also an input; choose another path")
        elif make_folders:
            if not (nearest := next(filter(Path.exists, target.parents), target)).is_dir():
                raise SliceError(f"the output {shown} needs a folder where {nearest} is")
        elif not target.parent.is_dir():
            raise SliceError(f"the folder of the output {shown} does not exist")
        targets[target] = path
    return targets


def _identity(path: AnyPath) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _beside(target: Path) -> Path:
    return target.with_name(f".stridecut-{os.urandom(6).hex()}.part")


def _remove(path: Path) -> None:
    with suppress(OSError):  # the error that led here is the one to report
        path.rmdir() if path.is_dir() else path.unlink()


def _rename_all(scratches: dict[Path, Path]) -> None:
    """Set earlier files aside until the last rename has worked, so that they can be put back."""
    *others, (last_scratch, last_target) = scratches.items()
    earlier = []
    with ExitStack() as undo:
        for scratch, target in others:
            if target.exists():
                earlier.append(target.replace(_beside(target)))
                undo.callback(earlier[-1].replace, target)
            scratch.replace(target)
            undo.callback(_remove, target)
        last_scratch.replace(last_target)
        undo.pop_all()
    for path in earlier:
        _remove(path)


class _HeldSignals:
    """Makes the signals that stop a program wait while `held`, and otherwise unwind the stack.

    One that would have killed the process still does, on leaving. Python lets only the main
    thread handle signals, so in any other this does nothing.
    """

    def __enter__(self) -> Self:
        self.held = True
        self._waiting: list[int] = []
        in_main = threading.current_thread() is threading.main_thread()
        self._handlers = {
            int(stop): handler
            for stop in (_STOPS if in_main else ())
            if (handler := signal.getsignal(stop)) not in (signal.SIG_IGN, None)
        }
        for stop in self._handlers:
            signal.signal(stop, self._handle)
        return self

    def release(self) -> None:
        self.held = False
        while self._waiting:
            self._handle(self._waiting.pop(), None)

    def _handle(self, stop: int, frame: FrameType | None) -> None:
        if self.held:
            self._waiting.append(stop)
            return
        self.held = True  # a second signal must not cut the cleaning up short
        if not callable(handler := self._handlers[stop]):
            self._waiting.append(stop)
            raise SystemExit(128 + stop)
        handler(stop, frame)
        self.release()

    def __exit__(self, *_: object) -> None:
        for stop, handler in self._handlers.items():
            signal.signal(stop, handler)
        for stop in self._waiting:
            signal.raise_signal(stop)
