"""The placement controller keeps nothing of the workloads and members that have gone."""

import asyncio
from types import SimpleNamespace

import msgspec

from berth.fleet.delivery import Order
from berth.fleet.live.applier import Applier
from berth.fleet.live.hub_reader import HubReader
from berth.fleet.live.link import Link
from berth.fleet.live.resources import Resource, Resources
from berth.runtime.client import exec_plugin
from berth.runtime.client.login import Login
from tests import builders as make
from tests.fleet import hubs
from tests.memory.growth import Growth
from tests.runtime.logins import kubeconfig, login, plugin
from tests.upgrade.fake_api import until

ROUNDS = 24


async def find_resource(_, group, kind, api_version=None):
    return Resource("v1", f"{kind.lower()}s", True)


def test_a_link_whose_workloads_go_without_an_order_to_remove_their_objects(monkeypatch):
    appliers, patched = [], []

    async def find(path):
        return None if "/configmaps/" in path else {"metadata": {}}

    async def request(_method, path, body, *_):
        patched.append(path)
        return msgspec.json.encode(body | {"metadata": {"resourceVersion": "1"}})

    async def churn():
        link = Link(None, SimpleNamespace(resync=60), lambda: True, lambda: None)
        client, growth = SimpleNamespace(find=find, request=request), Growth(link, appliers)
        delivering = asyncio.create_task(link._deliver(client, asyncio))
        for name in map(str, range(ROUNDS)):
            objects = {f"v1 ConfigMap {name}": make.manifest("v1", "ConfigMap", name, meta={"annotations": {}})}
            link.give({name: Order("team", name, "", objects, frozenset(), frozenset())})
            await until(lambda: link.reports)
            growth.note()
        delivering.cancel()
        return growth.found()

    monkeypatch.setattr(Resources, "find", find_resource)
    monkeypatch.setattr("berth.fleet.live.link.Applier", lambda *given: appliers.append(Applier(*given)) or appliers[0])
    assert (asyncio.run(churn()), len(patched)) == ({}, ROUNDS)


def test_the_objects_of_a_namespace_in_which_some_workload_always_waits_for_its_turn(monkeypatch):
    listed, fetched = [], []

    async def get(path):
        fetched.append(path.rpartition("/")[2])
        return hubs.secret(fetched[-1])

    async def list_hub(_):
        return [document for _, document in listed]

    monkeypatch.setattr(Resources, "find", find_resource)
    monkeypatch.setattr(HubReader, "_listed", list_hub)
    reader = HubReader(SimpleNamespace(get=get), hubs.ADMIN, hubs.ADMIN, resync=60)
    growth, turns = Growth(reader), SimpleNamespace(defer=lambda *_: {f"{hubs.TEAM}/waits"})
    for number in range(ROUNDS):
        monkeypatch.setattr("berth.fleet.live.hub_reader.time", SimpleNamespace(monotonic=lambda at=number * 3600: at))
        listed[:] = hubs.documents(hubs.policy(), hubs.workload(name="waits"), hubs.workload(f"s{number}"))
        asyncio.run(reader.read(print, turns))
        assert f"s{number}" in fetched
        growth.note()
    assert growth.found() == {}


def test_the_expired_login_of_another_cluster(tmp_path, monkeypatch):
    lasting = Login("lasting")
    monkeypatch.setattr(exec_plugin, "_logins", {b"expired": Login("old", 100, obtained_at=0), b"lasting": lasting})
    login(kubeconfig(tmp_path / "config", "a", user=plugin("")))
    assert [each.token for each in exec_plugin._logins.values()] == ["lasting", "minted"]
