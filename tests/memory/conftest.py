import pytest


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    """So that a few rounds fill every cache that has a bound."""
    monkeypatch.setattr("berth.runtime.events._REMEMBERED", 4)
    monkeypatch.setattr("berth.cluster.index.occupancy._MAX_QUERIES", 4)
    monkeypatch.setattr("berth.cluster.index.node_table._MAX_LABEL_COLUMNS", 4)
    monkeypatch.setattr("berth.cluster.index.node_table._SPARE_NAMES", 4)
    monkeypatch.setattr("berth.runtime.informer.cache._FORGET_SECONDS", 0)
    monkeypatch.setattr("berth.scheduler.live.binder._PODS_IN_A_BURST", 4)
    monkeypatch.setattr("berth.scheduling.queue._SPARE_ENTRIES", 4)
