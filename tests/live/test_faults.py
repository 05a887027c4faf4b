"""Berth or the API server goes away in the middle of a burst that exactly fills every slot."""

import pytest

from tests import builders as make
from tests.api import eventually
from tests.live.stage import burst, csi_node

LIMITS = {"a": 10, "b": 20, "c": 30, "d": 40}
PODS = sum(LIMITS.values())


def start(stage, controller):
    """Starts the burst, and returns Berth's process once some of the pods, but not all, are bound."""
    nodes = [csi_node(name, limit) for name, limit in LIMITS.items()]
    stage.up(nodes, csi_node("fresh", 50, delay="1h"), make.storage_class(), scheduler=controller == "guard")
    stage.nodes_settled(with_driver=set(LIMITS))
    if controller == "guard":
        stage.install_webhook(berth := stage.guard().leading())
    else:
        berth = stage.run("scheduler").leading()
    stage.api.create(burst("db", PODS, **({} if controller == "guard" else {"schedulerName": "berth"})))
    eventually(lambda: stage.bound_per_node().total() >= 5, every=0.02)
    return berth


@pytest.mark.parametrize("controller", ["scheduler", "guard"])
def test_berth_killed_mid_burst(stage, controller):
    berth = start(stage, controller)
    berth.process.kill()
    berth.process.wait()
    assert stage.bound_per_node().total() < PODS
    if controller == "guard":
        stage.guard(port=berth.webhook_port)
    else:
        stage.run("scheduler")
    stage.settles_at(LIMITS)


@pytest.mark.parametrize("controller", ["scheduler", "guard"])
def test_the_api_server_restarted_mid_burst(stage, controller):
    berth = start(stage, controller)
    stage.plane.processes.stop("kube-apiserver")
    assert (
        berth.metric("berth_scheduler_attempts_total", "scheduled")
        + berth.metric("berth_guard_bindings_total", "allowed")
        < PODS
    )
    eventually(lambda: berth.metric("berth_ready") == 0)
    if controller == "scheduler":
        eventually(lambda: berth.metric("berth_leader") == 0)  # down for long enough to cost it the Lease
    stage.plane.start_api_server()
    stage.settles_at(LIMITS)
    assert berth.process.poll() is None
