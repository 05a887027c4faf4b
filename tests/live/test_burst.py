"""A burst of volume pods over a ready node, a fresh one, one without the driver, and one whose driver restarts."""

import pytest

from tests import builders as make
from tests.api import eventually
from tests.live.stage import burst, csi_node

LIMIT = 10


@pytest.fixture(scope="module")
def sandbox(shared_stage):
    shared_stage.up(make.storage_class())
    return shared_stage


@pytest.fixture
def stage(sandbox):
    nodes = [csi_node("ready", LIMIT), csi_node("restarting", LIMIT), csi_node("fresh", LIMIT, delay="1h")]
    sandbox.api.create(nodes, make.node("driverless", zone="a"))
    sandbox.nodes_settled(with_driver={"ready", "restarting"})
    yield sandbox
    sandbox.clear()


def run_burst(stage, **pod_fields):
    """The driver goes away after the first 8 of 60 pods, while the node still has free slots."""
    stage.api.create(burst("db", 8, **pod_fields))
    eventually(lambda: stage.bound_per_node().total() == 8)
    stage.stop_driver("restarting")
    stage.api.patch("StatefulSet", "db", {"spec": {"replicas": 60}})


def bring_drivers_up(stage):
    stage.set_driver_delay("restarting", "0")
    stage.set_driver_delay("fresh", "0")


def test_the_stock_scheduler_alone_leaves_pods_stuck_and_rescue_clears_them(stage):
    run_burst(stage)
    eventually(lambda: stage.bound_per_node().total() == 60)
    bring_drivers_up(stage)
    stage.settles_at({"ready": LIMIT, "restarting": LIMIT, "fresh": LIMIT, "stuck": 30})
    started = {pod["metadata"]["uid"] for pod in stage.api.list("Pod") if pod["status"]["phase"] == "Running"}

    watcher = stage.guard().leading()
    eventually(lambda: watcher.metric("berth_guard_stuck_pods") == 30 and len(stage.events("StuckOnVolume")) == 30)
    stage.install_webhook(watcher)
    assert watcher.metric("berth_guard_rescued_pods_total") == 0
    assert watcher.stop() == 0

    # A node for the rescued pods, so that every one of them ends up running.
    stage.api.create(csi_node("spare", 30))
    rescue = ["--rescue", "--rescue-after", "2s", "--rescue-interval", "100ms"]
    guard = stage.guard(*rescue, port=watcher.webhook_port, kubeconfig=stage.account_for("guard"))
    stage.settles_at({"ready": LIMIT, "restarting": LIMIT, "fresh": LIMIT, "spare": 30})
    assert started < {pod["metadata"]["uid"] for pod in stage.api.list("Pod")}
    eventually(lambda: guard.metric("berth_guard_stuck_pods") == 0 and stage.taints() == {})


@pytest.mark.parametrize("controller", ["scheduler", "guard"])
def test_berth_leaves_none_stuck_and_fills_every_safe_slot(stage, controller):
    kubeconfig = stage.account_for(controller)
    if controller == "guard":
        stage.install_webhook(stage.guard("--escalate-after", "3s", kubeconfig=kubeconfig).leading())
        run_burst(stage)
    else:
        stage.run("scheduler", kubeconfig=kubeconfig).leading()
        run_burst(stage, schedulerName="berth")
    before_restart = stage.bound_per_node()["restarting"]
    assert 0 < before_restart < LIMIT

    def only_the_ready_node_has_filled():
        assert stage.bound_per_node() == {"ready": LIMIT, "restarting": before_restart}
        assert stage.pod_counts().get("Unschedulable") == 60 - LIMIT - before_restart

    eventually(only_the_ready_node_has_filled)
    bring_drivers_up(stage)
    stage.settles_at({"ready": LIMIT, "restarting": LIMIT, "fresh": LIMIT, "Unschedulable": 30})
    assert not any("attachError" in found["status"] for found in stage.api.list("VolumeAttachment"))

    stage.api.patch("StatefulSet", "db", {"spec": {"replicas": 0}})
    eventually(lambda: stage.taints() == {} and stage.pod_counts() == {})
