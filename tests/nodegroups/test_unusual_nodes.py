"""Virtual, starting and terminating nodes, and what is never copied from a node."""

import pytest

from berth.autoscaler.plan import make_plan
from berth.cli.scale_flags import startup_taints_from
from berth.cluster.load import newest_timestamp
from berth.doctor.drivers import unreported_nodes
from berth.errors import InputError
from berth.guard.stuck import stuck_pods
from berth.guard.verdict import objections
from berth.kube.objects.pod import Pod
from berth.kube.read.scrub import scrubbed
from berth.nodegroups.group import find_groups
from tests import builders as make
from tests.autoscaler.scene import NEW, Scene, increased, unschedulable
from tests.autoscaler.test_scale_down import going, kept, member, replica
from tests.builders import bound, cluster_of, csi_node, fitting, in_values, node, node_group, owner, plan, pod
from tests.nodegroups import machines
from tests.nodegroups.pools import full_member
from tests.scheduling.cases import added, cases, placed, taint, waiting, warned

COMPUTE_TYPE, PROVIDER = "eks.amazonaws.com/compute-type", "virtual-kubelet.io/provider"
FARGATE = node("fargate", labels={COMPUTE_TYPE: "fargate", "pool": "g"}, taints=[taint(COMPUTE_TYPE, value="fargate")])
ACI = node("aci", 10_000, labels={"type": "virtual-kubelet", "agentpool": "aci"}, taints=[taint(PROVIDER)])
ANY_TAINT = [{"operator": "Exists"}]
NOW, A_MINUTE_AGO, YESTERDAY = (
    {"uid": "u", "creationTimestamp": f"2026-01-{time}:00Z"} for time in ("02T00:01", "02T00:00", "01T00:00")
)


def test_virtual_nodes_are_in_no_group():
    groups = find_groups(cluster_of(node_group("g"), FARGATE, ACI, full_member("a")))
    assert [(each.name, [found.name for found in each.members]) for each in groups] == [("g", ["a"])]


@cases(
    "spec, nodes",
    {
        "every taint is tolerated": ({"tolerations": ANY_TAINT}, {"real"}),
        "Fargate's is": ({"tolerations": [{"key": COMPUTE_TYPE, "operator": "Exists"}]}, {"real"}),
        "the provider's is": ({"tolerations": [*ANY_TAINT, {"key": PROVIDER, "operator": "Exists"}]}, {"real", "aci"}),
        "it is selected": ({"tolerations": ANY_TAINT, "nodeSelector": {"type": "virtual-kubelet"}}, {"aci"}),
    },
)
def test_a_virtual_node_takes_only_pods_that_ask_for_it(spec, nodes):
    assert fitting(node("real"), FARGATE, ACI, pod("p", **spec)) == nodes


def test_scale_down_does_not_count_on_a_virtual_node():
    may_burst = replica("p", "a", tolerations=[{"key": PROVIDER, "operator": "Exists"}])
    assert kept(plan(node_group("g"), member("a"), ACI, may_burst, shrink_below=1), "a") == ["no-room"]


def test_virtual_nodes_count_toward_no_cap():
    result = plan(node_group("g"), full_member("a"), ACI, FARGATE, pod("p", cpu=1), caps={"cpu": 8000, "nodes": 2})
    assert added(result) == {"g": 1}


def test_a_fargate_pod_gets_no_node_and_waits_only_if_fargate_turned_it_down():
    pods = [pod("new", schedulerName="fargate-scheduler"), unschedulable(1, schedulerName="fargate-scheduler")]
    result = plan(node_group("g"), member("a"), pods)
    assert (added(result), placed(result), waiting(result)) == ({}, {}, {"p0": ["fargate-pod"]})
    assert "fargate-pod" in warned(result)


def test_a_fargate_node_needs_no_csi_driver():
    objects = [FARGATE, node("a"), csi_node("a"), bound("efs")]
    cluster, warnings = make.prepare(objects, pod("p", "fargate", claims=["efs"], status={"phase": "Pending"}))
    starting = cluster.get(Pod, "default/p")
    assert (objections(cluster, starting, "fargate"), stuck_pods(cluster, [starting]), warnings) == ([], [], [])
    assert unreported_nodes(cluster) == {}


def with_tainted_node(key, meta, drivers=None):
    tainted = [node("b", 4, labels={"pool": "g"}, meta=meta, taints=[taint(key)]), csi_node("b", 5, drivers=drivers)]
    return [node_group("g"), full_member("a", meta=YESTERDAY), tainted, pod("p", cpu=3, meta=NOW)]


@pytest.mark.parametrize("key", ["readiness.k8s.io/cni", "cni.istio.io/not-ready", "node.cilium.io/agent-not-ready"])
def test_a_node_with_a_startup_taint_is_upcoming_only_while_young(key):
    young = plan(with_tainted_node(key, A_MINUTE_AGO))
    assert (added(young), young["pending"][0]["expectedNode"]) == ({}, "b")
    assert added(plan(with_tainted_node(key, YESTERDAY))) == {"g": 1}
    assert added(plan(with_tainted_node(key, YESTERDAY, drivers={}))) == {"g": 1}


@pytest.mark.parametrize("declared, count", [("x.io/warming", 0), ("x.io/", 0), ("x.io/warm", 1)])
def test_further_startup_taints_are_taken_by_key_or_prefix(declared, count):
    cluster = cluster_of(with_tainted_node("x.io/warming", A_MINUTE_AGO))
    cluster.startup_taints = startup_taints_from([declared])
    assert len(make_plan(cluster, newest_timestamp(cluster)).scale_up) == count


@pytest.mark.parametrize("written", ["", "/", "a=b", "a:NoSchedule", "x.io/*"])
def test_a_startup_taint_that_is_not_a_key_is_refused(written):
    with pytest.raises(InputError, match="--startup-taint"):
        startup_taints_from([written])


def test_the_autoscaler_waits_for_a_node_with_a_declared_startup_taint():
    warming = node("a", meta=NEW, taints=[taint("x.io/warming")], providerID="id://a")
    pool = [machines.deployment("g", 1, machines.sizes(0, 5)), machines.machine("a", "g", "a"), warming]
    orders = Scene(pool, unschedulable(1), startup_taints=("x.io/",)).at(0)
    assert (increased(orders), orders.not_helped) == ({}, {})
    assert Scene(pool, unschedulable(1)).at(0).not_helped


@pytest.mark.parametrize(
    "key",
    [
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/rebalance-recommendation",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
        "node.cloudprovider.kubernetes.io/shutdown",
        "node.kubernetes.io/out-of-service",
    ],
)
def test_a_termination_taint_is_not_copied_and_its_node_takes_no_drained_pod(key):
    assert added(plan(node_group("g"), member("a", taints=[taint(key)]), pod("p"))) == {"g": 1}
    tolerant = replica("p", "a", tolerations=ANY_TAINT)
    result = plan(node_group("g"), member("a"), member("b", taints=[taint(key)]), tolerant, shrink_below=1)
    assert (kept(result, "a"), kept(result, "b")) == (["no-room"], ["node-cordoned"])


def test_a_taint_that_only_cordoned_nodes_have_is_not_copied():
    cordoned = [member(name, unschedulable=True, taints=[taint("x.io/retiring")]) for name in "bc"]
    assert added(plan(node_group("g"), full_member("a"), cordoned, pod("p", cpu=1))) == {"g": 1}


@cases(
    "key, attached, count",
    {
        "a known key": ("openebs.io/nodeid", False, 0),
        "any key of a local volume": ("x.io/box", False, 0),
        "a driver's key for a place": ("csi.hetzner.cloud/location", False, 1),
        "a key of a driver that attaches": ("x.io/fabric", True, 1),
    },
)
def test_a_label_that_ties_a_volume_to_one_node_is_not_copied(key, attached, count):
    disk = bound("d", nodeAffinity={"required": in_values(key, "7f3a")})
    driver = make.manifest("storage.k8s.io/v1", "CSIDriver", make.EBS, spec={"attachRequired": attached})
    result = plan(node_group("g"), full_member("a", labels={key: "7f3a"}), disk, driver, pod("p", cpu=1, claims=["d"]))
    assert sum(added(result).values()) == count


@cases(
    "others, count",
    {
        "nodes of one zone differ in it": ([("b", "z2", "2"), ("c", "z2", "3")], 0),
        "it may go with the zone": ([("b", "z2", "2"), ("c", "z3", "3")], 1),
        "two nodes share a value": ([("b", "z2", "2"), ("c", "z2", "3"), ("d", "z2", "3")], 1),
    },
)
def test_a_label_with_a_value_for_each_node_is_not_copied(others, count):
    nodes = [full_member(name, zone=zone, labels={"tag": tag}) for name, zone, tag in [("a", "z1", "1"), *others]]
    assert sum(added(plan(node_group("g"), nodes, pod("p", cpu=1, nodeSelector={"tag": "1"}))).values()) == count


@pytest.mark.parametrize(
    "message, is_full",
    [
        ("Maximum hyperdisk-balanced disks count should be less than or equal to [4], Requested : [5]", True),
        ("Exceeded limit 'maximum_persistent_disks' on resource 'n'. Limit: 16", True),
        ("api error AttachmentLimitExceeded: too many", True),
        ("The maximum number of data disks allowed to be attached to a VM of this size is 4.", True),
        ("CNS: Failed to attach disk because missing SCSI controller", True),
        ("The maximum allowed number of disk devices (16) to attach to a single instance has been exceeded.", True),
        ("SCSI Controller Limit of 4 has been reached, cannot create another SCSI controller", True),
        ("cannot attach more than 7 volumes to a single Droplet", True),
        ("Exceeded limit 'maximum_persistent_disks_size_gb' on resource 'n'.", False),
        ("api error RequestLimitExceeded: Request limit exceeded.", False),
        ("VolumeInUse: vol-1 is already attached to an instance", False),
    ],
)
def test_a_node_that_refused_a_disk_for_its_count_is_full_in_a_snapshot_too(message, is_full):
    error = {"errorCode": 13, "message": f"rpc error: code = Internal desc = {message}"}
    refused = make.attachment("old", "a", attached=False, attachError=error)
    for attachment in (refused, scrubbed(refused)):
        nodes = fitting(node("a"), csi_node("a", 127), bound("old"), bound("d"), attachment, pod("p", claims=["d"]))
        assert nodes == (set() if is_full else {"a"})


def annotated(on, controller):
    meta = controller | {"annotations": {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}}
    return pod(f"probe-{on}", on, meta=meta, cpu=2)


@pytest.mark.parametrize("controller", [owner("Probe", "probe", "x.io/v1"), {}])
def test_a_pod_that_is_annotated_as_a_daemonsets_keeps_no_node_and_is_copied(controller):
    objects = [node_group("g"), member("a"), annotated("a", controller)]
    assert going(plan(objects, shrink_below=1)) == ["a"]
    assert added(plan(objects, [pod(name, cpu=2) for name in "pqr"])) == {"g": 2}


def test_a_replica_needs_a_node_whatever_its_annotation():
    result = plan(node_group("g"), member("a"), annotated("a", owner("ReplicaSet", "web")), shrink_below=1)
    assert kept(result, "a") == ["no-room"]
