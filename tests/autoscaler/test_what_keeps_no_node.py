"""Expendable pods and scratch volumes in scale-up and scale-down, and how a plan shows the nodes that stay."""

import io

import pytest

from berth.autoscaler.plan import make_plan
from berth.cluster.load import newest_timestamp
from berth.report.plan_table import print_plan
from berth.report.text import Page
from tests import builders as make
from tests.autoscaler.scene import HELD, Scene, removed, uncordoned
from tests.autoscaler.test_scale_down import SCRATCH, SPARE, going, kept, member, plan, replica
from tests.builders import budget, node_group, owner, pod
from tests.nodegroups import machines
from tests.nodegroups.pools import full_member
from tests.scheduling.cases import added, cases, waiting


def placeholder(name, on, priority, cpu=3, **fields):
    return pod(name, on, {"app": "pause"}, owner("ReplicaSet", "pause"), priority=priority, cpu=cpu, **fields)


def test_a_node_is_added_only_for_a_priority_of_minus_ten_or_more():
    full = [node_group("g"), full_member("a")]
    assert added(plan(full, placeholder("p", None, -10))) == {"g": 1}
    result = plan(full, placeholder("p", None, -11))
    assert (added(result), waiting(result)) == ({}, {"p": ["insufficient-resource", "pod-expendable"]})


@cases(
    "objects, count",
    {
        "expendable pods need no place": ([placeholder("p", "a", -11), placeholder("q", "b", -11)], 1),
        "pods at the cutoff do": ([placeholder("p", "a", -10), placeholder("q", "b", -10)], 0),
        "a moved pod may preempt an expendable one": (
            [replica("p", "a", cpu=3), placeholder("q", "b", -11), pod("stays", "b")],
            1,
        ),
        "but one at the cutoff would bring the node back": ([replica("p", "a", cpu=3), placeholder("q", "b", -10)], 0),
        "a moved pod that never preempts": (
            [replica("p", "a", cpu=3, preemptionPolicy="Never"), placeholder("q", "b", -11), pod("stays", "b")],
            0,
        ),
        "a budget": (
            [placeholder("p", "a", -11), placeholder("q", "b", -11), budget("b", {"app": "pause"}, minAvailable=1)],
            0,
        ),
        "a claim": ([[placeholder(f"p{n}", n, -11, claims=[n]), make.bound(n, driver=None)] for n in "ab"], 0),
        "a bare one with scratch data": ([pod("p", "a", priority=-11, volumes=SCRATCH), pod("stays", "b")], 1),
        "a pending one": ([placeholder("p", None, -11), pod("stays", "b", cpu=3)], 1),
    },
)
def test_expendable_pods_keep_no_node(objects, count):
    assert len(going(plan(node_group("g", minSize=1), member("a"), member("b"), objects))) == count


def test_expendable_pods_do_not_make_a_node_busy():
    assert going(plan(SPARE, member("a"), placeholder("p", "a", -11), below=0.5)) == ["a"]


def test_the_autoscaler_deletes_a_node_whose_expendable_pods_stay_pending():
    pool = [machines.deployment("g", 1), machines.member("a", **HELD)]
    scene = Scene(pool, placeholder("p", "a", -11, cpu=1), placeholder("q", "a", -11, cpu=1))
    evicted = scene.at(0).evict
    assert len(evicted) == 2
    for each in evicted:
        scene.cluster.delete(type(each), each.key)
    scene.put(placeholder("r", None, -11), placeholder("s", None, -11))
    assert not uncordoned(scene.at(1))
    assert removed(scene.at(5)) == [(["a"], 0)]


ISTIO = [{"name": name, "emptyDir": {}} for name in ("istio-data", "workload-socket")]
HOST_PATH = [{"name": "istio-data", "hostPath": {"path": "/data"}}]


@pytest.mark.parametrize(
    "volumes, deletes, stays",
    [(ISTIO, False, False), (ISTIO + SCRATCH, False, True), (SCRATCH, True, False), (HOST_PATH, True, True)],
)
def test_only_a_pods_own_data_keeps_its_node(volumes, deletes, stays):
    result = plan(SPARE, member("a"), replica("p", "a", volumes=volumes), delete_empty_dir=deletes)
    assert kept(result, "a") == ["local-storage"] * stays


@pytest.mark.parametrize("declared, stays", [([], False), (SCRATCH, True)])
def test_an_emptydir_that_the_pods_template_lacks_was_injected(declared, stays):
    template = make.pod_spec(volumes=declared)
    revision = make.workload("ReplicaSet", "web", template, owner("Deployment", "web") | {"uid": "u"}, replicas=1)
    result = plan(SPARE, member("a"), revision, replica("p", "a", volumes=SCRATCH))
    assert kept(result, "a") == ["local-storage"] * stays


@pytest.mark.parametrize("deletes", [False, True])
def test_the_autoscaler_evicts_a_pod_with_emptydir_data_only_if_told_to(deletes):
    pool = [machines.deployment("g", 1), machines.member("a", **HELD), make.node("spare")]
    orders = Scene(pool, replica("p", "a", volumes=SCRATCH), deletes_empty_dir=deletes).at(0)
    assert len(orders.evict) == deletes


def test_the_table_blames_a_pod_for_its_own_node_only_and_gives_the_fix():
    cluster = make.cluster_of(SPARE, [[member(name), replica(f"p{name}", name, volumes=SCRATCH)] for name in "abc"])
    print_plan(Page(stream := io.StringIO()), make_plan(cluster, newest_timestamp(cluster), shrink_below=1))
    text = " ".join(stream.getvalue().split())
    assert "On this one, pod default/pa has data on the node, in tmp." in text
    assert "The other 2 are kept by Pod/default/pb, Pod/default/pc." in text
    assert "safe-to-evict-local-volumes=tmp" in text and "--delete-emptydir-data" in text


def test_a_node_that_stays_for_a_moved_pod_says_so():
    result = plan(node_group("g"), member("a"), member("b"), replica("p", "a"), replica("q", "b"))
    assert going(result) == ["a"]
    assert result["kept"][0]["reasons"][0]["message"].startswith("it is to take pods from nodes that go")
