"""Which workloads an upgrade takes down, in plans and across a kill."""

import pytest

from berth.disruption.start_first_rules import StartFirstFor
from berth.upgrade.instructions import Evict
from berth.upgrade.stored import encode_state
from tests import builders as make
from tests.upgrade.runs import Run
from tests.upgrade.scenes import CRASHING, app, blocked, deployment, nodes, outcome, pinned_app

OLD = [make.node("a", labels={"pool": "old"}), make.node("b", labels={"pool": "new"})]
DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}
EXIT_CODE = {"onExitCodes": {"operator": "In", "values": [143]}}


def workloads(*manifests, **options):
    found = outcome(OLD, *manifests, pool_label="pool", pools=("old",), **options)["workloads"]
    return {each["object"].rpartition("/")[2]: each for each in found}


def numbers(*manifests, **options):
    return {
        name: (each["replicas"], each["fewestReady"], each["downSeconds"], each["lost"])
        for name, each in workloads(*manifests, **options).items()
    }


def job(failed=0, **spec):
    running = make.pod("batch-1", "a", {"app": "batch"}, make.owner("Job", "batch", "batch/v1"))
    return [make.workload("Job", "batch", status={"failed": failed}, **spec), running]


def test_outages_come_first_and_an_untouched_workload_is_left_out():
    found = numbers(deployment("pair", "a", "a"), deployment("solo", "a"), deployment("away", "b"), job())
    assert list(found.items()) == [("solo", (1, 0, 60, 0)), ("batch", (1, 0, 0, 1)), ("pair", (2, 1, 0, 0))]


def test_another_updater_takes_down_a_pair_on_one_node():
    pair = workloads(deployment("pair", "a", "a"), profile="zone-age")["pair"]
    assert (pair["fewestReady"], pair["downSeconds"]) == (0, 60)
    assert "PodDisruptionBudget" in pair["fix"]


def test_a_pinned_pod_is_down_until_after_the_last_node_is_back():
    assert numbers(pinned_app("db", "a")) == {"db": (1, 0, 30 + 300 + 60, 0)}


def test_start_first_is_offered_only_where_it_works_and_then_there_is_no_outage():
    scene = [deployment("web", "a"), deployment("old", "a", spec={"strategy": {"type": "Recreate"}})]
    assert {name: "--start-first" in each["fix"] for name, each in workloads(scene).items()} == {
        "web": True,
        "old": False,
    }
    assert numbers(scene, rules={"start_first": StartFirstFor.ALL}) == {"old": (1, 0, 60, 0), "web": (1, 1, 0, 0)}


def test_a_bare_pod_is_lost_under_force():
    (bare,) = workloads(make.pod("bare", "a"), rules={"force": True}).values()
    assert (bare["object"], bare["lost"], bare["stillDown"]) == ("Pod/default/bare", 1, True)


def test_a_workload_that_was_down_already_is_no_outage():
    (found,) = workloads(app("broken", "a", status=CRASHING)).values()
    assert (found["readyBefore"], found["wentDown"], found["lost"], found["fix"]) == (0, False, 0, None)


def test_placeholders_guards_and_migrating_machines_are_no_outage():
    guard = make.pod("openshift-etcd/guard", "a", {"app": "guard"})
    launcher = {"kubevirt.io": "virt-launcher"}
    machine = make.pod("vm", "a", launcher, make.owner("VirtualMachineInstance", "vm"), restartPolicy="Never")
    scene = [app("spare", "a", priority=-5), guard, machine]
    assert numbers(scene, make.budget("vm", launcher, minAvailable=1)) == {}
    assert numbers(scene) == {"vm": (1, 0, 60, 0)}


@pytest.mark.parametrize(
    ("fields", "fails"),
    [
        ({}, False),
        ({"backoffLimit": 0}, True),
        ({"backoffLimit": 2, "failed": 2}, True),
        ({"backoffLimitPerIndex": 0}, True),
        ({"backoffLimit": 0, "podFailurePolicy": {"rules": [{"action": "Ignore"} | DISRUPTION]}}, False),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob"} | DISRUPTION]}}, True),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob"} | EXIT_CODE]}}, None),
    ],
)
def test_whether_a_killed_pod_fails_its_job(fields, fails):
    found = workloads(job(**fields))["batch"]
    assert (found["killedJobPods"], found["failsJob"]) == (1, fails)


def ledger(policy="OrderedReady"):
    owner, pods, budget = app("ledger", "a", "b", "c", kind="StatefulSet", budget={"minAvailable": 1})
    owner["spec"]["podManagementPolicy"] = policy
    pods[0]["status"] |= CRASHING
    return [nodes("a", "b", "c"), owner, pods, budget]


def test_a_pod_that_its_stateful_set_would_not_create_again_blocks_its_node():
    assert blocked(outcome(ledger())) == {"b": ["earlier-pod-not-ready"], "c": ["earlier-pod-not-ready"]}
    assert blocked(outcome(ledger("Parallel"))) == {}


def test_another_updater_loses_that_pod_and_stalls():
    result = outcome(ledger(), profile="zone-age")
    assert (result["stallsAt"], result["workloads"][0]["lost"]) == (["c"], 1)


def test_an_ordered_stateful_set_creates_one_pod_at_a_time():
    scene = app("db", "a", "a", "b", kind="StatefulSet", budget={"maxUnavailable": 2})
    moves = outcome(OLD, scene, pool_label="pool", pools=("old",))["evictions"]
    assert [move["readyAt"] for move in moves] == [90, 150]


def spread_set(profile="fastest", policy="OrderedReady", **pod_fields):
    """The moves of a set of 24 with a wide budget. The nodes' names put the highest ordinal first."""
    old = [f"n{number:02}" for number in range(24)]
    owner, *rest = app(
        "db", *reversed(old), kind="StatefulSet", budget={"maxUnavailable": 12}, cpu="100m", **pod_fields
    )
    owner["spec"]["podManagementPolicy"] = policy
    result = outcome(nodes(*old, "stays"), owner, rest, profile=profile, cap=8, only=frozenset(old))
    assert (len(result["steps"]), result["failedDrains"]) == (24, [])
    return result["evictions"]


@pytest.mark.parametrize("profile", ["fastest", "least-disruption", "skip-blocked", "zone-by-zone"])
def test_evictions_of_lower_ordinals_do_not_keep_a_pod_down(profile):
    assert max(move["readyAt"] - move["at"] for move in spread_set(profile)) <= 30 + 3 * 60


@pytest.mark.parametrize(
    ("fields", "at_once"), [({}, 2), ({"terminationGracePeriodSeconds": 240}, 6), ({"policy": "Parallel"}, 8)]
)
def test_how_many_pods_of_a_stateful_set_leave_together(fields, at_once):
    assert sum(move["at"] == 0 for move in spread_set(**fields)) == at_once


def test_a_drain_keeps_a_pod_whose_predecessor_fails_after_the_cordon():
    run = Run(OLD, app("db", "b", "a", kind="StatefulSet"), pool_label="pool", pools=("old",))
    run.tick()
    run.put(make.pod("db-0", "b", {"app": "db"}, make.owner("StatefulSet", "db"), status=CRASHING))
    assert run.tick() == []
    assert run.ending() == ("incomplete", {"a": ["earlier-pod-not-ready"]})


def evicting(*manifests):
    run = Run(OLD, *manifests, pool_label="pool", pools=("old",))
    run.tick()
    return run, [each.pod for each in run.tick(10) if isinstance(each, Evict)]


def reported(run):
    found = run.state.report("plan", run.state.started_at + run.timeline.now).workloads
    return [(each.fewest_ready, each.down_seconds, each.still_down, each.lost) for each in found]


def replacement(**status):
    return make.pod("solo-new", "b", {"app": "solo"}, make.owner("ReplicaSet", "solo"), status=status)


def test_an_outage_is_counted_once_across_a_kill():
    run, (pod,) = evicting(app("solo", "a"))
    run.terminate(pod)
    run.timeline.now = 25
    run.restart()
    assert reported(run) == [(0, 15, True, 0)]
    run.timeline.now = 40
    run.put(replacement())
    assert reported(run) == [(0, 30, False, 0)]


def test_an_outage_that_began_and_ended_while_no_process_ran_is_counted():
    run, pods = evicting(app("solo", "a"), job())
    stored = encode_state(run.state)
    for pod in pods:
        run.remove(pod.key)
    run.put(replacement(conditions=[{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:50Z"}]))
    run.timeline.now = 500
    run.restart(stored)
    assert reported(run) == [(0, 40, False, 0), (0, 0, False, 1)]


def test_an_eviction_that_was_never_made_is_not_counted():
    run, _ = evicting(app("solo", "a"))
    run.restart()
    assert reported(run) == []


def test_an_outage_ends_when_its_workload_is_scaled_to_zero():
    run, (pod,) = evicting(app("solo", "a"))
    run.terminate(pod)
    run.timeline.now = 15
    run.put(make.workload("ReplicaSet", "solo", replicas=0))
    run.timeline.now = 99
    assert reported(run) == [(0, 5, False, 0)]


def test_trouble_after_a_workload_has_recovered_is_not_the_upgrades():
    run, (pod,) = evicting(app("solo", "a", "b"))
    run.terminate(pod)
    run.put(replacement())
    run.remove("default/solo-new")
    run.remove("default/solo-1")
    assert reported(run) == [(1, 0, False, 0)]
