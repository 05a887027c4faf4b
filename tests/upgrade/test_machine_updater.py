"""The `cluster-api` and `hypershift` updaters delete only a Machine that is outdated and would be replaced."""

import asyncio

import pytest

from berth.errors import InputError
from berth.upgrade.live.updaters.machines import MachineUpdater
from berth.upgrade.live.updaters.updater import UpdateFailedError
from tests import builders as make
from tests.upgrade.fake_api import FakeApi, confirmed, until

pytestmark = pytest.mark.usefixtures("quick_polls")
CAPI = "cluster.x-k8s.io"
PAUSED = {"metadata": {"annotations": {f"{CAPI}/paused": ""}}}
PAUSES = [
    ("MachineDeployment", "pool", {"spec": {"paused": True}}),
    ("MachineDeployment", "pool", PAUSED),
    ("MachineSet", "old", PAUSED),
    ("Machine", "a", PAUSED),
    ("Machine", "a", {"status": {"v1beta2": {"conditions": [{"type": "Paused", "status": "True"}]}}}),
    ("Cluster", "guest", {"spec": {"paused": True}}),
]
UP_TO_DATE = {"conditions": [{"type": "UpToDate", "status": "True"}]}


def revision(number):
    return {"metadata": {"annotations": {"machinedeployment.clusters.x-k8s.io/revision": str(number)}}}


class Management(FakeApi):
    """Each Machine, its node and its UID have one name."""

    def __init__(self, *names):
        super().__init__()
        spec = {"clusterName": "guest", "strategy": {"type": "OnDelete"}}
        self.put("MachineDeployment", "pool", revision(2) | {"spec": spec})
        self.put("MachineSet", "old", revision(1))
        self.put("MachineSet", "new", revision(2))
        self.nodes, self.updater = [self.add(name, "old") for name in names], MachineUpdater(self, self, "it")

    def add(self, name, machine_set="new", joined=True):
        metadata = {"namespace": "default", "labels": {f"{CAPI}/deployment-name": "pool"}}
        metadata["ownerReferences"] = [{"kind": "MachineSet", "name": machine_set}]
        self.put("Machine", name, {"metadata": metadata, "status": {"nodeRef": {"name": name}} if joined else {}})
        node = make.node(name, meta={"annotations": {f"{CAPI}/machine": name, f"{CAPI}/cluster-namespace": "default"}})
        self.put("Node", name, node)
        return next(iter(make.typed(node)))

    def outdated(self):
        return [node.name for node in asyncio.run(self.updater.needing_update(self.nodes))]

    async def delete_machine(self, name):
        task = asyncio.create_task(self.updater.update(name, await self.updater.mark(name), confirmed))
        await until(lambda: name not in self.names("machines") or task.done())
        return task


@pytest.mark.parametrize(
    "change",
    [
        {"status": UP_TO_DATE},
        {"status": {"v1beta2": UP_TO_DATE}},
        {"metadata": {"ownerReferences": [{"kind": "MachineSet", "name": "new"}]}},
    ],
)
def test_a_machine_that_is_up_to_date_is_neither_selected_nor_deleted(change):
    api = Management("a", "b")
    mark = asyncio.run(api.updater.mark("a"))
    api.put("Machine", "a", change)
    assert api.outdated() == ["b"]
    assert (asyncio.run(api.updater.update("a", mark, confirmed)), api.names("machines")) == ("a", ["a", "b"])


def test_up_to_date_is_not_believed_until_the_controller_has_seen_the_deployment():
    api = Management("a")
    api.put("Machine", "a", {"status": UP_TO_DATE})
    api.put("MachineDeployment", "pool", {"metadata": {"generation": 3}, "status": {"observedGeneration": 2}})
    with pytest.raises(InputError, match="has yet to see"):
        api.outdated()


@pytest.mark.parametrize("pause", PAUSES)
def test_a_pause_is_refused_at_the_start_and_just_before_the_deletion(pause):
    api = Management("a")
    mark = asyncio.run(api.updater.mark("a"))
    api.put(*pause)
    with pytest.raises(InputError, match=f"{pause[0]} default/{pause[1]} is paused"):
        api.outdated()
    with pytest.raises(UpdateFailedError, match="is paused"):
        asyncio.run(api.updater.update("a", mark, confirmed))
    assert api.names("machines") == ["a"]


@pytest.mark.parametrize("race", ["a pod", "a pause"])
def test_what_comes_during_the_last_check_keeps_the_machine(race):
    api = Management("a")

    async def confirm():
        if race == "a pod":
            raise UpdateFailedError(race)
        api.put("Machine", "a", PAUSED)

    with pytest.raises(UpdateFailedError):
        asyncio.run(api.updater.update("a", asyncio.run(api.updater.mark("a")), confirm))
    assert api.names("machines") == ["a"]


def test_a_successor_that_is_outdated_fails_the_update_until_a_new_one_comes():
    api = Management("a")

    async def scene():
        mark, task = await api.updater.mark("a"), await api.delete_machine("a")
        api.add("stale", "old")
        with pytest.raises(UpdateFailedError, match="default/stale, is not up to date"):
            await task
        api.add("fresh")
        return await api.updater.update("a", mark, confirmed)

    assert asyncio.run(scene()) == "fresh"


def test_successors_may_join_in_any_order():
    api = Management("a", "b")

    async def scene():
        tasks = [await api.delete_machine("a")]
        api.add("a2", joined=False)
        tasks.append(await api.delete_machine("b"))
        api.add("b2")
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        api.add("a2")
        return await asyncio.wait_for(asyncio.gather(*tasks), 60)

    assert sorted(asyncio.run(scene())) == ["a2", "b2"]


def test_nodes_in_progress_share_one_list_of_machines(monkeypatch):
    monkeypatch.setattr("berth.upgrade.live.updaters.machines._LIST_SECONDS", 3600)
    api = Management(*"abcde")

    async def scene():
        tasks = [await api.delete_machine(name) for name in "abcde"]
        await asyncio.wait(tasks, timeout=0.05)

    asyncio.run(scene())
    assert api.lists == 5 + 1  # one for each mark, and one for all the waits
