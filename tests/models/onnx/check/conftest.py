import pytest


@pytest.fixture(autouse=True, scope="module")
def shared_worker(request):
    if getattr(request.module, "OWN_WORKERS", False):
        yield
        return
    from tests.models.onnx.check.small_models import one_worker

    with one_worker():
        yield
