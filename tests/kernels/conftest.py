import pytest

from stridecut.kernels.cpu import transfers


@pytest.fixture
def kernels(monkeypatch):
    """Compile on first use at any size, and return the list of plans that were made."""
    made = []
    make_plan = transfers._make_plan

    def recording(*arguments):
        made.append(make_plan(*arguments))
        return made[-1]

    monkeypatch.setattr(transfers, "_PLAN_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(transfers, "_COMPILE_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(transfers, "_plans", {})
    monkeypatch.setattr(transfers, "_latest", {})
    monkeypatch.setattr(transfers, "_make_plan", recording)
    return made


@pytest.fixture(params=[False, True], ids=["cached", "streamed"])
def streaming(request, monkeypatch):
    monkeypatch.setattr(transfers, "_STREAM_BYTES", 0)
    monkeypatch.setattr(transfers, "_is_cold", lambda out, traffic: request.param)
