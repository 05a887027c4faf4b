"""Two upgrades that start together, each before the other has marked a node."""

import asyncio

import pytest

from berth.errors import ClusterError
from berth.upgrade.live.claims import claim_nodes
from berth.upgrade.live.owner import CLAIMED_BY, UpgradeId
from berth.upgrade.state import RolloutState
from tests import builders as make
from tests.upgrade.fake_api import FakeApi


def test_the_later_one_stops_and_takes_its_own_marks_back():
    api = FakeApi(make.node("a"), make.node("b"))
    nodes = list(make.typed(*api.objects.values()))

    def claim(upgrade, *names):
        state = RolloutState(targets={name: name for name in names}, started_at=0)
        asyncio.run(claim_nodes(api, upgrade, state, nodes, {}))

    claim(UpgradeId("ops", "june"), "a")
    with pytest.raises(ClusterError, match="Upgrade ops/june has just started on a"):
        claim(UpgradeId("dev", "july"), "a", "b")
    marks = [
        (node["metadata"]["annotations"].get(CLAIMED_BY), [taint["value"] for taint in node["spec"]["taints"]])
        for node in api.objects.values()
    ]
    assert marks == [("ops/june", ["june"]), (None, [])]
