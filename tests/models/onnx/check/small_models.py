from contextlib import contextmanager
from unittest import mock

from stridecut import models
from stridecut.models.onnx.check import worker
from stridecut.models.onnx.check.worker import Worker
from tests.models.checks.building import DATA, onnx_model

WRONG = DATA / "wrong"


def declaring(size, body, inputs="float[n] x"):
    return onnx_model(f"g ({inputs}) => (float[{size}] y) {{ {body} }}")


class LastingWorker(Worker):
    """Hands its process on to the next check, as starting one takes longer than a small check."""

    idle = None, None

    def __enter__(self):
        (self._process, self._watched), LastingWorker.idle = LastingWorker.idle, (None, None)
        return self

    def __exit__(self, error, *_):
        if error or self.loaded:
            self.stop()
        LastingWorker.idle = self._process, self._watched


@contextmanager
def one_worker():
    """Make all the checks in a block share a process."""
    try:
        with mock.patch.object(worker, "Worker", LastingWorker):
            yield
    finally:
        with LastingWorker(None, 1) as last:
            last.stop()


def difference(model, original, **options):
    """Return the one error of a comparison, which must be that the outputs differ."""
    [error] = models.check(model, against=original, **options).errors
    assert error.kind == "differs"
    return error
