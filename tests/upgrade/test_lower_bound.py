"""Each part of the lower bound, on a cluster where `fastest` reaches it."""

import pytest

from tests import builders as make
from tests.upgrade.scenes import app, nodes, outcome, pinned_app

ONE = {"maxUnavailable": 1}


def times(*manifests, **options):
    result = outcome(*manifests, **options)
    return result["lowerBoundSeconds"], result["seconds"]


def test_some_slot_takes_two_of_three_long_nodes_however_many_short_ones_there_are():
    slow = [app(name, name, terminationGracePeriodSeconds=1800) for name in "abc"]
    assert times(nodes(*"abcd", "stays"), slow, cap=2, only=frozenset("abcd")) == (4200, 4200)


@pytest.mark.parametrize("budget", [ONE, None], ids=["under a budget", "with no budget"])
def test_each_round_waits_for_its_replacement(budget):
    scene = [nodes(*"abc", "stays"), app("web", *"abc", budget=budget)]
    assert times(scene, cap=3, only=frozenset("abc")) == (2 * 60 + 330,) * 2


def test_another_product_s_updater_does_not_wait_for_a_workload_with_no_budget():
    scene = [nodes(*"abc", "stays"), app("web", *"abc")]
    assert times(scene, profile="zone-age", cap=3, only=frozenset("abc")) == (330, 330)


def test_each_round_of_a_stateful_set_waits_for_its_pod_to_stop_and_its_disk_to_move():
    owner, pods, budget = app("db", *"abc", kind="StatefulSet", budget=ONE)
    for pod in pods:
        pod["spec"]["volumes"] = make.pod_spec(claims=[pod["metadata"]["name"]])["volumes"]
    disks = [make.bound(pod["metadata"]["name"]) for pod in pods]
    machines = [[make.node(name), make.csi_node(name, 9)] for name in (*"abc", "stays")]
    assert times(machines, owner, pods, budget, disks, cap=3, only=frozenset("abc")) == (2 * (30 + 45 + 60) + 330,) * 2


def test_no_round_counts_before_the_first_node_is_back_if_every_node_is_to_be_updated():
    assert times(nodes("a", "b", "empty"), app("web", "a", "b", budget=ONE), cap=1)[0] == 300 + 2 * 330
    bound, seconds = times(nodes("a", "b", "empty"), app("web", "a", "b", budget=ONE), cap=3)
    assert bound == 300 + 60 + 330 <= seconds


def test_a_placeholder_may_be_preempted_before_its_node_starts():
    spare = app("spare", "b", cpu=6, priority=-1, terminationGracePeriodSeconds=100)
    web = app("web", "a", cpu=3, terminationGracePeriodSeconds=0)
    bound, seconds = times(nodes("a", "b"), web, spare, cap=1, profile="zone-age")
    assert bound == seconds == 600


@pytest.mark.parametrize(("replicas", "seconds"), [(1, 330), (2, 390)])
def test_pods_beyond_a_workload_s_replicas_need_not_be_waited_for(replicas, seconds):
    owner, pods, _ = app("web", *"abc")
    owner["spec"]["replicas"] = replicas
    assert times(nodes(*"abc", "stays"), owner, pods, cap=3, only=frozenset("abc")) == (seconds, seconds)


def test_a_forced_drain_does_not_wait_for_pods_that_stay_pending():
    owner, pods, _, disks = pinned_app("db", *"abc")
    owner["spec"]["podManagementPolicy"] = "Parallel"
    options = {"retire": True, "only_drains": True, "rules": {"force": True}, "cap": 3, "only": frozenset("abc")}
    assert times(nodes(*"abc", "stays"), owner, pods, disks, **options) == (30, 30)
