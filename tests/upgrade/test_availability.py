"""A run keeps workloads up when the replacements of their pods are not created, placed or ready."""

import pytest

from berth.kube.objects.pod import Pod
from berth.upgrade.instructions import Check, Cordon, Evict, Release
from berth.upgrade.settings import Caps, Times
from tests import builders as make
from tests.nodegroups import machines
from tests.upgrade.runs import START, Run
from tests.upgrade.scenes import CRASHING, app, nodes, outcome, pinned_app

STARTING = {"phase": "Pending", "conditions": []}
AN_HOUR_TO_STOP = {"terminationGracePeriodSeconds": 3600}
REPLACEMENTS = {
    "replacement-not-created": lambda name: [],
    "replacement-not-placed": lambda name: replica(name, None),
    "replacement-not-ready": lambda name: replica(name, "spare", status=CRASHING),
}


def replica(name, on, **fields):
    return make.pod(name, on, {"app": "web"}, make.owner("ReplicaSet", "web"), **fields)


def play(run, replacement, seconds=4000, every=10):
    """Each evicted pod goes at once, and each empty node is updated. Returns the names of the evicted pods."""
    evicted = []
    for now in range(0, seconds, every):
        while instructions := run.tick(now):
            for each in instructions:
                if isinstance(each, Evict):
                    evicted.append(each.pod.name)
                    run.remove(each.pod.key)
                    run.put(replacement(f"for-{each.pod.name}"))
                elif isinstance(each, Check):
                    run.update(each.node)
    return evicted


def unavailable(run):
    return [each.code for each in run.state.unavailable_workloads]


@pytest.mark.parametrize("code", REPLACEMENTS)
@pytest.mark.parametrize("placed_on", ["aaaa", "abcd"])
def test_a_workload_with_no_budget_loses_one_pod_at_most(code, placed_on):
    scene = [nodes("a", "b", "c", "d", "spare"), app("web", *placed_on)]
    run = Run(scene, only=frozenset("abcd"), max_unavailable=Caps.parse(["4"]))
    assert play(run, REPLACEMENTS[code]) == ["web-0"]
    assert (run.state.phase, unavailable(run)) == ("incomplete", [code])
    assert {reason.code for entry in run.state.blocked for reason in entry.reasons} == {code}
    assert "ReplicaSet/default/web has 3 of the 4 ready pods" in run.state.unavailable_workloads[0].message


def test_a_large_one_may_lack_a_quarter():
    run = Run(nodes("a", "spare"), app("web", *"a" * 12), only=frozenset("a"))
    assert len(play(run, REPLACEMENTS["replacement-not-ready"])) == 3


def test_a_generous_budget_is_not_used_up_once_a_replacement_is_overdue():
    run = Run(nodes("a", "b", "spare"), app("web", "a", "b", budget={"maxUnavailable": 2}), only=frozenset("ab"))
    run.tick()
    run.remove(run.tick()[0].pod.key)
    assert run.tick() == [Check("a")]
    run.tick(60)
    run.update("a")
    assert (run.ending(), unavailable(run)) == (
        ("incomplete", {"b": ["replacement-not-created"]}),
        ["replacement-not-created"],
    )


def stopping_stateful_pod(on=("a", "b", "spare")):
    """Node a's drain has evicted it at 0 s. It may take an hour to stop, and its budget allows another eviction."""
    db = app("db", *on, kind="StatefulSet", budget={"maxUnavailable": 2}, **AN_HOUR_TO_STOP)
    run = Run(nodes("a", "b", "spare"), db, only=frozenset("a"), times=Times(drain_timeout=600))
    run.tick()
    run.terminate(run.tick()[0].pod)
    run.tick()
    return run


def crashing_replacement(node, uid):
    meta = make.owner("StatefulSet", "db") | {"uid": uid}
    return make.pod("db-0", node, {"app": "db"}, meta, CRASHING, **AN_HOUR_TO_STOP)


def is_overdue(run, at):
    run.tick(at)
    context = run.rollout.context
    return context.availability.is_overdue(run.state.shortages["StatefulSet/default/db"], context.simulator.now)


def test_a_stateful_pod_is_not_overdue_within_its_grace_period():
    run = stopping_stateful_pod()
    run.restart()
    assert [is_overdue(run, at) for at in (3000, 4199, 4200)] == [False, False, True]


@pytest.mark.parametrize("gone_at", [10, 3000])
def test_the_wait_for_a_stateful_replacement_starts_when_the_old_pod_is_gone(gone_at):
    run = stopping_stateful_pod()
    run.tick(gone_at)
    run.remove("default/db-0")
    run.put(crashing_replacement("spare", "first"))
    assert [is_overdue(run, gone_at + seconds) for seconds in (0, 599, 600)] == [False, False, True]


@pytest.mark.parametrize("node", ["a", "spare"])
def test_deleting_a_replacement_that_never_became_ready_leaves_its_workload_overdue(node):
    run = stopping_stateful_pod()
    run.remove("default/db-0")
    run.put(crashing_replacement(node, "first"))
    assert [is_overdue(run, at) for at in (0, 600)] == [False, True]
    run.terminate(run.cluster.get(Pod, "default/db-0"))
    run.restart()
    assert is_overdue(run, 601)
    run.remove("default/db-0")
    assert is_overdue(run, 602)
    run.put(crashing_replacement(node, "second"))
    assert is_overdue(run, 603)


def test_a_stateful_pod_that_begins_to_stop_later_gets_its_whole_grace_period():
    run = stopping_stateful_pod(on=("b", "a", "spare"))
    run.terminate(run.cluster.get(Pod, "default/db-0"))
    assert not is_overdue(run, 3000)
    assert [is_overdue(run, at) for at in (7199, 7200)] == [False, True]


def test_a_run_that_updates_every_node_is_not_complete_until_the_last_replacement_is_ready():
    run = Run(nodes("a", "spare"), app("web", "a"), only=frozenset("a"))
    play(run, lambda name: replica(name, "spare", status=STARTING), seconds=500)
    assert (run.state.updated, run.state.phase, run.restart(), run.tick()) == (["a"], "running", [], [])
    run.put(replica("for-web-0", "spare"))
    assert run.ending() == ("complete", {})


def test_a_workload_that_is_scaled_down_meanwhile_is_not_waited_for():
    run = Run(nodes("a", "spare"), app("web", "a", "spare"), only=frozenset("a"))
    play(run, lambda _: make.workload("ReplicaSet", "web", replicas=1), seconds=20)
    assert run.state.phase == "complete"


def test_with_no_autoscaler_running_a_retired_node_is_given_back_to_its_pod():
    scene = [nodes("a", labels={"pool": "old"}), make.node("b", cpu=8, labels={"pool": "new"}), make.node_group("new")]
    run = Run(scene, app("full", "b", cpu=8), app("web", "a", "a", "a"), only=frozenset("a"), retire=True)
    assert play(run, REPLACEMENTS["replacement-not-placed"]) == ["web-0"]
    assert (run.state.phase, run.state.updated, run.state.in_progress) == ("incomplete", [], {})


@pytest.mark.parametrize(("replicas", "released_at"), [(0, 5), (1, 900)])
def test_a_replacement_waits_longer_for_a_node_that_has_been_requested(replicas, released_at):
    scene = [nodes("a", "b"), machines.deployment(), app("web", "a")]
    run = Run(scene, only=frozenset("a"), retire=True, times=Times(drain_timeout=5))
    run.tick()
    run.remove(run.tick()[0].pod.key)
    run.put(replica("new", None), machines.deployment(replicas=replicas))
    assert (run.tick(released_at - 1), run.tick(released_at)) == ([], [Release("a")])


def test_a_node_that_is_booting_is_waited_for():
    booting = {"meta": {"uid": "u", "creationTimestamp": START}, "labels": {"pool": "new"}}
    scene = [nodes("a"), make.node("b", status=CRASHING, **booting), app("web", "a")]
    run = Run(scene, only=frozenset("a"), retire=True, pool_label="pool")
    assert (run.tick(0), run.tick(800), run.state.phase) == ([], [], "running")
    run.put(make.node("b", **booting))
    assert run.tick(801) == [Cordon("a")]


def test_a_plan_waits_for_replacements_as_a_run_does():
    result = outcome(nodes("a", "b"), app("web", "a", "a"), only=frozenset("a"))
    assert [(move["at"], move["readyAt"]) for move in result["evictions"]] == [(0, 60), (60, 120)]


def test_a_plan_names_a_workload_that_it_leaves_down():
    pinned = app("web", "a", nodeSelector={make.HOSTNAME: "a"})
    result = outcome(nodes("a", "b"), pinned, surge=1, rules={"force": True}, only=frozenset("a"))
    assert [each["code"] for each in result["unavailableWorkloads"]] == ["replacement-not-placed"]


@pytest.mark.parametrize(("count", "cap", "seconds"), [(5, 5, 300), (7, 3, 600), (3, 3, 900)])
def test_nodes_that_share_a_workload_do_not_queue_up_cordoned(count, cap, seconds):
    names = "abcdefg"[:count]
    result = outcome(nodes(*names), pinned_app("db", *names), cap=cap, times=Times(node=seconds, ready=60))
    assert (len(result["steps"]), result["blocked"]) == (count, [])


def test_a_stateful_set_that_creates_its_pods_in_turn_is_not_taken_for_refused():
    run = Run(nodes("a", "spare"), app("db", "a", "a", *["spare"] * 6, kind="StatefulSet"), only=frozenset("a"))
    first = make.pod("db-0", "spare", {"app": "db"}, make.owner("StatefulSet", "db") | {"uid": "new"}, status=STARTING)
    assert play(run, lambda name: first if name == "for-db-0" else [], seconds=500) == ["db-0", "db-1"]
    assert run.state.phase == "running"


def custom_pod(name, **fields):
    return make.pod(name, "a", {}, make.owner("Workflow", "flow", "argoproj.io/v1alpha1"), **fields)


def test_a_pod_that_ends_by_itself_is_not_waited_for():
    run = Run(nodes("a", "spare"), [custom_pod(name, restartPolicy="Never") for name in "pq"], only=frozenset("a"))
    assert (play(run, lambda _: [], seconds=20), run.state.phase) == (["p", "q"], "complete")


def test_a_custom_controller_that_replaces_nothing_loses_one_pod_for_each_run():
    run = Run(nodes("a", "spare"), custom_pod("p"), custom_pod("q"), only=frozenset("a"))
    assert (play(run, lambda _: []), unavailable(run)) == (["p"], ["replacement-not-created"])
    run.restart()
    assert play(run, lambda _: []) == ["q"]


def test_a_custom_controllers_only_pod_is_not_forgotten():
    run = Run(nodes("a", "spare"), custom_pod("p"), only=frozenset("a"), retire=True)
    play(run, lambda _: [])
    assert (run.state.updated, unavailable(run)) == ([], ["replacement-not-created"])


def test_a_deployments_replica_sets_count_as_one_workload():
    sets = [make.workload("ReplicaSet", name, meta=make.owner("Deployment", "web"), replicas=1) for name in "pq"]
    pods = [make.pod(name, "a", {"app": "web"}, make.owner("ReplicaSet", name)) for name in "pq"]
    run = Run(nodes("a", "spare"), make.workload("Deployment", "web", replicas=2), sets, pods, only=frozenset("a"))
    assert play(run, lambda _: []) == ["p"]
    assert "Deployment/default/web has 1 of the 2" in run.state.unavailable_workloads[0].message


def test_the_last_ready_pod_of_a_workload_that_cannot_create_pods_stays():
    run = Run(nodes("a", "spare"), replica("p", "a"), only=frozenset("a"))
    run.put(make.workload("ReplicaSet", "web", replicas=4))
    assert (play(run, lambda _: []), run.ending()) == ([], ("incomplete", {"a": ["replicas-not-created"]}))


@pytest.mark.parametrize("placed_on", ["a", "spare"])
def test_a_node_that_its_user_marked_just_before_the_cordon_is_given_back(placed_on):
    run = Run(nodes("a", "spare"), app("web", placed_on), only=frozenset("a"))
    assert run.tick() == [Cordon("a")]
    held = {"berth.dev/held-by": run.rollout.context.owner, "berth.dev/shielded": ""}
    run.put(make.node("a", unschedulable=True, meta={"annotations": held | {"karpenter.sh/do-not-disrupt": "true"}}))
    assert (play(run, lambda _: []), run.state.updated, run.state.in_progress) == ([], [], {})


def test_the_quarter_shrinks_with_the_workload():
    run = Run(nodes("a", "b", "spare"), app("web", "a", "b", "b", *["spare"] * 9), only=frozenset("ab"))
    run.tick()
    run.remove(run.tick()[0].pod.key)
    run.put(replica("new", "spare", status=STARTING), make.workload("ReplicaSet", "web", replicas=3))
    for number in range(3, 12):
        run.remove(f"default/web-{number}")
    assert play(run, lambda _: []) == []
