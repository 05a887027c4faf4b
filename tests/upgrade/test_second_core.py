"""Simulations that are shared with a child process give the same plan, and leave no process behind."""

import multiprocessing
import os
import signal
import sys
import time

import pytest

from berth.progress import silent
from berth.upgrade import strategy_result
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.second_core import run_on_two_cores
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make
from tests.properties.test_postponed_reservations import scene

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    pytest.mark.filterwarnings("ignore:This process.*is multi-threaded"),
]


def process_id(_):
    return os.getpid()


def test_every_second_job_runs_in_the_child():
    first, second, third, fourth, fifth = run_on_two_cores([process_id] * 5, silent)
    assert first == third == fifth == os.getpid() != second == fourth
    assert not multiprocessing.active_children()


def test_the_jobs_of_a_killed_child_are_done_here():
    parent = os.getpid()

    def killed_in_child(_):
        return "done" if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)

    assert run_on_two_cores([process_id, killed_in_child], silent) == [parent, "done"]


def test_an_error_in_the_child_is_raised_here_and_printed_nowhere(capfd):
    with pytest.raises(ZeroDivisionError):
        run_on_two_cores([process_id, lambda _: 1 / 0], silent)
    assert capfd.readouterr() == ("", "")


def test_an_interrupt_ends_the_child():
    with pytest.raises(KeyboardInterrupt):
        run_on_two_cores([lambda _: signal.raise_signal(signal.SIGINT), lambda _: time.sleep(600)], silent)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("seed, platforms", [(0, None), (1, {"": "gke"})])
def test_the_plan_is_the_same_and_only_a_caller_that_allows_it_forks(seed, platforms, monkeypatch):
    forked = []

    def noted(jobs, progress):
        forked.append(len(jobs))
        return run_on_two_cores(jobs, progress)

    def plan(**options):
        return plan_upgrade(make.cluster_of(scene(seed)), Settings(), list(STRATEGIES.values()), platforms, **options)

    monkeypatch.setattr(strategy_result, "_LARGE", 0)
    monkeypatch.setattr(strategy_result, "has_second_core", lambda: True)
    monkeypatch.setattr(strategy_result, "run_on_two_cores", noted)
    on_one_core = plan()
    assert not forked
    assert plan(may_fork=True) == on_one_core
    assert forked == [len(on_one_core.profiles)]
