"""The writes by which the Machine API actuator resizes a pool, and what it leaves behind when one fails."""

import asyncio
from types import SimpleNamespace

import pytest

from berth.autoscaler.live.machine_api import MachineApiActuator
from berth.nodegroups.group import find_groups
from berth.runtime.client.api import ApiError
from tests.builders import cluster_of
from tests.nodegroups.machines import CAPI, deployment, member
from tests.scheduling.cases import cases


class Pool:
    """A MachineDeployment with the Machines a and b, and a stand-in for the API server that has it."""

    def __init__(self, replicas_now=2, scale_fails_with=None, holds_lease=True):
        self.replicas_now, self.scale_fails_with, self.writes = replicas_now, scale_fails_with, []
        (self.group,) = find_groups(cluster_of(deployment(replicas=2), member("a"), member("b")))
        self.actuator = MachineApiActuator(SimpleNamespace(holds_lease=lambda: holds_lease), self)

    async def get(self, path):
        return {"metadata": {"resourceVersion": "7"}, "spec": {"replicas": self.replicas_now}}

    async def patch(self, path, body):
        if not path.endswith("/scale"):
            self.writes.append((path.rpartition("/")[2], body["metadata"]["annotations"][f"{CAPI}/delete-machine"]))
        elif self.scale_fails_with is not None:
            raise ApiError(self.scale_fails_with, "no")
        else:
            assert body["metadata"] == {"resourceVersion": "7"}
            self.writes.append(body["spec"]["replicas"])

    def delete_b(self):
        asyncio.run(self.actuator.delete_nodes(self.group.provided, [self.group.instances["b"]]))


def test_an_increase_raises_the_replicas():
    pool = Pool()
    asyncio.run(pool.actuator.increase(pool.group.provided, [None] * 3))
    assert pool.writes == [5]


def test_a_request_with_no_machine_is_cancelled_by_the_replicas_alone():
    pool = Pool()
    asyncio.run(pool.actuator.cancel_requests(pool.group.provided, [], 1))
    assert pool.writes == [1]


def test_a_machine_is_annotated_before_the_replicas_are_lowered():
    pool = Pool()
    pool.delete_b()
    assert pool.writes == [("b", "berth"), 1]


@cases(
    "fault, annotation",
    {
        "the replicas have changed": ({"replicas_now": 3}, None),
        "the lease is lost": ({"holds_lease": False}, None),
        "the write is refused": ({"scale_fails_with": 403}, None),
        "the write gets no answer": ({"scale_fails_with": 0}, "berth"),
        "the server fails": ({"scale_fails_with": 500}, "berth"),
    },
)
def test_the_annotation_stays_only_if_the_replicas_may_have_been_lowered(fault, annotation):
    pool = Pool(**fault)
    with pytest.raises(ApiError):
        pool.delete_b()
    assert dict(pool.writes) == {"b": annotation}
