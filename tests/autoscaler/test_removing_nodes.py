"""The autoscaler taints, drains and deletes nodes, and gives up where that would do harm."""

from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from tests import builders as make
from tests.autoscaler.scene import (
    HELD,
    MARKED,
    START,
    Scene,
    increased,
    names,
    removed,
    replica,
    two_nodes,
    uncordoned,
    unschedulable,
)
from tests.builders import node, node_group
from tests.nodegroups import machines as api
from tests.nodegroups.machines import CAPI, ROOM, deployment, machine, member, sizes
from tests.scheduling.cases import cases, taint


def test_a_node_is_tainted_at_once_and_cordoned_only_after_being_unneeded_throughout():
    scene = two_nodes()
    assert (scene.at(0).soft_taint, scene.at(599).cordon) == ({"a": True}, [])
    scene.put(replica("p", "a", cpu=3), node("a", 4, taints=[taint("berth.dev/unneeded", "PreferNoSchedule")]))
    assert scene.at(600).soft_taint == {"a": False}
    scene.cluster.delete(Pod, "default/p")
    assert [[found.name for found in scene.at(seconds).cordon] for seconds in (601, 1200, 1201)] == [[], [], ["a"]]


def test_a_machine_goes_only_once_its_pods_are_elsewhere_and_its_disks_are_detached():
    scene = two_nodes(make.bound("c"), replica("p", "a", claims=["c"]), make.attachment("c", "a"), a=HELD)
    assert [found.name for found in scene.at(0).evict] == ["p"]
    scene.put(unschedulable(1, prefix="next"))
    scene.cluster.delete(Pod, "default/p")
    assert [removed(scene.at(seconds)) for seconds in (1, 10)] == [[], []]
    scene.put(replica("next0", "b"))
    assert removed(scene.at(20)) == []
    scene.cluster.delete(VolumeAttachment, "c-a")
    assert removed(scene.at(21)) == [(["a"], 1)]


def test_an_empty_node_waits_for_its_evicted_pods_to_be_bound():
    scene = two_nodes(unschedulable(1), a=HELD)
    assert [(removed(orders := scene.at(seconds)), uncordoned(orders)) for seconds in (0, 10)] == [([], [])] * 2


@cases(
    "change, seconds",
    {
        "a pod needs it": (unschedulable(1, cpu=3), 1),
        "the room for its pods is gone": (replica("hog", "b", cpu=2), 1),
        "someone uncordons it": (node("a", 4, meta=HELD["meta"]), 1),
        "the minimum is raised": (node_group("g", minSize=2), 1),
        "it takes too long": ([], 900),
    },
)
def test_a_drain_is_given_up_and_not_soon_tried_again(change, seconds):
    scene = two_nodes(replica("p", "a"), a=HELD)
    assert uncordoned(scene.at(0)) == []
    scene.put(change)
    orders = scene.at(seconds)
    assert (uncordoned(orders), orders.evict, increased(orders)) == (["a"], [], {})
    scene.put(node("a", 4))
    assert "a" not in [found.name for later in (1, 1000) for found in scene.at(seconds + later).cordon]


@cases(
    "replicas, unmarked",
    {"before the replicas were lowered": (2, ["a"]), "after they were": (1, [])},
)
def test_after_a_crash_between_the_two_writes_the_replicas_are_never_lowered_unchecked(replicas, unmarked):
    scene = two_nodes(deployment(replicas=replicas), machine("a", node_name="a", meta=MARKED), a=HELD)
    steps = [scene.at(seconds) for seconds in (0, 59, 60)]
    assert [(removed(orders), uncordoned(orders)) for orders in steps] == [([], [])] * 3
    assert [names(each.instance for each in orders.cancel_deletion) for orders in steps] == [[], [], unmarked]


@cases(
    "ignored",
    {
        "no scheduler serves it": make.pod("x", meta={"creationTimestamp": "2025-01-01T00:00:00Z"}),
        "it is expendable": unschedulable(1, priority=-11),
    },
)
def test_a_pending_pod_that_gets_no_node_holds_none_either(ignored):
    scene = two_nodes(ignored, a=HELD)
    assert [removed(scene.at(seconds)) for seconds in (0, 2)] == [[], [(["a"], 1)]]


def test_a_node_to_which_a_pod_keeps_coming_back_is_kept():
    scene, outcomes = two_nodes(a=HELD), []
    for seconds in range(4):
        back = replica("p", "a", tolerations=[{"operator": "Exists"}])
        back["metadata"]["uid"] = f"u{seconds}"
        scene.put(back)
        outcomes.append((uncordoned(orders := scene.at(seconds * 5)), removed(orders)))
    assert outcomes == [([], [])] * 3 + [(["a"], [])]


def test_a_machine_that_someone_else_marked_stops_removals_and_the_status_says_so():
    orders = two_nodes(machine("b", node_name="b", meta={"annotations": {f"{CAPI}/delete-machine": "yes"}})).at(0)
    assert (orders.soft_taint, "someone else has marked" in orders.statuses["g"].conditions[0].message) == ({}, True)


def test_no_machine_is_chosen_while_its_pool_is_rolling_out():
    old_and_new = [machine(name, node_name=name, meta=make.owner("MachineSet", f"g-{name}")) for name in "ab"]
    scene = two_nodes(old_and_new)
    assert [scene.at(seconds).cordon for seconds in (0, 600)] == [[], []]


def test_a_workload_whose_replacement_is_refused_loses_one_pod_and_no_further_drain_begins():
    web = [make.workload("ReplicaSet", "web", replicas=3), replica("p", "a"), replica("q", "a"), replica("r", "b")]
    scene, evicted = two_nodes(web, a=HELD), []
    for seconds in range(0, 900, 100):
        orders = scene.at(seconds)
        for pod in orders.evict:
            evicted.append(pod.name)
            scene.cluster.delete(Pod, pod.key)
        assert (orders.delete, orders.uncordon) == ([], [])
    (uncordon,) = scene.at(900).uncordon
    assert (evicted, "a replacement has not been created" in uncordon.why) == (["p"], True)
    scene.put(node("a", 4))
    scene.restart()
    assert [scene.at(seconds).cordon for seconds in (1000, 2000)] == [[], []]


def test_a_new_leader_evicts_no_second_pod_while_a_replacement_is_starting():
    starting = replica("new", "b", status={"phase": "Pending", "conditions": []})
    starting["metadata"]["creationTimestamp"] = START.isoformat()
    scene = two_nodes(make.workload("ReplicaSet", "web", replicas=3), replica("p", "a"), starting, a=HELD)
    assert scene.at(0).evict == []
    scene.put(replica("new", "b"))
    assert [pod.name for pod in scene.at(1).evict] == ["p"]


def test_a_new_leader_does_not_blame_a_pod_that_was_broken_before():
    broken = replica("old", "b", status={"conditions": []})
    scene = two_nodes(make.workload("ReplicaSet", "web", replicas=3), replica("p", "a"), broken, a=HELD)
    assert [pod.name for pod in scene.at(0).evict] == ["p"]


def test_a_node_that_is_kept_for_its_workload_holds_up_no_other():
    other = make.pod("other", "b", {"app": "other"}, make.owner("ReplicaSet", "other"))
    scene = Scene(deployment(replicas=2), member("a"), member("b"), replica("p", "a"), other)
    scene.put(make.workload("ReplicaSet", "web", replicas=2))
    assert [[node.name for node in scene.at(seconds).cordon] for seconds in (0, 600)] == [[], ["b"]]


def test_an_empty_node_is_not_kept_for_ever_for_a_custom_controller_that_replaces_nothing():
    scene = two_nodes(make.pod("p", "a", {}, make.owner("Runner", "ci", "example.com/v1")), a=HELD)
    scene.cluster.delete(Pod, scene.at(0).evict[0].key)
    assert [removed(scene.at(seconds)) for seconds in (1, 5, 899)] == [[], [], []]
    assert len(scene.at(900).uncordon) == 1
    scene.put(member("a"))
    assert len(scene.at(3600).cordon) == 1
    scene.put(member("a", **HELD))
    assert [removed(scene.at(seconds)) for seconds in (3601, 3605)] == [[], [(["a"], 1)]]


def test_a_group_that_keeps_growing_does_not_stop_scale_down_in_another():
    busy = deployment("busy", notes=sizes() | ROOM | {f"{api.CAPACITY}labels": "kind=busy"})
    scene = two_nodes(busy, unschedulable(1, nodeSelector={"kind": "busy"}))
    steps = [scene.at(seconds) for seconds in (0, 600)]
    assert ([increased(orders) for orders in steps], len(steps[1].cordon)) == ([{"busy": 1}] * 2, 1)


def test_max_drains_has_no_hidden_ceiling():
    names = [f"n{number:02}" for number in range(12)]
    members = [[member(name), replica(name, name)] for name in names]
    scene = Scene(deployment(replicas=12), members, node("spare"), most_drains=12)
    assert [len(scene.at(seconds).cordon) for seconds in (0, 600)] == [0, 12]


@cases("version, deleted", {"before Cluster API 1.9": ("v1beta1", []), "a later one": ("v1beta2", [(["a"], 1)])})
def test_no_node_is_deleted_while_an_unhealthy_machine_could_go_in_its_place(version, deleted):
    unhealthy = machine("b", node_name="b", conditions=[{"type": "NodeHealthy", "status": "False"}])
    scene = two_nodes(unhealthy | {"apiVersion": f"{CAPI}/{version}"}, make.pod("bare", "b"), a=HELD)
    assert [removed(scene.at(seconds)) for seconds in (0, 2)] == [[], deleted]


def test_no_drain_begins_while_its_stateful_set_has_an_evicted_pod_to_create():
    def db(ordinal, on):
        return make.pod(f"db-{ordinal}", on, {"app": "db"}, make.owner("StatefulSet", "db"), cpu="100m")

    full = [replica("full", "c", cpu=3), db(2, "c")]
    scene = Scene(deployment(replicas=3), member("a", **HELD), member("b"), member("c"), full, db(0, "b"), db(1, "a"))
    scene.put(make.workload("StatefulSet", "db", replicas=3), make.budget("db", {"app": "db"}, maxUnavailable=2))
    assert [pod.name for pod in scene.at(0).evict] == ["db-1"]
    scene.cluster.delete(Pod, "default/db-1")
    assert scene.at(600).cordon == []
    scene.put(db(1, "c"))
    assert [node.name for node in scene.at(601).cordon] == ["b"]
