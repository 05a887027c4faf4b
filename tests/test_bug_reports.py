"""Attach-limit faults that were reported against Kubernetes and its autoscalers."""

from collections import Counter

from tests.builders import (
    EBS,
    attachment,
    bound,
    claim,
    csi_node,
    manifest,
    node,
    node_group,
    plan,
    pod,
    stateful_set,
    storage_class,
)
from tests.nodegroups.pools import full_member, group
from tests.scheduling.cases import added, cases, placed, waiting


def test_only_the_node_that_has_reported_takes_volumes():
    nodes = [node(name, 64) for name in ("ready", "silent", "driverless")]
    objects = [
        nodes,
        csi_node("ready", 25),
        csi_node("driverless", drivers={}),
        storage_class(),
        stateful_set("s", 120),
    ]
    result = plan(objects)
    assert Counter(placed(result).values()) == {"ready": 25}
    assert [set(codes) for codes in waiting(result).values()] == [
        {"csi-node-unreported", "csi-driver-absent", "attach-slots-full"}
    ] * 95
    grown = plan(objects, group(drivers=[{"name": EBS, "attachLimit": 25}]))
    assert (added(grown), waiting(grown)) == ({"g": 4}, {})


@cases("reported, count", {"before the driver is listed": ([], 0), "after": (csi_node("n", 1), 1)})
def test_a_joining_node_is_not_flooded(reported, count):
    """kubernetes/kubernetes#95911"""
    assert len(placed(plan(node("n"), reported, storage_class(), stateful_set("s", 10)))) == count


def test_a_restarting_driver_takes_no_new_volume_and_loses_no_pod():
    """kubernetes/kubernetes#126921"""
    running = [bound("old"), pod("running", on="n", claims=["old"])]
    result = plan(node("n"), csi_node("n", drivers={}), running, bound("new"), pod("p", claims=["new"], priority=9))
    assert (waiting(result), result["preemptions"]) == ({"p": ["csi-driver-absent"]}, [])


def test_a_stateful_set_gets_all_its_nodes_in_one_step():
    """kubernetes-sigs/aws-ebs-csi-driver#1278"""
    result = plan(group(), storage_class(), stateful_set("s", 10))
    assert Counter(placed(result).values()) == {"g-new-1": 5, "g-new-2": 5}


@cases("lingering, count", {"while it is attached": (attachment("old", "n"), 25), "once it is detached": ([], 26)})
def test_a_deleted_pods_disk_keeps_its_slot(lingering, count):
    """kubernetes/kubernetes#126502"""
    result = plan(node("n"), csi_node("n", 26), bound("old"), lingering, storage_class(), stateful_set("s", 26))
    assert len(placed(result)) == count


@cases("drivers, count", {"declared": ([{"name": EBS, "attachLimit": 5}], 3), "unknown": (None, 1)})
def test_a_group_at_zero_grows(drivers, count):
    """kubernetes/autoscaler#10131"""
    assert added(plan(group(drivers=drivers), storage_class(), stateful_set("s", 11))) == {"g": count}


def test_a_claim_that_waits_for_a_deleted_node_is_reported_and_buys_nothing():
    """kubernetes/kubernetes#100485"""
    stale = claim("c", meta={"annotations": {"volume.kubernetes.io/selected-node": "gone"}})
    result = plan(node("n"), csi_node("n"), group(), storage_class(), stale, pod("p", claims=["c"]))
    assert (waiting(result), added(result)) == ({"p": ["selected-node-gone", "group-unsuitable"]}, {})


def test_a_node_that_refuses_attachments_is_not_filled_further():
    """kubernetes/autoscaler#8241"""
    refused = attachment("old", "n", attachError={"message": "rpc error: code = ResourceExhausted desc = no slot"})
    objects = [node("n"), csi_node("n"), bound("old"), pod("stuck", on="n", claims=["old"]), refused]
    objects += [bound("new"), pod("p", claims=["new"])]
    assert waiting(plan(objects)) == {"p": ["attach-refused"]}
    assert placed(plan(objects, group())) == {"p": "g-new-1"}


@cases("size, expected", {"a claim that a new node can hold": ("10Gi", {"g": 1}), "a larger one": ("11Gi", {})})
def test_a_new_node_inherits_local_storage_capacity(size, expected):
    """kubernetes/autoscaler#5093"""
    own = {"topology.topolvm.io/node": "n"}
    storage = [
        manifest("storage.k8s.io/v1", "CSIDriver", "topolvm.io", spec={"storageCapacity": True}),
        manifest(
            "storage.k8s.io/v1",
            "CSIStorageCapacity",
            "x",
            storageClassName="lvm",
            capacity="10Gi",
            nodeTopology={"matchLabels": own},
        ),
        csi_node("n", None, "topolvm.io"),
        storage_class("lvm", "topolvm.io"),
    ]
    result = plan(
        full_member("n", labels=own), node_group("g"), storage, claim("c", "lvm", size), pod("p", claims=["c"])
    )
    assert added(result) == expected


def test_many_stateful_sets_at_once_are_sized_by_slots():
    """kubernetes-sigs/karpenter#2287"""
    pool = full_member("n", None, cpu=64, limit=27, labels={"karpenter.sh/nodepool": "work"})
    result = plan(pool, storage_class(), [stateful_set(f"s{n}", 1) for n in range(110)])
    assert sorted(Counter(placed(result).values()).values()) == [2, 27, 27, 27, 27]


def test_pods_already_bound_where_their_driver_is_absent_are_warned_of():
    result = plan(node("a"), csi_node("a"), node("fresh"), bound("disk"), pod("stuck", on="fresh", claims=["disk"]))
    assert [(found["code"], found["object"]) for found in result["warnings"]] == [("pods-without-driver", "Node/fresh")]
