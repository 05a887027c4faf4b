"""The groups and clusters that the autoscaler must not scale."""

from tests import builders as make
from tests.autoscaler.scene import NEW, START, Scene, increased, replica, two_nodes, unschedulable
from tests.builders import node, node_group
from tests.nodegroups import karpenter
from tests.nodegroups import machines as api
from tests.nodegroups.machines import ROOM, deployment, member, sizes
from tests.scheduling.cases import cases

AUTOSCALER_POD = make.pod(
    "ca", "elsewhere", containers=[{"name": "ca", "image": "example.com/cluster-autoscaler:v1.34"}]
)


@cases(
    "objects, other_autoscaler",
    {
        "cluster-autoscaler's Lease": (deployment(), "Lease/kube-system/cluster-autoscaler"),
        "its pod": ([deployment(), AUTOSCALER_POD], None),
        "a MachineAutoscaler": (api.openshift_set(notes={"autoscaling.openshift.io/machineautoscaler": "x/g"}), None),
        "a hosted one": (api.node_pool(notes=ROOM, autoScaling={"min": 0, "max": 3}), None),
        "Karpenter": (
            [deployment(replicas=1), member("a", labels={"karpenter.sh/nodepool": "g"}), replica("r", "a", cpu=4)],
            None,
        ),
    },
)
def test_a_group_of_another_autoscalers_is_left_alone_unless_told(objects, other_autoscaler):
    orders = Scene(objects, unschedulable(1)).at(0, other_autoscaler)
    assert (increased(orders), orders.statuses["g"].conditions[0].reason) == ({}, "ManagedElsewhere")
    assert "--take-over g" in orders.statuses["g"].conditions[0].message
    assert increased(Scene(objects, unschedulable(1), take_over=["g"]).at(0, other_autoscaler)) == {"g": 1}


def test_cluster_autoscaler_does_not_manage_a_pool_without_its_annotations():
    assert increased(Scene(deployment(notes=ROOM), node_group("g"), AUTOSCALER_POD, unschedulable(1)).at(0)) == {"g": 1}


def test_a_cluster_whose_nodes_are_made_some_other_way_must_be_named():
    objects = [deployment(), node("eks", 0, providerID="aws:///i-1"), unschedulable(1)]
    assert [increased(Scene(objects, cluster_is_named=named).at(0)) for named in (False, True)] == [{}, {"g": 1}]


def test_a_maximum_of_zero_turns_scaling_off():
    assert two_nodes(deployment(replicas=2, notes=ROOM | sizes(0, 0))).at(0).soft_taint == {}


@cases("refusal, state", {"are set back": (None, "ReplicasReverted"), "are refused": ("denied", "BackedOff")})
def test_a_group_is_left_alone_when_its_replicas(refusal, state):
    scene = Scene(deployment(), unschedulable(1))
    scene.at(0)
    scene.autoscaler.resized("g", 0, refusal, START)
    assert (increased(orders := scene.at(5)), orders.statuses["g"].conditions[0].reason) == ({}, state)


def test_its_own_write_whose_reply_was_lost_is_not_taken_for_a_revert():
    scene = Scene(deployment(replicas=1), member("a"), unschedulable(5))
    scene.autoscaler.resized("g", 2, None, START)  # down from two
    assert increased(scene.at(5)) == {"g": 1}
    scene.put(deployment(replicas=2))
    assert scene.at(10).statuses["g"].conditions[0].reason == "Active"


def test_nothing_is_scaled_while_much_of_the_cluster_is_down():
    old, down = {"creationTimestamp": "2025-01-01T00:00:00Z"}, {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    orders = Scene(deployment(), [node(name, meta=old, status=down) for name in "abcd"], unschedulable(1)).at(0)
    assert (increased(orders), orders.statuses["g"].conditions[0].reason) == ({}, "ClusterUnhealthy")


def test_a_node_that_karpenter_is_launching_counts_and_its_pool_is_left_alone():
    pool = karpenter.node_pool("main", karpenter.ON_DEMAND), karpenter.node_class()
    room = {"cpu": 4, "memory": "16Gi", "pods": 58}
    claim = karpenter.node_claim("c", karpenter.labels_of("m5.xlarge"), meta=NEW, allocatable=room)
    orders = Scene(deployment(), pool, claim, unschedulable(8), take_over=["*"]).at(0)
    assert (increased(orders), list(orders.statuses)) == ({"g": 1}, ["g"])
