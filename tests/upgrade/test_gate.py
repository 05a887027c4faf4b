"""Canaries, the soak, the window, the pause and the failure limit, in runs and in plans."""

from datetime import datetime

import pytest

from berth.upgrade import events
from berth.upgrade.instructions import Cordon
from berth.upgrade.settings import Caps, Safeguards
from berth.upgrade.window import parse_window
from tests import builders as make
from tests.upgrade.runs import START, Run
from tests.upgrade.scenes import nodes, outcome, steps, upgrade

NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}


@pytest.mark.parametrize(
    ("successor", "passes"),
    [(make.node("next"), True), (make.node("next", status=NOT_READY), False), ([], False)],
    ids=["ready", "not ready", "gone"],
)
def test_a_replaced_canary_is_judged_by_its_successor(successor, passes):
    run = Run(nodes("a", "b", "c"), replace=True, safeguards=Safeguards(canaries=1), max_unavailable=Caps.parse(["3"]))
    assert run.tick() == [Cordon("a")]
    run.finish("a", successor="next")
    run.remove("a")
    run.put(successor)
    assert (run.restart(), run.tick(599)) == ([], [])
    if passes:
        assert run.tick(600) == [Cordon("b"), Cordon("c")]
    else:
        assert run.ending() == ("failed", {"a": ["canary-failed"]})


def test_one_failure_among_the_canaries_stops_the_run_whatever_the_limit():
    run = Run(nodes("a", "b"), safeguards=Safeguards(canaries=1, most_failures=5), max_unavailable=Caps.parse(["2"]))
    run.tick()
    run.begin_update("a")
    run.send(events.UpdateFailed, "a", "exit 1")
    assert run.ending() == ("failed", {"a": ["update-failed"]})


@pytest.mark.parametrize("word", ["pause", "Abort!"])
def test_no_node_starts_while_paused_or_under_a_word_that_is_not_known(word):
    run = Run(nodes("a", "b"))
    run.send(events.ControlChanged, word)
    assert run.ending() == ("running", {})
    run.send(events.ControlChanged, "run")
    assert run.tick() == [Cordon("a")]


def test_a_plan_counts_the_canaries_and_their_soak():
    result = outcome(nodes("a", "b", "c"), cap=3, safeguards=Safeguards(canaries=1, soak=1000))
    assert [start for start, _, _ in steps(result).values()] == [0, 1300, 1300]


def test_a_plan_starts_nodes_only_within_the_window():
    safeguards = Safeguards(window=parse_window("Fri,Sat 01:00-01:06"))
    result = outcome(nodes("a", "b", "c"), cap=1, safeguards=safeguards, start=datetime.fromisoformat(START))
    assert [start / 3600 for start, _, _ in steps(result).values()] == [25, 25 + 1 / 12, 49]


def test_other_updaters_are_planned_without_berth_s_safeguards():
    plan = upgrade(nodes("a", "b"), profiles=["zone-age"], cap=2, safeguards=Safeguards(canaries=1))
    assert plan["profiles"][0]["seconds"] == 300
