"""Counts the nodes that are out of service against the caps of their pools and of the cluster."""

from collections import Counter
from dataclasses import dataclass

from berth.disruption.policy import Fate
from berth.upgrade.pools import Pool
from berth.upgrade.state import RolloutState


@dataclass
class Slots:
    """How many more nodes may start, by the name of their pool."""

    unavailable: dict[str, int]
    surge: dict[str, int]
    total: int  # a node whose successor has joined already takes nothing from the cluster

    def open(self, pool: Pool) -> bool:
        return self.surge[pool.name] > 0 or (self.unavailable[pool.name] > 0 and self.total > 0)

    def take(self, pool: Pool, fate: Fate) -> None:
        (self.surge if fate is Fate.SURGED else self.unavailable)[pool.name] -= 1
        self.total -= fate is not Fate.SURGED


def free_slots(state: RolloutState, pools: list[Pool], cluster_cap: int, down: dict[str, str], retire: bool) -> Slots:
    """`down` has the pool of each node that is cordoned or not ready. Those count too, whoever caused it."""
    successors = (entry.update.successor for entry in state.in_progress.values() if entry.update)
    others = down.keys() - state.in_progress.keys() - {*successors, *(state.updated if retire else ())}
    out, surging = Counter(down[name] for name in others), Counter[str]()
    for entry in state.in_progress.values():
        (surging if entry.fate is Fate.SURGED else out)[entry.pool] += 1 + entry.degraded
    return Slots(
        {pool.name: pool.max_unavailable - out[pool.name] for pool in pools},
        {pool.name: pool.max_surge - surging[pool.name] for pool in pools},
        cluster_cap - out.total(),
    )
