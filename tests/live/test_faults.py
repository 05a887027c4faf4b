"""Berth, and then the API server, goes away in the middle of a burst that exactly fills every slot."""

import pytest

from tests import builders as make
from tests.api import eventually
from tests.live.stage import burst, csi_node

FIRST, SECOND = {"a": 10, "b": 15, "c": 25}, {"d": 10, "e": 15, "f": 25}
PODS = sum(FIRST.values())


def start_burst(stage, name, limits, controller):
    """Returns as soon as a few of the pods are bound."""
    stage.api.create([csi_node(node, limit) for node, limit in limits.items()])
    stage.nodes_settled(with_driver={*FIRST, *limits})
    stage.api.create(burst(name, PODS, **({} if controller == "guard" else {"schedulerName": "berth"})))
    on_new_nodes = [f"/api/v1/pods?fieldSelector=spec.nodeName={node}" for node in limits]
    eventually(lambda: sum(len(stage.api.call("GET", path)["items"]) for path in on_new_nodes) >= 3, every=0.05)


@pytest.mark.parametrize("controller", ["scheduler", pytest.param("guard", marks=pytest.mark.long)])
def test_berth_is_killed_in_one_burst_and_the_api_server_restarts_in_the_next(stage, controller):
    stage.up(csi_node("fresh", 50, delay="1h"), make.storage_class(), scheduler=controller == "guard")
    if controller == "guard":
        stage.install_webhook(berth := stage.guard().leading())
    else:
        berth = stage.run("scheduler").leading()

    start_burst(stage, "first", FIRST, controller)
    berth.kill()
    berth = stage.guard(port=berth.webhook_port) if controller == "guard" else stage.run("scheduler")
    stage.settles_at(FIRST)

    start_burst(stage, "second", SECOND, controller)
    stage.plane.processes.stop("kube-apiserver")
    eventually(lambda: berth.metric("berth_ready") == 0)
    if controller == "scheduler":
        eventually(lambda: berth.metric("berth_leader") == 0)  # down for long enough to cost it the Lease
    stage.plane.start_api_server()
    stage.settles_at(FIRST | SECOND)
    assert berth.process.poll() is None
