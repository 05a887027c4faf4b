from tests.builders import (
    EBS,
    bound,
    csi_node,
    in_values,
    manifest,
    node,
    node_group,
    plan,
    pod,
    pod_spec,
    stateful_set,
    storage_class,
    workload,
)
from tests.nodegroups.pools import full_member, group
from tests.scheduling.cases import added, cases, placed, short, taint, waiting

NOT_READY = [taint("node.kubernetes.io/not-ready")]
NOW = manifest("v1", "Namespace", "clock", meta={"creationTimestamp": "2026-01-01T12:00:00Z"})


def fresh(at="11:59", labels=None, **fields):
    meta = {"creationTimestamp": f"2026-01-01T{at}:00Z"}
    return [NOW, node("fresh", 4, labels={"pool": "g"} | (labels or {}), meta=meta, **fields)]


def expected(result):
    return {short(entry["pod"]): entry["expectedNode"] for entry in result["pending"]}


@cases(
    "booting, code",
    {
        "no CSINode": (fresh(), "csi-node-unreported"),
        "no CSINode, whatever its age": (fresh("01:00"), "csi-node-unreported"),
        "no driver": ([fresh(), csi_node("fresh", drivers={})], "csi-driver-absent"),
        "young and not ready": ([fresh(taints=NOT_READY), csi_node("fresh", 5)], "taint"),
        "a driver's startup taint": (fresh(taints=[taint(f"{EBS}/agent-not-ready", "NoExecute")]), "taint"),
    },
)
def test_nothing_is_bought_twice(booting, code):
    result = plan(booting, group(), storage_class(), stateful_set("s", 7))
    assert waiting(result) == {f"s-{n}": [code, "node-booting"] for n in range(5)}
    assert set(expected(result).values()) == {"fresh"}
    assert placed(result) == {"s-5": "g-new-1", "s-6": "g-new-1"}


@cases(
    "broken",
    {
        "long not ready": [fresh("01:00", taints=NOT_READY), csi_node("fresh")],
        "cordoned": fresh(unschedulable=True),
        "unreachable": fresh(taints=[taint("node.kubernetes.io/unreachable")]),
    },
)
def test_a_broken_node_is_not_room_on_its_way(broken):
    assert placed(plan(broken, group(), storage_class(), stateful_set("s", 1))) == {"s-0": "g-new-1"}


def test_a_booting_nodes_daemon_gets_its_room_first_and_once():
    agent = workload("DaemonSet", "agent", pod_spec(cpu=2, volumes=[{"name": "v", "csi": {"driver": EBS}}]))
    disks = [storage_class(), stateful_set("s", 2, cpu=2, priority=9)]
    result = plan(fresh(), group(), agent, disks)
    assert (expected(result), placed(result)) == ({"agent-fresh": "fresh", "s-0": "fresh"}, {"s-1": "g-new-1"})


def test_a_half_labelled_node_follows_the_template_of_its_zone():
    members = [full_member(zone, zone=zone, labels={"node.kubernetes.io/instance-type": "m"}) for zone in "ab"]
    disk = bound("c", nodeAffinity={"required": in_values("topology.ebs.csi.aws.com/zone", "b")})
    result = plan(members, fresh(zone="b"), node_group("g"), disk, pod("p", claims=["c"]))
    assert (expected(result), added(result)) == ({"p": "fresh"}, {})


def test_a_booting_node_counts_towards_the_maximum():
    result = plan(fresh(), group(maxSize=1), storage_class(), stateful_set("s", 6))
    assert (added(result), waiting(result)["s-5"]) == ({}, ["csi-node-unreported", "group-at-max-size"])
