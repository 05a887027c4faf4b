"""What the autoscaler asks of whoever drives it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from berth.disruption.drain import Drain
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroupStatus
from berth.kube.objects.pod import Pod
from berth.nodegroups.providers.pool import MachinePool
from berth.reason import Reason


class Grow(NamedTuple):
    pool: MachinePool
    pods_by_node: list[list[str]]  # a node with no pods is there to learn a limit from
    why: str


class Retire(NamedTuple):
    """Mark the Machines, and then lower the replicas. The drains' nodes must still be empty and cordoned."""

    pool: MachinePool
    machines: list[BaseMachine]
    replicas: int
    why: str
    drains: tuple[Drain, ...] = ()


class Release(NamedTuple):
    node: Node
    why: str


@dataclass
class Orders:
    statuses: dict[str, NodeGroupStatus] = field(default_factory=dict)  # those that changed, by group
    release: list[Release] = field(default_factory=list)
    unmark: list[tuple[MachinePool, BaseMachine]] = field(default_factory=list)
    grow: list[Grow] = field(default_factory=list)
    retire: list[Retire] = field(default_factory=list)
    soft_taint: dict[str, bool] = field(default_factory=dict)  # by node, whether pods should prefer others
    cordon: list[Node] = field(default_factory=list)
    evict: list[Pod] = field(default_factory=list)
    past_return: set[str] = field(default_factory=set)  # nodes whose Machine is marked or being deleted
    not_helped: dict[str, str] = field(default_factory=dict)  # by pod, why no node is added for it
    warnings: list[Reason] = field(default_factory=list)
    wake_at: datetime | None = None

    def wake_by(self, moment: datetime) -> None:
        self.wake_at = min(self.wake_at or moment, moment)
