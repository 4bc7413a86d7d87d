import pytest

from stridecut.kernels.cpu import transfers


@pytest.fixture
def kernels(monkeypatch):
    """Return what each call to the generated entry answers: `True` if it did the work."""
    from stridecut.kernels.cpu import pool

    outcomes = []

    def recording(entry):
        def call(*arguments):
            outcome = entry(*arguments)
            outcomes.append(isinstance(outcome, list) or outcome)
            return outcome

        return call

    transfers._load()
    monkeypatch.setattr(pool, "pairs", recording(pool.pairs))
    monkeypatch.setattr(pool, "boxes", recording(pool.boxes))
    monkeypatch.setattr(transfers, "run", pool.pairs)
    monkeypatch.setattr(transfers, "fresh", recording(pool.fresh))
    return outcomes


@pytest.fixture(params=[False, True], ids=["lanes", "lines"])
def shuffles(request, monkeypatch):
    """Use each width of shuffle. LLVM makes either from whatever the processor has."""
    from stridecut.kernels.cpu import library

    def forget_plans():
        library.plans.clear()
        library._planned.cache_clear()

    monkeypatch.setattr(library, "wide", request.param)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(params=[False, True], ids=["cached", "streamed"])
def streaming(request, monkeypatch):
    monkeypatch.setattr(transfers, "_STREAM_BYTES", 0)
    monkeypatch.setattr(transfers, "_streaming", lambda *_: transfers.STREAMING * request.param)
