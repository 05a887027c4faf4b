"""The autoscaler on the sandbox, whose machine controllers are simulated."""

import pytest

from tests import builders as make
from tests.api import eventually
from tests.live.stage import burst
from tests.live.upgrading import marks, meanwhile
from tests.nodegroups import machines as api
from tests.nodegroups.machines import CAPACITY, CAPI, ROOM, sizes

QUICK = ["--scan-interval", "1s", "--scale-down-after", "3s", "--no-leader-elect"]
NO_DRIVER_YET = {"sandbox.berth.dev/driver-delay": "1h"}
STEPS = "berth_autoscaler_step_seconds_count"
GROUPS = {"api_version": "berth.dev/v1alpha1"}


def pools(limit):
    annotated = NO_DRIVER_YET | ROOM | sizes() | {f"{CAPACITY}csi-driver": f"{make.EBS}={limit}"}
    declared = make.node_group("g", {"csiDrivers": [{"name": make.EBS, "attachLimit": limit}]}, maxSize=10)
    return {
        "cluster-api": ([api.deployment(notes=annotated)], "guard"),
        "cluster-api-v1beta1": ([api.deployment(notes=annotated, kind="MachineSet", version="v1beta1")], "scheduler"),
        "openshift": ([api.openshift_set(notes=NO_DRIVER_YET), declared], "scheduler"),
        "hypershift": ([api.node_pool(notes=NO_DRIVER_YET | ROOM), declared], "scheduler"),
    }


def replicas_of(client, pool):
    return client.get(pool["kind"], pool["metadata"]["name"], api_version=pool["apiVersion"])["spec"]["replicas"]


def serve_only_v1beta1(client):
    for plural in ("machinedeployments", "machinesets", "machines"):
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{CAPI}"
        versions = client.call("GET", path)["spec"]["versions"]
        client.call(
            "PATCH", path, {"spec": {"versions": [each | {"served": each["name"] == "v1beta1"} for each in versions]}}
        )
    eventually(lambda: len(client.call("GET", f"/apis/{CAPI}")["versions"]) == 1)


def await_steps(autoscaler, count):
    (before,) = eventually(lambda: [autoscaler.metric(STEPS)])
    eventually(lambda: autoscaler.metric(STEPS) >= before + count)


AT_A_FIFTH = [("cluster-api", 5, 6), ("openshift", 5, 6)]
IN_FULL = [pytest.param(name, 25, 30, marks=pytest.mark.long) for name in pools(25)]


@pytest.mark.parametrize(("name", "limit", "fewer"), AT_A_FIFTH + IN_FULL)
def test_disks_for_four_nodes_get_them_in_one_step_and_fewer_settle_on_two(stage, name, limit, fewer):
    (pool, *declared), placer = pools(limit)[name]
    client = stage.up(make.storage_class(), declared, scheduler=placer == "guard")
    if name.endswith("v1beta1"):
        serve_only_v1beta1(client)
    client.create(pool)
    if placer == "guard":
        stage.install_webhook(stage.guard("--no-leader-elect"))
    else:
        stage.run("scheduler")
    account = stage.account_for("autoscaler")
    history, nodes_with_disks = [0], set()

    def watch(own):
        if (count := replicas_of(own, pool)) != history[-1]:
            history.append(count)
        before = {found["spec"]["nodeName"] for found in own.list("VolumeAttachment")}
        gone = before - {found["metadata"]["name"] for found in own.list("Node")}
        nodes_with_disks.update(gone and gone & {found["spec"]["nodeName"] for found in own.list("VolumeAttachment")})

    with meanwhile(stage, watch, every=0.5):
        # All the pods are pending first, since a slow machine creates them further apart than any --batch-window.
        client.create(burst("db", 4 * limit, **({} if placer == "guard" else {"schedulerName": "berth"})))
        stage.settles_at({"Unschedulable": 4 * limit})
        first = stage.run("autoscaler", *QUICK, kubeconfig=account)
        eventually(lambda: history == [0, 4])
        first.kill()
        second = stage.run("autoscaler", *QUICK, kubeconfig=account)
        eventually(lambda: len(client.list("Node")) == 4)
        await_steps(second, 4)  # in which it must not add nodes again, though none has its CSI driver yet
        for found in client.list("Node"):
            stage.set_driver_delay(found["metadata"]["name"], "0")
        eventually(lambda: list(stage.pod_counts().values()) == [limit] * 4, every=1)
        assert (history, stage.pod_counts().keys()) == ([0, 4], stage.bound_per_node().keys())

        client.patch("StatefulSet", "db", {"spec": {"replicas": fewer}})
        eventually(lambda: len(client.list("Node")) == history[-1] == 2, every=1)
        await_steps(second, 7)
        eventually(
            lambda: sum(stage.pod_counts().get(found["metadata"]["name"], 0) for found in client.list("Node")) == fewer
        )
    assert (history in ([0, 4, 2], [0, 4, 3, 2]), nodes_with_disks) == (True, set())

    def has_settled():
        status, drivers = client.get("NodeGroup", "g", **GROUPS)["status"], [{"name": make.EBS, "attachLimit": limit}]
        assert (status["nodes"], status["remembered"]["csiDrivers"], marks(stage)) == (2, drivers, {})

    eventually(has_settled)
    assert "forbidden" not in second.log.read_text()
