"""When a node counts as back from its update: the machine-config daemon's retries, and CSI drivers over a reboot."""

import asyncio
from types import SimpleNamespace

import pytest

from berth.runtime.node_ownership import UPDATE_BEGUN
from berth.upgrade import events
from berth.upgrade.instructions import Update
from berth.upgrade.live.drivers_back import missing_drivers, note_before_update
from berth.upgrade.live.node_update import NodeUpdates
from berth.upgrade.live.updaters.mco import MachineConfigUpdater
from tests import builders as make
from tests.device_builders import DRIVER, resource_slice
from tests.upgrade.fake_api import FakeApi, confirmed, until

MCO = "machineconfiguration.openshift.io/"


@pytest.mark.usefixtures("quick_polls")
def test_a_degraded_node_is_waited_for_while_its_daemon_retries():
    api, said = FakeApi(make.node("n")), []
    updater = MachineConfigUpdater(api, {}, said.append)

    def report(**notes):
        api.put("Node", "n", {"metadata": {"annotations": {MCO + key: value for key, value in notes.items()}}})

    async def scene():
        task = asyncio.create_task(updater.update("n", "new", confirmed))
        report(state="Degraded", reason="the registry is down")
        await until(lambda: said)
        assert all(text in updater.timed_out("n") for text in ("may yet reboot", "the registry is down"))
        report(state="Done", currentConfig="new")
        return await task

    assert (asyncio.run(scene()), len(said)) == ("n", 1)


@pytest.mark.usefixtures("quick_polls")
def test_an_update_that_fails_because_its_node_was_deleted_says_so():
    api, answers = FakeApi(make.node("n", meta={"annotations": {f"{MCO}desiredConfig": "new"}})), []
    state = SimpleNamespace(in_progress={}, successors={})
    updates = NodeUpdates(api, MachineConfigUpdater(api, {}, print), None, state, lambda: 0, answers.append)

    async def scene():
        task = asyncio.create_task(updates.update(Update("n", "new", (), None, 60), None))
        await asyncio.sleep(0)
        del api.objects["nodes", "n"]
        await task

    asyncio.run(scene())
    assert answers == [events.UpdateFailed(0, "n", "node n was deleted during its update")]


def running_since(time, ready="True"):
    containers = [{"name": "driver", "state": {"running": {"startedAt": f"2026-01-01T{time}Z"}}}]
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}], "containerStatuses": containers}


@pytest.mark.parametrize(
    ("boot_id", "plugin", "is_back"),
    [
        ("second", running_since("10:00:00"), False),  # its status from before the reboot
        ("second", running_since("11:00:00", ready="False"), False),
        ("second", None, False),
        ("second", running_since("11:00:00"), True),
        ("first", running_since("10:00:00"), True),  # the update needed no reboot
    ],
)
def test_a_listed_driver_is_back_only_once_its_pod_has_started_since_the_reboot(boot_id, plugin, is_back):
    folders = ("plugins_registry", f"plugins/{make.EBS}")
    volumes = [{"name": f"v{at}", "hostPath": {"path": f"/var/lib/kubelet/{each}"}} for at, each in enumerate(folders)]
    daemon = make.pod("plugin", "n", meta=make.owner("DaemonSet", "csi-node"))
    api = FakeApi(make.node("n", status={"nodeInfo": {"bootID": "first"}}), daemon)
    api.put("Pod", "plugin", {"spec": {"volumes": volumes}, "status": running_since("10:00:00")})
    api.put("CSINode", "n", {"spec": {"drivers": [{"name": make.EBS, "nodeID": "n"}]}})
    note = {"annotations": {UPDATE_BEGUN: asyncio.run(note_before_update(api, "n"))}}
    api.put("Node", "n", {"metadata": note, "status": {"nodeInfo": {"bootID": boot_id}}})
    if plugin:
        api.put("Pod", "plugin", {"status": plugin})
    else:
        del api.objects["pods", "plugin"]
    assert asyncio.run(missing_drivers(api, api.objects["nodes", "n"], (make.EBS,))) == ([] if is_back else [make.EBS])


@pytest.mark.usefixtures("quick_polls")
@pytest.mark.parametrize(("slices", "answer"), [([], events.UpdateFailed), (resource_slice("n"), events.Updated)])
def test_a_node_is_back_only_once_its_devices_are_published_again(slices, answer):
    ready, answers = make.node("n", status={"conditions": [{"type": "Ready", "status": "True"}]}), []
    updater, state = SimpleNamespace(exclude_successors=set), SimpleNamespace(in_progress={}, successors={})
    drain = SimpleNamespace(simulator=SimpleNamespace(cluster=make.cluster_of(ready, slices)))
    updates = NodeUpdates(FakeApi(ready), updater, None, state, lambda: 0, answers.append)
    asyncio.run(updates.update(Update("n", "", (), "n", 60 if slices else 0.2, (DRIVER,)), drain))
    assert [type(each) for each in answers] == [answer]
