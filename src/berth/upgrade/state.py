"""Where each node of a rollout stands, and which slots that leaves."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from berth.cluster.state import Cluster
from berth.disruption.drain import Drain
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import ZONE, Node
from berth.upgrade.pools import Pool, is_down


class Phase(Enum):
    PROVISIONING = auto()
    DRAINING = auto()
    UPDATING = auto()


@dataclass
class NodeInProgress:
    node: str
    pool: Pool
    zone: str | None
    surges: bool
    phase: Phase
    since: float  # when the phase began
    last_progress: float
    drain: Drain | None = None
    degraded: bool = False
    trial_until: float | None = None  # cordoned only to see whether that frees its budgets


class RolloutState:
    def __init__(self, cluster: Cluster, pools: list[Pool], cluster_cap: int, retire: bool) -> None:
        self._cluster = cluster
        self._pools = pools
        self._cluster_cap = cluster_cap
        self._retire = retire
        self.left = {name: pool for pool in pools for name in pool.targets}
        self.in_progress: dict[str, NodeInProgress] = {}
        self.failed: dict[str, Pool] = {}
        self.updated: list[str] = []
        self.down = {name for name, node in cluster.all(Node).items() if is_down(node)}

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, Node):
            self.down.discard(old.name)
        if isinstance(new, Node) and is_down(new):
            self.down.add(new.name)

    def start(self, node: str, surges: bool, now: float) -> NodeInProgress:
        zone = self._cluster.all(Node)[node].metadata.labels.get(ZONE)
        phase = Phase.PROVISIONING if surges else Phase.DRAINING
        entry = self.in_progress[node] = NodeInProgress(node, self.left.pop(node), zone, surges, phase, now, now)
        return entry

    def free_slots(self) -> "Slots":
        """Nodes that are down for any other reason count against the caps too."""
        out, surging = Counter[Pool](), Counter[Pool]()
        if others := self.down.difference(self.in_progress, self.failed, self.updated if self._retire else ()):
            out.update({pool: len(others.intersection(pool.members)) for pool in self._pools})
        out.update(self.failed.values())
        for entry in self.in_progress.values():
            (surging if entry.surges else out)[entry.pool] += 1 + entry.degraded
        return Slots(
            {pool: pool.max_unavailable - out[pool] for pool in self._pools},
            {pool: pool.max_surge - surging[pool] for pool in self._pools},
            self._cluster_cap - out.total(),
        )


@dataclass
class Slots:
    unavailable: dict[Pool, int]
    surge: dict[Pool, int]
    total: int  # a node whose successor is already there takes nothing from the cluster

    def open(self, pool: Pool) -> bool:
        return self.surge[pool] > 0 or (self.unavailable[pool] > 0 and self.total > 0)

    def take(self, pool: Pool, surges: bool) -> None:
        (self.surge if surges else self.unavailable)[pool] -= 1
        self.total -= not surges
