"""The `zone-by-zone` strategy: never nodes of two zones at once, across all pools."""

from berth.kube.objects.node import ZONE, Node
from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.strategies.fastest import longest_first
from berth.upgrade.strategies.strategy import Strategy


def by_zone(work: RemainingWork) -> list[str]:
    nodes = work.drains.simulator.cluster.all(Node)
    return sorted(longest_first(work), key=lambda name: nodes[name].metadata.labels.get(ZONE, ""))


ZONE_BY_ZONE = Strategy("zone-by-zone", by_zone, one_zone_at_a_time=True, moves_slow_pods_once=True)
