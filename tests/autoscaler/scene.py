"""Runs the autoscaler's decisions as a few synchronous steps, and reads their orders."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from berth.autoscaler.decider import Autoscaler
from berth.config.autoscaler import AutoscalerSettings
from berth.kube.objects.node_group import NodeGroup
from tests import builders as make
from tests.nodegroups.machines import CAPI, deployment, member

START = datetime(2026, 1, 1, tzinfo=UTC)
NEW = {"uid": "u", "creationTimestamp": START.isoformat()}
HELD = {"meta": {"annotations": {"berth.dev/held-by": "autoscaler"}}, "unschedulable": True}
MARKED = {"annotations": {f"{CAPI}/delete-machine": "berth"}}


class Scene:
    def __init__(self, *objects, **settings):
        self.cluster = make.cluster_of(*objects)
        self.settings = AutoscalerSettings(**{"batch_window": 0} | settings)
        self.restart()

    def restart(self):
        self.autoscaler = Autoscaler(self.cluster, self.settings)

    def put(self, *objects):
        for found in make.typed(*objects):
            self.cluster.upsert(found)

    def at(self, seconds, other_autoscaler=None):
        orders = self.autoscaler.step(START + timedelta(seconds=seconds), other_autoscaler)
        for name, status in orders.statuses.items():
            stored = (
                self.cluster.get(NodeGroup, name)
                or make.typed(make.manifest("berth.dev/v1alpha1", "NodeGroup", name))[0]
            )
            self.cluster.upsert(replace(stored, status=status))
        return orders


def unschedulable(count, reason="Unschedulable", prefix="p", **spec):
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
    return [make.pod(f"{prefix}{n}", status=status, **{"cpu": 1} | spec) for n in range(count)]


def replica(name, on, **spec):
    return make.pod(name, on, {"app": "web"}, make.owner("ReplicaSet", "web"), **spec)


def increased(orders):
    return {each.group.name: len(each.nodes) for each in orders.increase}


def removed(orders):
    """The Machines that each deletion or cancellation names, and the replicas that it leaves."""
    return [
        (names(each.instances), each.group.provided.target_size - orders.nodes_removed_from(each.group.name))
        for each in (*orders.cancel_requests, *orders.delete)
    ]


def names(instances):
    return [each.ref.rpartition("/")[2] for each in instances]


def uncordoned(orders):
    return [each.node.name for each in orders.uncordon]


def two_nodes(*more, a=None, **settings):
    return Scene(
        deployment(replicas=2), member("a", **a or {}), member("b"), replica("q", "b", cpu=2), *more, **settings
    )
