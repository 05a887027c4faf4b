"""The simulator must not strand a pod or a node when its watches lag, or a node vanishes."""

import asyncio
import json
from datetime import UTC, datetime
from types import SimpleNamespace

from berth.kube.objects.node import Node
from berth.kube.objects.storage import SELECTED_NODE
from berth.runtime.client.api import ApiError
from berth.sandbox.cloud import Cloud
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.machines import Machines
from berth.sandbox.settings import Delays
from tests import builders as make
from tests.live.stage import csi_node
from tests.nodegroups import machines


class Server:
    """Has at most one node, and keeps what is written."""

    def __init__(self, node=None):
        self.node, self.writes = node, []

    async def request(self, *_):
        if self.node is None:
            raise ApiError(404, "not found")
        return json.dumps(self.node).encode()

    async def create(self, path, body=None):
        self.writes.append((path, body))

    patch = delete = create


def writes_for_a_claim_on_an_unseen_node(server):
    (claim,) = make.typed(make.claim("default/c", meta={"resourceVersion": "7", "annotations": {SELECTED_NODE: "n"}}))
    (action,) = Cloud(server, make.cluster_of(make.storage_class()), Delays()).claim_chores(claim)
    asyncio.run(action.do())
    return server.writes


def test_a_claim_whose_node_is_gone_goes_back_to_the_scheduler():
    ((_, patch),) = writes_for_a_claim_on_an_unseen_node(Server())
    assert patch == {"metadata": {"resourceVersion": "7", "annotations": {SELECTED_NODE: None}}}


def test_a_claim_is_provisioned_on_a_node_that_the_watch_has_not_shown_yet():
    ((path, volume),) = writes_for_a_claim_on_an_unseen_node(Server(make.node("n", zone="b")))
    assert path == "/api/v1/persistentvolumes"
    assert volume["spec"]["nodeAffinity"] == {"required": make.in_values(make.ZONE, "b")}


def test_a_driver_that_restarts_twice_in_a_row_is_due_to_register_twice():
    def due_at(version):
        emptied = make.csi_node("n", drivers={}) | {"metadata": {"name": "n", "resourceVersion": version}}
        cluster = make.cluster_of(csi_node("n", 2), emptied)
        return {each.identity for each in Kubelets(Server(), cluster, Delays()).actions(cluster.get(Node, "n"), [])}

    assert [identity[0] for identity in due_at("3") - due_at("1")] == ["drivers"]


def test_a_deleted_machine_takes_along_a_node_that_it_had_not_recorded_yet():
    (machine,) = make.typed(machines.machine("m", meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}))
    server, cache = Server(), SimpleNamespace(cluster=make.cluster_of())
    asyncio.run(Machines(server, cache, Delays())._tend(machine, {}, None, datetime.now(UTC)))
    assert server.writes[0] == ("/api/v1/nodes/m", None)
