"""Orders the nodes that have yet to start: by their berth.dev/upgrade-order, and then as the strategy says."""

from collections import defaultdict
from itertools import chain

from berth.errors import InputError
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.strategies.strategy import Strategy

_ORDER = "berth.dev/upgrade-order"
_TIERS = {None: 0, "early": -1, "late": 1}
_ALWAYS_AFRESH = 50  # nodes
_STALE_SHARE = 0.02


def _written_order(node: Node) -> str | None:
    return node.metadata.annotations.get(_ORDER, node.metadata.labels.get(_ORDER))


def check_order(node: Node) -> None:
    if _written_order(node) not in _TIERS:
        raise InputError(f"{node.ref}: {_ORDER} must be early or late")


def tier(node: Node) -> int:
    """-1 for an early node, 1 for a late one, or 0. A value that is mistyped while an upgrade runs counts as none."""
    return _TIERS.get(_written_order(node), 0)


class Ranking:
    """Sorts again only once a share of the nodes has started, so that a start costs the same at any size."""

    def __init__(self, drains: DrainTimes, strategy: Strategy) -> None:
        self.drains, self._strategy = drains, strategy
        self.work = RemainingWork(drains, [])  # as of the last sorting
        self._tiers: list[list[str]] = []
        self._ranked: set[str] = set()

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, Node) and isinstance(new, Node) and tier(old) != tier(new):
            self._ranked = set()

    def of(self, names: set[str]) -> list[str]:
        return list(chain.from_iterable(self.by_tier(names)))

    def by_tier(self, names: set[str]) -> list[list[str]]:
        """The early nodes, the ordinary ones and the late ones, of those that there are. Each list is in order."""
        gone = len(self._ranked) - len(names)
        if len(names) <= _ALWAYS_AFRESH or gone >= _STALE_SHARE * len(names) or not names <= self._ranked:
            nodes, tiers = self.drains.simulator.cluster.all(Node), defaultdict(list)
            self.work = RemainingWork(self.drains, sorted(names))
            for name in self._strategy.order(self.work):
                tiers[0 if self._strategy.vendor else tier(nodes[name])].append(name)
            self._tiers, self._ranked = [tiers[each] for each in sorted(tiers)], names
        return [left for each in self._tiers if (left := list(filter(names.__contains__, each)))]
