"""The `zone-by-zone` strategy: never nodes of two zones at once, across all pools."""

from berth.disruption.drain_simulator import DrainSimulator
from berth.kube.objects.node import ZONE, Node
from berth.upgrade.strategies.fastest import scarcest_first
from berth.upgrade.strategies.strategy import Strategy


def by_zone(simulator: DrainSimulator, names: list[str]) -> list[str]:
    nodes = simulator.cluster.all(Node)
    return sorted(scarcest_first(simulator, names), key=lambda name: nodes[name].metadata.labels.get(ZONE, ""))


ZONE_BY_ZONE = Strategy("zone-by-zone", by_zone, one_zone_at_a_time=True)
