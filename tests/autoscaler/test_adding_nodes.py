"""The autoscaler requests nodes, waits for them, and backs off from groups that do not deliver."""

from datetime import timedelta

from berth.kube.objects import cluster_api
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.storage import CSINode
from tests import builders as make
from tests.autoscaler.scene import NEW, START, Scene, increased, removed, replica, unschedulable
from tests.builders import csi_node, node, node_group
from tests.nodegroups import machines as api
from tests.nodegroups.machines import ROOM, deployment, machine, member, sizes
from tests.scheduling.cases import cases, taint


@cases(
    "pods, expected",
    {
        "unschedulable": (unschedulable(5), {"g": 2}),
        "refused by the guard": (unschedulable(5, "SchedulerError"), {"g": 2}),
        "not judged by any scheduler": (make.pod("p"), {}),
        "expendable": (unschedulable(5, priority=-11), {}),
    },
)
def test_which_pods_get_nodes(pods, expected):
    assert increased(Scene(deployment(), pods).at(0)) == expected


def test_a_burst_is_bought_for_once_it_has_arrived():
    scene = Scene(deployment(), unschedulable(4), batch_window=2)
    assert (increased(orders := scene.at(0)), orders.wake_at) == ({}, START + timedelta(seconds=2))
    scene.put(unschedulable(8))
    assert [increased(scene.at(seconds)) for seconds in (1, 2, 3)] == [{}, {}, {"g": 2}]


def test_nothing_is_bought_twice_at_any_stage_of_a_nodes_arrival_even_after_a_restart():
    scene = Scene(deployment(), make.storage_class(), make.claim("c"), unschedulable(1, claims=["c"]))
    assert increased(scene.at(0)) == {"g": 1}
    barred = taint("status-taint.cluster-autoscaler.kubernetes.io/berth-attach-limit")
    for stage in (
        deployment(replicas=1),
        machine("a"),
        node("a", 4, meta=NEW, taints=[taint("node.kubernetes.io/not-ready")]),
        machine("a", node_name="a"),
        node("a", 4, meta=NEW, taints=[barred]),
        csi_node("a", drivers={}),
        csi_node("a", 5),
    ):
        scene.put(stage)
        scene.restart()
        assert (increased(orders := scene.at(1)), orders.statuses.get("g") and orders.statuses["g"].back_off) == (
            {},
            None,
        )


@cases(
    "arrived, seconds, taken_back",
    {
        "a failed Machine, at once": (machine("m", phase="Failed"), 0, [(["m"], 0)]),
        "a Machine with no node": (machine("m"), 900, [(["m"], 0)]),
        "no Machine at all": ([], 900, [([], 0)]),
        "a node whose driver never comes": ([machine("m", node_name="m"), node("m", 0, meta=NEW)], 900, []),
    },
)
def test_a_group_that_does_not_deliver_is_backed_off_and_another_is_tried(arrived, seconds, taken_back):
    groups = [deployment(replicas=1), deployment("h"), node_group("g", pricePerHour=1), node_group("h", pricePerHour=2)]
    scene = Scene(groups, arrived, unschedulable(1))
    if seconds:
        assert [increased(scene.at(moment)) for moment in (0, seconds - 1)] == [{}, {}]
    orders = scene.at(seconds)
    assert (increased(orders), removed(orders)) == ({"h": 1}, taken_back)
    assert orders.statuses["g"].conditions[0].reason == "BackedOff"


def test_a_back_off_outlives_a_restart_and_doubles():
    scene = Scene(deployment(replicas=1), machine("m", phase="Failed"), unschedulable(1))
    scene.at(0)
    scene.cluster.delete(cluster_api.Machine, "default/m")
    scene.put(deployment())
    scene.restart()
    assert [increased(scene.at(seconds)) for seconds in (299, 300)] == [{}, {"g": 1}]
    scene.put(deployment(replicas=1), machine("n", phase="Failed"))
    assert scene.at(310).statuses["g"].back_off.until == START + timedelta(seconds=910)


def test_a_template_that_promises_too_much_buys_one_node_and_not_the_maximum():
    boastful = node_group("g", {"allocatable": {"cpu": 64}})
    orders = Scene(deployment(replicas=1), boastful, member("a", meta=NEW), unschedulable(1, cpu=32)).at(0)
    assert (increased(orders), "check the template" in orders.statuses["g"].back_off.cause) == ({}, True)


def test_a_group_comes_back_from_zero_on_what_was_remembered():
    scene = Scene(deployment(replicas=1, notes=sizes()), member("a", limit=3), make.storage_class())
    scene.at(0)
    for kind, key in ((Node, "a"), (CSINode, "a"), (cluster_api.Machine, "default/a")):
        scene.cluster.delete(kind, key)
    scene.put(deployment(notes=sizes()), [make.claim(f"c{n}") for n in range(7)])
    scene.put([unschedulable(1, prefix=f"p{n}", cpu="10m", claims=[f"c{n}"]) for n in range(7)])
    scene.restart()
    assert increased(scene.at(1)) == {"g": 3}


def test_a_pool_with_nodes_in_two_zones_is_not_bought_from_again_and_again():
    zones = [
        member(zone, zone=zone, meta={"creationTimestamp": f"2025-0{n}-01T00:00:00Z"}) for n, zone in enumerate("ab", 1)
    ]
    scene = Scene(deployment(replicas=2), zones, replica("p", "a", cpu=4), replica("q", "b", cpu=4))
    scene.put(unschedulable(1, prefix="w", nodeSelector={make.ZONE: "b"}))
    assert increased(scene.at(0)) == {"g": 1}
    scene.put(deployment(replicas=3))
    assert increased(scene.at(1)) == {}


@cases(
    "objects",
    {
        "a Machine that has had a node": [deployment(replicas=2), member("a"), machine("m", node_name="far")],
        "a NodePool whose Machines are not visible": api.node_pool(notes=ROOM | sizes(), replicas=3),
    },
)
def test_what_may_be_at_work_is_never_taken_back(objects):
    scene = Scene(objects)
    assert [removed(scene.at(seconds)) for seconds in (0, 900)] == [[], []]


def test_a_driver_that_was_uninstalled_is_no_longer_waited_for():
    old = {"meta": {"uid": "u", "creationTimestamp": "2025-01-01T00:00:00Z"}}
    scene = Scene(deployment(replicas=1, notes=sizes()), member("a", **old), make.storage_class(), shrinks=False)
    scene.at(0)
    scene.put(csi_node("a", drivers={}))
    scene.at(1)
    assert scene.cluster.get(NodeGroup, "g").status.nodes == 1


def dead(name, meta):
    """An unreachable member. Kubernetes has marked its CSI node plugin unready, like its other pods."""
    status, taints = {"conditions": [{"type": "Ready", "status": "Unknown"}]}, [taint("node.kubernetes.io/unreachable")]
    lost = node(name, 4, "16Gi", meta=meta, status=status, taints=taints)
    return [lost, machine(name, node_name=name), csi_node(name, 5), make.csi_plugin(name, ready=False)]


def test_an_old_dead_node_is_not_coming_and_does_not_back_its_group_off():
    scene = Scene(deployment(replicas=1), dead("a", {"creationTimestamp": "2025-01-01T00:00:00Z"}))
    assert scene.at(0).statuses["g"].coming == 0
    scene.put(unschedulable(1))
    assert increased(orders := scene.at(1000)) == {"g": 1}
    assert orders.soft_taint == {}


def test_a_node_that_dies_while_booting_is_replaced_at_once_and_still_times_out():
    scene = Scene(deployment(replicas=1), node("a", 4, meta=NEW), machine("a", node_name="a"), csi_node("a", 5))
    scene.put(make.csi_plugin("a", ready=False), make.storage_class(), make.claim("c"), unschedulable(1, claims=["c"]))
    assert increased(scene.at(0)) == {}
    scene.put(dead("a", NEW))
    assert increased(scene.at(60)) == {"g": 1}
    assert scene.at(900).statuses["g"].back_off.cause == "node a did not finish booting within 15m"
