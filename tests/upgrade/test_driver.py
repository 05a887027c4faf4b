"""The live driver, against stand-ins for the API server."""

import asyncio
from types import SimpleNamespace

import pytest

from berth.disruption.policy import Fate
from berth.upgrade import events
from berth.upgrade.instructions import Update
from berth.upgrade.live.driver import Driver
from berth.upgrade.live.updaters.drain_only import DrainOnlyUpdater
from berth.upgrade.settings import Caps, Safeguards
from berth.upgrade.state import NodeInProgress, Phase
from berth.upgrade.window import parse_window
from tests.upgrade.runs import Run
from tests.upgrade.scenes import nodes


@pytest.mark.parametrize("stop", [events.ControlChanged(0, "abort"), events.UpdateFailed(0, "b", "exit 1")])
def test_a_stop_that_is_queued_behind_a_check_keeps_the_update_from_beginning(stop):
    run, given = Run(nodes("a", "b", "c"), max_unavailable=Caps.parse(["2"])), []
    assert len(run.tick()) == len(run.tick()) == 2

    async def take(*arguments):
        given.extend(arguments)

    driver = Driver(
        None, None, run.rollout, DrainOnlyUpdater(), SimpleNamespace(name="plan", namespace="default", save=take), print
    )
    driver._carry_out = take
    driver._events += [events.Checked(0, "a"), stop]
    asyncio.run(driver._step())
    assert (run.state.active, [each for each in given if isinstance(each, Update)]) == ({}, [])


def driver_of(run, control):
    async def read():
        return control

    async def ignore(_):
        pass

    record, said = SimpleNamespace(name="plan", namespace="default", save=ignore, control=read), []
    driver = Driver(None, None, run.rollout, DrainOnlyUpdater(), record, said.append)
    driver._carry_out, driver._now = ignore, lambda: 0
    return driver, said


def test_an_unknown_control_word_pauses_the_run_and_is_named():
    driver, said = driver_of(run := Run(nodes("a", "b")), "stop")
    asyncio.run(driver._read_control())
    asyncio.run(driver._step())
    assert said == ["Paused: the ConfigMap's control is 'stop', not run, pause or abort."]
    assert (run.state.in_progress, run.state.phase) == ({}, "running")


def test_a_closed_window_is_announced_once_with_its_next_opening():
    run = Run(nodes("a", "b"), safeguards=Safeguards(window=parse_window("Sat 22:00-23:00")))
    driver, said = driver_of(run, "run")
    for _ in range(2):
        asyncio.run(driver._step())
    assert (said, run.state.in_progress) == (
        ["The window is closed. No node starts before Sat 2026-01-03 22:00 UTC."],
        {},
    )


def test_a_closed_window_is_announced_when_only_a_failed_node_waits_for_it():
    run = Run(nodes("a"), safeguards=Safeguards(window=parse_window("Sat 22:00-23:00")))
    pool = run.rollout.context.left.pop("a")
    run.state.in_progress["a"] = NodeInProgress(pool.name, Fate.REBOOTED, Phase.RETRY)
    driver, said = driver_of(run, "run")
    asyncio.run(driver._step())
    assert (run.state.phase, [line[:20] for line in said]) == ("running", ["The window is closed"])
