"""Output files that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stridecut.errors import SliceError, quoted

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole_file(path: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and rename it into place if the block succeeds.

    Refuses to replace any of `inputs`, a folder or a device.
    """
    target = Path(os.path.realpath(path))
    shown = quoted(os.fspath(path), 300)
    if target.exists():
        if not target.is_file():
            raise SliceError(f"the output {shown} is not a regular file; give a file's path")
        if any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise SliceError(f"the output {shown} is also an input; choose another path")
    elif not target.parent.is_dir():
        raise SliceError(f"the folder of the output {shown} does not exist")
    scratch = target.with_name(f".stridecut-{os.urandom(6).hex()}.part")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())  # a full disk may show only now
        scratch.replace(target)
    except OSError as error:
        if error.filename == str(scratch) or (error.filename is None and error.errno in _NO_ROOM):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if scratch.exists():  # a read-only disk refuses to unlink even a missing file
            scratch.unlink()
