"""The `zone-age` strategy, as a baseline: a model of OpenShift's Machine Config Operator, stalls included."""

from berth.kube.objects.node import ZONE, Node
from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.vendor import Vendor


def by_zone_and_age(work: RemainingWork) -> list[str]:
    """Sorts by zone and then oldest first. Nodes with no zone go last."""
    nodes, names = work.drains.simulator.cluster.all(Node), work.names
    zones = {name: nodes[name].metadata.labels.get(ZONE) for name in names}
    return sorted(names, key=lambda name: (zones[name] is None, zones[name], nodes[name].created, name))


MACHINE_CONFIG_OPERATOR = Vendor(degraded_after=3600)
ZONE_AGE = Strategy("zone-age", by_zone_and_age, MACHINE_CONFIG_OPERATOR)
