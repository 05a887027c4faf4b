from tests.builders import (
    EBS,
    HOSTNAME,
    ZONE,
    bound,
    in_values,
    node_group,
    owner,
    plan,
    pod,
    pod_spec,
    stateful_set,
    storage_class,
    workload,
)
from tests.nodegroups.pools import full_member, group
from tests.scheduling.cases import added, cases, taint, warned

TYPE = "node.kubernetes.io/instance-type"
CAPACITY = "karpenter.sh/capacity-type"
DISKS = [storage_class(), stateful_set("s", 12)]


@cases(
    "limits, declared, count, warnings",
    {
        "the lowest seen": ((6, 4), None, 3, []),
        "a count beats no count": ((None, 4), None, 3, []),
        "no count is unlimited": ((None, None), None, 1, []),
        "a declared limit wins": ((6, 4), {"attachLimit": 2}, 6, []),
        "a declared limit that is too high": ((6, 4), {"attachLimit": 6}, 2, ["declared-limit-too-high"]),
        "a declared driver takes the limit seen": ((6, 4), {}, 3, []),
    },
)
def test_attach_limit(limits, declared, count, warnings):
    members = [full_member(f"n{n}", limit=limit) for n, limit in enumerate(limits)]
    template = None if declared is None else {"csiDrivers": [{"name": EBS} | declared]}
    result = plan(members, node_group("g", template), DISKS)
    assert (added(result), warned(result)) == ({"g": count}, warnings)


@cases(
    "first, second, spec, grows",
    {
        "a shared label is copied": (
            {"labels": {"a": "b"}},
            {"labels": {"a": "b"}},
            {"nodeSelector": {"a": "b"}},
            True,
        ),
        "one node's label is not": ({"labels": {"a": "b"}}, {}, {"nodeSelector": {"a": "b"}}, False),
        "a hostname is not": ({}, {}, {"nodeSelector": {HOSTNAME: "m"}}, False),
        "a shared taint is copied": ({"taints": [taint("x")]}, {"taints": [taint("x")]}, {}, False),
        "one node's taint is not": ({"taints": [taint("x")]}, {}, {}, True),
        "a cordon is not": ({"unschedulable": True}, {"unschedulable": True}, {}, True),
        "the smallest size is taken": ({"cpu": 4}, {"cpu": 3}, {"cpu": 4}, False),
        "each zone has a template": ({"zone": "a"}, {"zone": "b"}, {"nodeSelector": {ZONE: "b"}}, True),
        "each type has a template": ({"labels": {TYPE: "s"}}, {"cpu": 16, "labels": {TYPE: "l"}}, {"cpu": 9}, True),
        "each capacity type has a template": (
            {"labels": {CAPACITY: "on-demand"}},
            {"labels": {CAPACITY: "spot"}},
            {"nodeSelector": {CAPACITY: "spot"}},
            True,
        ),
    },
)
def test_copying(first, second, spec, grows):
    result = plan(full_member("m", **first), full_member("n", **second), node_group("g"), pod("p", **spec))
    assert added(result) == ({"g": 1} if grows else {})


@cases(
    "selector",
    {
        "matchLabels": {"matchLabels": {"team": "x"}},
        "an expression with one value": {"matchExpressions": [{"key": "team", "operator": "In", "values": ["x"]}]},
    },
)
def test_a_new_node_has_its_groups_selector_labels(selector):
    assert added(plan(group(nodeSelector=selector), pod("p", nodeSelector={"team": "x"}))) == {"g": 1}


def test_a_new_node_has_its_drivers_zone_label():
    disk = bound("c", nodeAffinity={"required": in_values("topology.ebs.csi.aws.com/zone", "b")})
    assert added(plan(group("a", zone="a"), group("b", zone="b"), disk, pod("p", claims=["c"]))) == {"b": 1}


def daemon_set(**spec):
    return workload("DaemonSet", "agent", pod_spec(cpu=2, **spec))


def on_node(name, meta):
    return pod(name, on="n", cpu=2, meta=meta)


FOUR_CPUS = workload("Deployment", "web", pod_spec(cpu=1), replicas=4)


@cases(
    "daemon, count",
    {
        "takes room": (daemon_set(), 2),
        "takes none where it is not wanted": (daemon_set(nodeSelector={"gpu": "yes"}), 1),
        "takes room while it waits for a driver": (
            daemon_set(volumes=[{"name": "v", "csi": {"driver": "x.csi.io"}}]),
            2,
        ),
    },
)
def test_a_daemon_set(daemon, count):
    assert added(plan(group(drivers=None), daemon, FOUR_CPUS)) == {"g": count}


@cases(
    "copied",
    {
        "a DaemonSet's pod without its DaemonSet": on_node("agent-x", owner("DaemonSet", "agent")),
        "a static pod": on_node("proxy-n", {"annotations": {"kubernetes.io/config.mirror": "1"}}),
    },
)
def test_per_node_pods_are_copied_from_any_member(copied):
    assert added(plan(full_member("m"), full_member("n"), node_group("g"), copied, FOUR_CPUS)) == {"g": 2}
