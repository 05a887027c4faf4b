"""The short soak: each kind of fault at least once. Nothing here depends on speed."""

import asyncio

import pytest

from tests import builders as make
from tests.api import HANG_SECONDS, eventually
from tests.soak import scene
from tests.soak.checker import Checker
from tests.soak.forms import SHORT
from tests.soak.history import History
from tests.soak.resources import node_of
from tests.soak.run import print_outcome
from tests.soak.server import Server
from tests.soak.soak import background, set_up, soak

pytestmark = pytest.mark.live

WORK = (
    "pods bound by berth",
    "pods bound by default-scheduler",
    "nodes bought",
    "nodes upgraded",
    "pods evicted under a budget",
    "pods given shared limits",
    "instances delivered",
    "changes of leader",
    "probe pods",
)
SEED = 2918  # puts the kills first, so that the other faults occur while their Leases run out


@pytest.fixture(scope="module")
def stage(shared_stage):
    set_up(shared_stage)
    return shared_stage


@pytest.fixture
def ten_pods_for_nine_slots(stage):
    yield [make.pod(f"p{number}", volumes=[scene.NEW_DISK], **scene.in_lane("stock")) for number in range(10)]
    stage.api.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
    eventually(lambda: not stage.api.list("Pod"))


# First, since the soak leaves the guard's webhook in place.
def test_the_checker_catches_the_unguarded_stock_scheduler(stage, ten_pods_for_nine_slots):
    async def watch():
        async with Server(stage.plane) as server, background() as tasks, asyncio.timeout(HANG_SECONDS):
            await (history := History(server)).start(tasks)
            stage.api.create(ten_pods_for_nine_slots)
            while sum(bool(node_of(pod)) for pod in history.now["Pod"].values()) < 10:
                await asyncio.sleep(0.2)
            return await history.complete()

    assert {each.rule for each in Checker(asyncio.run(watch())).violations} == {"attach-limit"}


def test_every_controller_works_through_every_fault_and_breaks_no_rule(stage):
    outcome = soak(stage, SEED, SHORT)
    print_outcome(outcome)
    assert (outcome.violations, outcome.gaps) == ([], [])
    assert [fault for fault, count in outcome.injected.items() if not count] == []
    assert [work for work in WORK if not outcome.work[work]] == []
