"""A 429 or a 500 says nothing of a node, a member or a feature. Each of these outlasts the client's own retries."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest
from prometheus_client import REGISTRY

from berth.cluster.state import Cluster
from berth.config.run import PlacementSettings
from berth.errors import ClusterError
from berth.fleet.live.applier import Applier
from berth.fleet.live.controller import Placement
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.limits.live import controller as limits
from berth.runtime.client.access import check_reads
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.informer.custom_kinds import served_versions
from berth.runtime.lease import Lease, LeaseTiming
from berth.upgrade.events import Updated
from berth.upgrade.instructions import Update
from berth.upgrade.live.node_update import NodeUpdates
from berth.upgrade.live.updaters.command import CommandUpdater
from berth.upgrade.live.updaters.drain_only import DrainOnlyUpdater
from berth.upgrade.live.updaters.machines import MachineUpdater
from berth.upgrade.live.updaters.mco import MachineConfigUpdater
from berth.upgrade.state import RolloutState
from tests import builders as make

MCO = "machineconfiguration.openshift.io/"
NODE = make.node(
    "n",
    meta={"resourceVersion": "1", "annotations": {f"{MCO}currentConfig": "new", f"{MCO}state": "Done"}},
    status={"nodeInfo": {"bootID": "new"}, "conditions": [{"type": "Ready", "status": "True"}]},
)
passing = pytest.mark.parametrize("status", [429, 500])


class Client:
    """Gives its answers in turn, and the last for good. A number is a refusal."""

    context = SimpleNamespace(name="member", namespace="default")

    def __init__(self, *answers):
        self.answers, self.calls = answers, 0

    async def get(self, *_, **__):
        answer, self.calls = self.answers[min(self.calls, len(self.answers) - 1)], self.calls + 1
        await asyncio.sleep(0)
        if isinstance(answer, int):
            raise ApiError(answer, "not now")
        return answer

    async def request(self, *_, **__):
        return msgspec.json.encode(await self.get())

    create = patch = delete = get
    read, find = ApiClient.read, ApiClient.find


def controller_context(client, **settings):
    (current := asyncio.Event()).set()
    cache = SimpleNamespace(cluster=Cluster(), current=current, assumptions=SimpleNamespace(listeners=[]))
    return SimpleNamespace(client=client, cache=cache, settings=SimpleNamespace(**settings), holds_lease=lambda: True)


async def lead_until_called(controller, client, times):
    leading = asyncio.create_task(controller.lead())
    while client.calls < times and not leading.done():
        await asyncio.sleep(0.01)
    leading.cancel()
    await asyncio.wait([leading])
    assert leading.cancelled(), leading.exception()


@passing
def test_an_upgrade_goes_on_waiting_for_its_lease(status):
    client = Client(status, 404)
    asyncio.run(Lease(client, "default", "upgrade", LeaseTiming(retry=0.01)).await_vacancy())
    assert client.calls == 2


async def confirmed():
    pass


@passing
def test_a_node_is_updated_although_it_could_not_be_read_at_first(status):
    client, answers = Client(status, NODE), []
    updates = NodeUpdates(client, DrainOnlyUpdater(), None, RolloutState(targets={}, started_at=0), int, answers.append)
    asyncio.run(updates.update(Update("n", "", (), "n", 60), None))
    assert answers[-1] == Updated(0, "n")


@passing
def test_the_exec_updater_asks_again_whether_the_node_has_rebooted(status):
    updater = CommandUpdater(Client(NODE, NODE, status, NODE), "false", True, "june", print)
    assert asyncio.run(updater.update("n", "old", confirmed)) == "n"


@passing
def test_the_mco_updater_writes_again(status):
    updater = MachineConfigUpdater(Client(NODE, NODE, status, NODE), {}, print)
    assert asyncio.run(updater.update("n", "new", confirmed)) == "n"


@passing
def test_the_machine_updater_deletes_again(status):
    successor = {"metadata": {"uid": "new"}, "status": {"nodeRef": {"name": "m"}}}
    client = Client(status, 404, {"items": [successor]})
    mark = '{"namespace": "default", "machine": "n", "uid": "old", "deployment": "g", "siblings": ["old"]}'
    assert asyncio.run(MachineUpdater(client, client, "").update("n", mark, confirmed)) == "m"


@passing
def test_a_new_placement_leader_keeps_trying_to_read_the_hub(status):
    client = Client(status)
    controller = Placement(controller_context(client, placement=PlacementSettings("hub", "hub", False, False, 0.01)))
    asyncio.run(lead_until_called(controller, client, 2))


def test_a_server_that_is_starting_has_not_lost_its_kinds():
    own_group = {"name": "apiregistration.k8s.io", "versions": [{"groupVersion": "apiregistration.k8s.io/v1"}]}
    with pytest.raises(ApiError) as raised:
        asyncio.run(served_versions(Client({"groups": [own_group]})))
    assert raised.value.inconclusive


def test_a_member_that_throttles_has_not_refused_the_manifest():
    order = SimpleNamespace(
        namespace="team", account="", objects={"v1 ConfigMap c": make.manifest("v1", "ConfigMap", "c")}
    )
    with pytest.raises(ApiError):
        asyncio.run(Applier(Client(429), lambda: True).carry_out(order, lambda _: False))


@passing
def test_limits_stay_native_when_a_later_probe_fails(status, monkeypatch):
    monkeypatch.setattr(limits, "_PROBE_SECONDS", 0.01)
    client = Client({"template": {"spec": {"resources": {"limits": {}}}}}, status)
    asyncio.run(
        lead_until_called(limits.Limits(controller_context(client, limits_mode="auto", namespace="")), client, 3)
    )
    assert REGISTRY.get_sample_value("berth_limits_native") == 1


@passing
def test_the_check_of_rights_stops_an_upgrade_only_for_a_refusal(status):
    with pytest.raises(ClusterError, match=r"The upgrade cannot read pods: not now$"):
        asyncio.run(check_reads(Client(status, 403), "upgrade", [Node, Pod], tolerant=True))
