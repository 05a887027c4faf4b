"""What a new process makes of the state that an earlier one stored."""

import json

import pytest

from berth.kube.objects.node import Node
from berth.upgrade import events
from berth.upgrade.instructions import Check, Cordon, Evict, Release, Update
from berth.upgrade.settings import Caps, Safeguards, Times
from berth.upgrade.stored import decode_state, encode_state
from tests import builders as make
from tests.release.fixture_files import released
from tests.upgrade.runs import Run
from tests.upgrade.scenes import app, nodes

TWO = Caps.parse(["2"])


def updates(instructions):
    return [(each.node, each.mark, each.successor) for each in instructions if isinstance(each, Update)]


def test_no_rerun_deletes_another_machine_while_a_successor_is_missing():
    run = Run(nodes("a", "b", "c"), replace=True, max_unavailable=TWO, only=frozenset("a"))
    run.tick()
    run.begin_update("a")
    run.remove("a")
    run.state.targets |= {"b": "", "c": ""}
    for _ in range(4):
        run.send(events.UpdateFailed, "a", "it timed out")
        assert run.ending() == ("failed", {"a": ["update-failed"]})
        assert (run.restart(), updates(run.tick()), run.tick()) == ([], [("a", "mark of a", None)], [])
    run.put(make.node("a-next"))
    run.send(events.SuccessorFound, "a", "a-next")
    run.send(events.Updated, "a")
    assert (run.tick(), run.state.updated) == ([Cordon("b"), Cordon("c")], ["a"])


def test_a_successor_that_was_found_is_only_waited_for():
    run = Run(nodes("a", "b"), replace=True)
    run.tick()
    run.begin_update("a")
    run.send(events.SuccessorFound, "a", "a-next")
    run.remove("a")
    assert updates(run.restart()) == [("a", "mark of a", "a-next")]


def test_an_update_that_had_begun_is_checked_again_and_keeps_its_mark():
    run = Run(nodes("a", "b"))
    run.tick()
    run.begin_update("a")
    assert (run.restart(), run.tick()) == ([Cordon("a")], [Check("a", needs_mark=False)])
    assert updates(run.send(events.Checked, "a")) == [("a", "mark of a", None)]


def test_an_update_that_had_begun_is_not_rolled_back_by_an_abort():
    run = Run(nodes("a", "b"))
    run.tick()
    run.begin_update("a")
    run.restart()
    run.send(events.ControlChanged, "abort")
    assert run.ending() == ("aborted", {"a": ["update-unfinished"]})


def test_a_trial_cordon_stays_a_trial():
    scene = [nodes("a", "b"), app("db", "a", budget={"minAvailable": 1}), app("web", "a")]
    run = Run(scene, only=frozenset("a"), times=Times(trial_cordon=60))
    assert run.tick() == run.restart() == [Cordon("a", on_trial=True)]
    assert (run.tick(59), run.tick(60)) == ([], [Release("a")])


def test_failures_still_count():
    run = Run(nodes("a", "b", "c", "d"), max_unavailable=Caps.parse(["3"]), safeguards=Safeguards(most_failures=2))
    assert len(run.tick()) == len(run.tick()) == 3
    for name in "ab":
        run.send(events.Checked, name)
        run.send(events.UpdateFailed, name, "exit 1")
    assert run.ending() == ("failed", {"a": ["update-failed"], "b": ["update-failed"]})
    assert (run.restart(), run.tick(), run.tick()) == ([], [Cordon("a"), Cordon("b")], [Check("a"), Check("b")])
    assert (run.tick(), updates(run.send(events.Checked, "a", "new"))) == ([], [("a", "new", None)])
    run.send(events.Updated, "a")
    assert run.tick() == [Cordon("c"), Cordon("d")]


def test_a_node_that_was_put_back_to_work_starts_over():
    run = Run(nodes("a", "b"), only=frozenset("a"))
    run.tick()
    run.begin_update("a")
    run.uncordon("a")
    run.put(make.pod("squatter", "a"))
    assert (run.restart(), run.ending()) == ([Release("a")], ("incomplete", {"a": ["bare-pod"]}))


def test_an_eviction_that_may_not_have_been_sent_is_sent_again():
    run = Run(nodes("a", "b"), app("web", "a", budget={"maxUnavailable": 1}))
    run.tick()
    (eviction,) = run.tick()
    run.restart()
    assert run.tick(5) == [Evict(eviction.pod)]


def test_a_release_that_was_stored_but_not_made_is_made():
    run = Run(nodes("a", "b"))
    run.tick()
    run.begin_update("a")
    run.rollout.handle(events.Updated(0, "a"))
    assert run.restart() == [Release("a", updated=True)]


def from_release(name, without=(), **settings):
    stored = released(f"upgrade-{name}.configmap")["data"]["state"]
    objects = [each for each in released(f"upgrade-{name}.cluster")["items"] if each["metadata"]["name"] not in without]
    return Run(objects, stored=stored, name=name, pool_label="pool", **settings), json.loads(stored)


@pytest.mark.parametrize("name", ["halfway", "machines", "canary"])
def test_a_released_state_is_read_whole_and_survives_being_stored_again(name):
    old = json.loads(text := released(f"upgrade-{name}.configmap")["data"]["state"])
    state = decode_state(encode_state(decode_state(text)))
    entries = state.in_progress.items()
    assert {
        "version": 1,
        "updater": state.updater,
        "targets": state.targets,
        "startedAt": state.started_at,
        "plannedSeconds": state.planned_seconds,
        "phase": state.phase,
        "endedAt": state.ended_after,
        "soakUntil": state.soak_until and pytest.approx(state.started_at + state.soak_until, abs=1e-3),
        "draining": [node for node, entry in entries if entry.phase == "draining"],
        "updating": {
            node: {"mark": entry.update.mark, "drivers": list(entry.update.drivers)}
            for node, entry in entries
            if entry.phase == "updating"
        },
        "updated": state.updated,
        "failed": [node for node, entry in entries if entry.failure],
        "blocked": state.blocked,
    } == old


def test_a_released_run_whose_node_is_gone_waits_for_its_successor():
    run, old = from_release("machines", without=["machines-1"], replace=True)
    assert updates(run.started) == [("machines-1", old["updating"]["machines-1"]["mark"], None)]
    assert (run.tick(), run.state.successors) == ([], {"machines-0": "machines-0-next"})


def test_a_released_run_that_lost_a_machine_is_never_called_complete():
    lost = {"version": 1, "updater": "cluster-api", "startedAt": 0, "plannedSeconds": 1, "failed": ["gone"]}
    run = Run(nodes("b"), replace=True, stored=json.dumps(lost | {"targets": {"gone": "", "b": ""}}))
    assert (run.ending(), run.state.updated) == (("failed", {"gone": ["update-failed"]}), [])


def test_a_node_that_is_back_at_work_after_a_failed_deletion_is_drained_again_only_if_it_can_be():
    run = Run(nodes("a", "b"), app("full", "b", cpu=5), replace=True, only=frozenset("a"))
    run.tick()
    run.begin_update("a")
    run.send(events.UpdateFailed, "a", "403")
    run.uncordon("a")
    run.put(app("web", "a", cpu=5))
    run.restart()
    assert (run.ending(), run.cluster.get(Node, "a").spec.unschedulable) == (("failed", {"a": ["no-room"]}), False)
