import pytest

from berth.guard.taints import BAR, DISCOURAGE, TaintPlanner
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode
from tests.builders import bound, cluster_of, csi_node, node, pod, pod_spec, typed, workload

BOTH = [{"key": taint.key, "effect": taint.effect} for taint in (DISCOURAGE, BAR)]
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False"}]}


def refusing(*manifests, on=("fresh",), most=10):
    """Pod p was refused on these nodes at time 100, and the grace is 30."""
    cluster = cluster_of(node("fresh"), bound("disk"), pod("p", claims=["disk"]), manifests)
    planner = TaintPlanner(cluster, escalate_after=30, max_escalated=most)
    for name in on:
        planner.refused(cluster.get(Pod, "default/p"), name, 100)
    return cluster, planner


def levels(planner, now, tainted=()):
    return {found.name: level.name for found, level in planner.decide(set(tainted), now).levels}


def test_a_refused_node_is_discouraged_at_once_and_barred_after_the_grace():
    _, planner = refusing()
    assert planner.decide(set(), 100).wake_at == 130
    assert [levels(planner, now) for now in (129, 130)] == [{"fresh": "DISCOURAGED"}, {"fresh": "BARRED"}]


@pytest.mark.parametrize(
    "change",
    [csi_node("fresh"), pod("p", claims=["disk"], on="elsewhere"), pod("p", meta={"uid": "another"})],
    ids=["the driver reports", "the pod is bound", "the pod is replaced"],
)
def test_the_taints_go_when(change):
    cluster, planner = refusing()
    assert levels(planner, 200) == {"fresh": "BARRED"}
    cluster.upsert(*typed(change))
    assert levels(planner, 201) == {"fresh": "NONE"}


def test_a_later_refusal_starts_a_new_grace():
    cluster, planner = refusing()
    cluster.upsert(*typed(csi_node("fresh")))
    levels(planner, 200)
    cluster.delete(CSINode, "fresh")
    planner.refused(cluster.get(Pod, "default/p"), "fresh", 300)
    assert levels(planner, 301) == {"fresh": "DISCOURAGED"}


def test_no_more_nodes_are_barred_than_the_cap_and_those_barred_already_stay():
    _, planner = refusing(node("a"), node("z", taints=BOTH), on=("a", "fresh", "z"), most=2)
    assert levels(planner, 200, ["z"]) == {"z": "BARRED", "a": "BARRED", "fresh": "DISCOURAGED"}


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
    _, planner = refusing(workload("DaemonSet", "driver", pod_spec(**template)), node("fresh", taints=taints))
    assert levels(planner, 200) == {"fresh": level}
    not_escalated = [message for _, message in planner.decide(set(), 200).not_escalated]
    assert ["DaemonSet default/driver does not tolerate" in message for message in not_escalated] == [True] * (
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
    _, planner = refusing(node("fresh", taints=BOTH), pod("p", cpu=cpu, claims=["disk"], status=UNSCHEDULABLE), on=())
    assert levels(planner, 0, ["fresh"]) == {"fresh": level}


def test_the_bar_is_lifted_for_a_pod_without_volumes_that_it_shuts_out():
    _, planner = refusing(node("fresh", taints=BOTH), pod("dns", status=UNSCHEDULABLE))
    assert levels(planner, 200, ["fresh"]) == {"fresh": "DISCOURAGED"}
