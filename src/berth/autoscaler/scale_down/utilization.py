"""How much of a node is used by the pods that would need another if it went."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from berth.cluster.devices.shares import device_shares
from berth.cluster.index.arrays import Mask
from berth.cluster.state import Cluster
from berth.disruption.placeholders import is_expendable
from berth.kube.objects.pod import Pod


class Utilization(NamedTuple):
    """DaemonSet and expendable pods do not count."""

    share: float  # the largest in use of any resource, attach slots or devices
    requests: dict[str, int]


class Utilizations:
    """Gives each node's utilization, for as long as no pod changes."""

    def __init__(self, cluster: Cluster, replaced: Iterable[list[Pod]]) -> None:
        """`replaced` are the cluster's `replaced_runs`."""
        self._cluster = cluster
        self._counted = {id(pod) for run in replaced if not is_expendable(run[0]) for pod in run}

    def of(self, node: str) -> Utilization:
        info, counted = self._cluster.nodes.infos[node], self._counted
        asked = dict(info.requested)
        for pod in [pod for pod in info.pods.values() if id(pod) not in counted]:
            for name, amount in pod.shape.requests.items():
                asked[name] -= amount
        asked = {name: amount for name, amount in asked.items() if amount}
        shares = [amount / info.allocatable[name] for name, amount in asked.items() if info.allocatable.get(name)]
        limits = (info.attach_limits or {}).items()
        shares += [info.slots[driver].taken / limit for driver, limit in limits if limit and driver in info.slots]
        shares += device_shares(self._cluster, node, (pod for pod in info.pods.values() if id(pod) in counted)).values()
        return Utilization(min(max(shares, default=0), 1), asked)


class FreeInTotal:
    """What the open nodes have free, summed, as if pods could be split and had no other rules."""

    def __init__(self, cluster: Cluster, open_nodes: Mask, utilizations: Iterable[Utilization]) -> None:
        nodes, resources = cluster.nodes, {name for utilization in utilizations for name in utilization.requests}
        self._infos = nodes.infos
        self._by_row = {name: np.maximum(nodes.columns.free(name), 0) * open_nodes for name in resources}
        self._free = Counter({name: sum(free.tolist()) for name, free in self._by_row.items()})

    def remove(self, node: str, utilization: Utilization) -> bool:
        """Takes the node away and its pods' requests from the rest, unless those could not hold them."""
        row = self._infos[node].row
        lost = {name: free.item(row) + utilization.requests.get(name, 0) for name, free in self._by_row.items()}
        if fits := all(amount <= self._free[name] for name, amount in lost.items()):
            self._free.subtract(lost)
        return fits
