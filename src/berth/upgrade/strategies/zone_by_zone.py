"""Never two zones at once, across all pools."""

from berth.kube.objects.node import ZONE, Node
from berth.upgrade.drain_simulator import LookAhead
from berth.upgrade.strategies.fastest import scarcest_first
from berth.upgrade.strategies.strategy import Profile


def by_zone(ahead: LookAhead, names: list[str]) -> list[str]:
    nodes = ahead.cluster.all(Node)
    return sorted(scarcest_first(ahead, names), key=lambda name: nodes[name].metadata.labels.get(ZONE, ""))


ZONE_BY_ZONE = Profile("zone-by-zone", by_zone, one_zone_at_a_time=True)
