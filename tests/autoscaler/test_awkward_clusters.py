"""Clusters on which a plain reading of the rules gives a plan that would not come true."""

import pytest

from tests import builders as make
from tests.builders import (
    EBS,
    HOSTNAME,
    REQUIRED,
    ZONE,
    bound,
    claim,
    csi_node,
    node,
    node_group,
    plan,
    pod,
    storage_class,
)

POOL = {"pool": "g"}
ROOM = {"cpu": 4, "memory": "16Gi"}
APART = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}]}}


def web(replicas, **fields):
    return make.workload("Deployment", "web", make.pod_spec(**fields), replicas=replicas)


def nodes_used(result):
    return sorted({entry["node"] for entry in result["placements"]})


def codes(reasons):
    return [reason["code"] for reason in reasons]


def created(month):
    return {"uid": "u", "creationTimestamp": f"2026-{month:02}-01T00:00:00Z"}


@pytest.mark.parametrize(("keys", "expected"), [(None, ["a1", "a2", "b1"]), ([ZONE], ["a1", "a2"])])
def test_users_of_a_new_shared_claim_go_wherever_its_volume_will_reach(keys, expected):
    drivers = [csi_node(name, None) for name in ("a1", "a2", "b1")]
    for found in drivers:
        found["spec"]["drivers"][0]["topologyKeys"] = keys
    nodes = [node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
    shared = [storage_class(), claim("files", mode="ReadWriteMany")]
    assert nodes_used(plan(nodes, drivers, shared, web(3, claims=["files"], affinity=APART))) == expected


def test_a_shared_claim_does_not_hold_a_scale_up_to_one_node():
    group = node_group("g", {"allocatable": ROOM, "csiDrivers": [{"name": EBS, "unlimited": True}]})
    result = plan(group, storage_class(), claim("files", mode="ReadWriteMany"), web(10, cpu=1, claims=["files"]))
    assert (result["scaleUp"][0]["count"], result["pending"]) == (3, [])


@pytest.mark.parametrize(("disk_zone", "placed"), [("a", []), ("b", ["g-new-1"])])
def test_a_declared_zone_moves_the_copied_zone_labels_of_drivers_too(disk_zone, placed):
    key = "topology.ebs.csi.aws.com/zone"
    full = [node("old", zone="a", labels=POOL | {key: "a"}), csi_node("old"), pod("hog", on="old", cpu=8)]
    disk = bound("disk", nodeAffinity={"required": make.in_values(key, disk_zone)})
    assert nodes_used(plan(full, disk, node_group("g", {"labels": {ZONE: "b"}}), pod("p", claims=["disk"]))) == placed


@pytest.mark.parametrize(("provisioner", "placed"), [("driver.longhorn.io", []), ("nfs-client", ["n"])])
def test_a_provisioner_with_a_domain_name_is_taken_for_a_csi_driver(provisioner, placed):
    assert nodes_used(plan(node("n"), storage_class(provisioner=provisioner), make.stateful_set("db", 1))) == placed


def test_an_inline_disk_goes_to_one_node_only():
    disk = [{"name": "d", "awsElasticBlockStore": {"volumeID": "vol-1"}}]
    result = plan([[node(name), csi_node(name)] for name in "ab"], web(2, volumes=disk))
    assert (nodes_used(result), codes(result["pending"][0]["reasons"])) == (["a"], ["disk-conflict", "read-write-once"])


def test_a_young_node_that_has_yet_to_report_its_gpu_is_not_bought_twice():
    gpu = {"containers": [make.container(limits={"nvidia.com/gpu": 1})]}
    busy = [node("old", labels=POOL, room={"nvidia.com/gpu": 1}, meta=created(1)), pod("busy", on="old", **gpu)]
    result = plan(busy, node("new", labels=POOL, meta=created(6)), node_group("g"), pod("p", **gpu))
    assert (result["scaleUp"], result["pending"][0]["expectedNode"]) == ([], "new")


def test_counting_on_an_old_node_to_finish_booting_is_warned_of():
    nodes = [node("full", labels=POOL, meta=created(6)), csi_node("full", 1), node("old", labels=POOL, meta=created(1))]
    result = plan(nodes, node_group("g"), storage_class(), make.stateful_set("db", 2))
    assert codes(result["warnings"]) == ["node-booting-for-long"]


def test_one_untainted_node_does_not_take_the_taint_off_its_pool():
    taints = [{"key": "gpu", "effect": "NoSchedule"}]
    nodes = [node("a", labels=POOL, taints=taints), node("b", labels=POOL, taints=taints), node("c", labels=POOL)]
    assert plan(nodes, node_group("g"), web(2, cpu=8))["scaleUp"] == []


def test_a_daemon_too_big_for_new_nodes_is_warned_of():
    agent = make.workload("DaemonSet", "agent", make.pod_spec(cpu=5))
    (warning,) = plan(node_group("g", {"allocatable": ROOM}), agent, pod("p"))["warnings"]
    assert (warning["code"], warning["object"]) == ("daemon-does-not-fit", "DaemonSet/default/agent")


def test_a_resource_that_a_template_leaves_out_is_the_only_advice():
    scratch = pod("p", containers=[make.container(**{"ephemeral-storage": "1Gi"})])
    reasons = plan(node_group("g", {"allocatable": ROOM}), scratch)["pending"][0]["reasons"]
    fix = "If nodes of group g have ephemeral-storage, declare it in spec.template.allocatable."
    assert [reason.get("fix") for reason in reasons] == [None, fix]


def test_a_slot_promised_to_a_claim_goes_to_its_pod_first():
    promised = claim("b", meta={"annotations": {"volume.kubernetes.io/selected-node": "n1"}})
    nodes = [[node(name), csi_node(name, 1)] for name in ("n1", "n2")]
    result = plan(nodes, storage_class(), claim("a"), promised, pod("a", claims=["a"]), pod("b", claims=["b"]))
    assert {entry["pod"]: entry["node"] for entry in result["placements"]} == {"default/a": "n2", "default/b": "n1"}


def test_a_hand_written_node_gets_a_hostname_label():
    bare = node("n")
    bare["metadata"]["labels"] = {}
    assert len(plan(bare, web(3, affinity=APART))["placements"]) == 1


def test_a_pod_that_names_a_node_too_small_for_it_is_warned_of():
    assert codes(plan(node("n", cpu=2), pod("p", on="n", cpu=8))["warnings"]) == ["node-overcommitted"]


def test_a_template_that_names_its_node_never_gets_its_claim_provisioned():
    result = plan(node("n"), csi_node("n"), storage_class(), make.stateful_set("db", 1, nodeName="n"))
    assert codes(result["pending"][0]["reasons"]) == ["claim-unbound"]


def test_applying_a_finished_job_again_makes_no_pod():
    finished = make.workload(
        "Job", "once", meta=created(1), status={"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}
    )
    assert plan(node("n"), finished, make.workload("Job", "once"))["placements"] == []
