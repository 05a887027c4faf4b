import pytest

from berth.guard.taints import BAR, DISCOURAGE, Steering
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode
from tests.builders import bound, cluster_of, csi_node, node, pod, pod_spec, typed, workload

BOTH = [{"key": taint.key, "effect": taint.effect} for taint in (DISCOURAGE, BAR)]
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False"}]}


def refusing(*manifests, on=("fresh",), most=10):
    """Pod p was refused on these nodes at time 100, and the grace is 30."""
    cluster = cluster_of(node("fresh"), bound("disk"), pod("p", claims=["disk"]), manifests)
    steering = Steering(cluster, escalate_after=30, most_barred=most)
    for name in on:
        steering.refused(cluster.get(Pod, "default/p"), name, 100)
    return cluster, steering


def levels(steering, now, tainted=()):
    return {found.name: level.name for found, level in steering.decide(set(tainted), now).levels}


def test_a_refused_node_is_discouraged_at_once_and_barred_after_the_grace():
    _, steering = refusing()
    assert steering.decide(set(), 100).wake_at == 130
    assert [levels(steering, now) for now in (129, 130)] == [{"fresh": "DISCOURAGED"}, {"fresh": "BARRED"}]


@pytest.mark.parametrize(
    "change",
    [csi_node("fresh"), pod("p", claims=["disk"], on="elsewhere"), pod("p", meta={"uid": "another"})],
    ids=["the driver reports", "the pod is bound", "the pod is replaced"],
)
def test_the_taints_go_when(change):
    cluster, steering = refusing()
    assert levels(steering, 200) == {"fresh": "BARRED"}
    cluster.upsert(*typed(change))
    assert levels(steering, 201) == {"fresh": "NONE"}


def test_a_later_refusal_starts_a_new_grace():
    cluster, steering = refusing()
    cluster.upsert(*typed(csi_node("fresh")))
    levels(steering, 200)
    cluster.delete(CSINode, "fresh")
    steering.refused(cluster.get(Pod, "default/p"), "fresh", 300)
    assert levels(steering, 301) == {"fresh": "DISCOURAGED"}


def test_no_more_nodes_are_barred_than_the_cap_and_those_barred_already_stay():
    _, steering = refusing(node("a"), node("z", taints=BOTH), on=("a", "fresh", "z"), most=2)
    assert levels(steering, 200, ["z"]) == {"z": "BARRED", "a": "BARRED", "fresh": "DISCOURAGED"}


@pytest.mark.parametrize(
    ("template", "level"),
    [
        pytest.param({}, "DISCOURAGED", id="a DaemonSet that it would keep off"),
        pytest.param({"tolerations": [{"operator": "Exists"}]}, "BARRED", id="one that tolerates everything"),
        pytest.param({"nodeSelector": {"gpu": "yes"}}, "BARRED", id="one for other nodes"),
    ],
)
@pytest.mark.parametrize("taints", [[], BOTH], ids=["not barred yet", "barred before it came"])
def test_escalation_beside(template, level, taints):
    _, steering = refusing(workload("DaemonSet", "driver", pod_spec(**template)), node("fresh", taints=taints))
    assert levels(steering, 200) == {"fresh": level}
    held_back = [message for _, message in steering.decide(set(), 200).held_back]
    assert ["DaemonSet default/driver does not tolerate" in message for message in held_back] == [True] * (
        level != "BARRED"
    )


def test_a_node_with_a_slot_that_another_waiting_pod_could_take_is_not_barred():
    greedy = [bound("second"), pod("p", claims=["disk", "second"])]
    modest = [bound("third"), pod("q", claims=["third"], status=UNSCHEDULABLE)]
    assert levels(refusing(csi_node("fresh", 1), greedy)[1], 200) == {"fresh": "BARRED"}
    assert levels(refusing(csi_node("fresh", 1), greedy, modest)[1], 200) == {"fresh": "DISCOURAGED"}


@pytest.mark.parametrize(
    ("cpu", "level"), [("1", "BARRED"), ("99", "NONE")], ids=["kept", "the pod would not fit anyway"]
)
def test_taints_that_an_earlier_leader_left(cpu, level):
    _, steering = refusing(node("fresh", taints=BOTH), pod("p", cpu=cpu, claims=["disk"], status=UNSCHEDULABLE), on=())
    assert levels(steering, 0, ["fresh"]) == {"fresh": level}


def test_the_bar_is_lifted_for_a_pod_without_volumes_that_it_shuts_out():
    _, steering = refusing(node("fresh", taints=BOTH), pod("dns", status=UNSCHEDULABLE))
    assert levels(steering, 200, ["fresh"]) == {"fresh": "DISCOURAGED"}
