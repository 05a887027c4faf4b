import pytest

from berth.guard.stuck import may_be_stuck, stuck_pods, will_be_recreated
from berth.kube.objects.pod import Pod
from tests.builders import attachment, bound, cluster_of, csi_node, node, owner, pod, pod_spec, workload

PENDING = {"phase": "Pending", "conditions": []}


def starting(*names, **volume_fields):
    return [[bound(name, **volume_fields), pod(name, on="n", claims=[name], status=PENDING)] for name in names]


def stuck(*manifests):
    cluster = cluster_of(node("n"), manifests)
    waiting = [found for found in cluster.all(Pod).values() if not found.started]
    suspects = [found for found in waiting if may_be_stuck(cluster, found)]
    assert stuck_pods(cluster, suspects) == stuck_pods(cluster, waiting)
    return {found.name: reason.code for found, reason in stuck_pods(cluster, suspects)}


def test_a_pod_whose_driver_is_absent_is_stuck_but_one_with_a_local_volume_is_not():
    assert stuck(starting("csi"), starting("local", driver=None)) == {"csi": "csi-driver-absent"}


def test_within_the_limit_a_slow_attachment_is_not_stuck():
    assert stuck(csi_node("n", 2), starting("a", "b")) == {}


def test_past_the_limit_only_the_excess_is_stuck_and_never_a_pod_whose_disk_is_attached():
    assert stuck(csi_node("n", 2), starting("a", "b", "c"), attachment("c", "n")) == {"b": "attach-slots-full"}


def test_a_refusal_by_the_cloud_counts_though_the_reported_limit_has_room():
    refused = attachment("a", "n", attached=False, attachError={"errorCode": 8})
    assert stuck(csi_node("n", 9), starting("a"), refused) == {"a": "attach-slots-full"}


def test_a_pod_in_its_init_containers_has_started_so_a_driver_restart_does_not_make_it_stuck():
    initialising = {"phase": "Pending", "conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}
    assert stuck(bound("a"), pod("a", on="n", claims=["a"], status=initialising)) == {}


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("StatefulSet", {}, True),
        ("ReplicaSet", {}, True),
        ("Job", {}, True),
        ("Job", {"backoffLimit": 0}, False),
        ("Job", {"backoffLimitPerIndex": 0}, False),
        ("Job", {"podFailurePolicy": {"rules": []}}, False),
        ("DaemonSet", {}, False),
        ("ReplicaSet", {"template": pod_spec(nodeName="n")}, False),
    ],
)
def test_whether_a_controller_will_recreate_the_pod_elsewhere(kind, spec, expected):
    parent = workload(kind, "app", **spec)
    cluster = cluster_of(parent, pod("p", on="n", meta=owner(kind, "app", parent["apiVersion"])))
    assert will_be_recreated(cluster, cluster.get(Pod, "default/p")) is expected


@pytest.mark.parametrize("meta", [None, owner("ReplicaSet", "gone"), owner("Database", "db", "example.com/v1")])
def test_a_bare_pod_or_one_with_an_unknown_owner_is_not_taken_to_come_back(meta):
    cluster = cluster_of(pod("p", on="n", meta=meta))
    assert not will_be_recreated(cluster, cluster.get(Pod, "default/p"))
