"""The live driver and the Machine updaters, against stand-ins for the API server."""

import asyncio
from types import SimpleNamespace

import pytest

from berth.upgrade import events
from berth.upgrade.instructions import Update
from berth.upgrade.live.driver import Driver
from berth.upgrade.live.updaters.drain_only import DrainOnlyUpdater
from berth.upgrade.live.updaters.machines import MachineUpdater
from berth.upgrade.settings import Caps
from tests.upgrade.runs import Run
from tests.upgrade.scenes import nodes

CAPI = "cluster.x-k8s.io"


@pytest.mark.parametrize("stop", [events.ControlChanged(0, "abort"), events.UpdateFailed(0, "b", "exit 1")])
def test_a_stop_that_is_queued_behind_a_check_keeps_the_update_from_beginning(stop):
    run, given = Run(nodes("a", "b", "c"), max_unavailable=Caps.parse(["2"])), []
    assert len(run.tick()) == len(run.tick()) == 2

    async def take(*arguments):
        given.extend(arguments)

    driver = Driver(None, None, run.rollout, DrainOnlyUpdater(), SimpleNamespace(name="plan", save=take), print)
    driver._carry_out = take
    driver._events += [events.Checked(0, "a"), stop]
    asyncio.run(driver._step())
    assert (run.state.active, [each for each in given if isinstance(each, Update)]) == ({}, [])


class Machines:
    """A management cluster whose Machines, and their nodes, are named for their UIDs."""

    def __init__(self, *names):
        self.joined = dict.fromkeys(names, True)

    def machine(self, name):
        metadata = {"name": name, "uid": name, "namespace": "default", "labels": {f"{CAPI}/deployment-name": "pool"}}
        metadata["annotations"] = {f"{CAPI}/machine": name, f"{CAPI}/cluster-namespace": "default"}
        return {"metadata": metadata, "status": {"nodeRef": {"name": name}} if self.joined[name] else {}}

    async def get(self, path, **query):
        return {"items": list(map(self.machine, self.joined))} if query else self.machine(path.rpartition("/")[2])

    async def delete(self, path, uid):
        self.joined.pop(uid)
        self.joined[f"{uid}2"] = False


def test_successors_may_join_in_any_order(monkeypatch):
    monkeypatch.setattr("berth.upgrade.live.retry._POLL_SECONDS", 0)
    cluster = Machines("a", "b")
    updater = MachineUpdater(cluster, cluster, "")

    async def replace(name):
        task = asyncio.create_task(updater.update(name, await updater.mark(name)))
        await asyncio.sleep(0)
        return task

    async def both():
        tasks = [await replace("a"), await replace("b")]
        cluster.joined["b2"] = True
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        cluster.joined["a2"] = True
        return await asyncio.wait_for(asyncio.gather(*tasks), 60)

    assert sorted(asyncio.run(both())) == ["a2", "b2"]
