import pytest


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr("berth.upgrade.live.retry._POLL_SECONDS", 0.001)
    monkeypatch.setattr("berth.upgrade.live.updaters.detached._POLL_SECONDS", 0.005)
    monkeypatch.setattr("berth.upgrade.live.updaters.machines._LIST_SECONDS", 0)
