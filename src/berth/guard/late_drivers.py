"""Estimates whether the nodes that still lack a CSI driver will hold the pods that wait for them."""

from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from berth.cluster.driver_health import drivers_served_by
from berth.cluster.index.arrays import Mask
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.kube.objects.node import INSTANCE_TYPE
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins.node_volume_limits import needs

_Shares = defaultdict[str, NDArray[np.float64]]
_ROUNDING = 1e-9


class LateDrivers:
    """Sums what waiting pods ask of the nodes that lack their drivers. Make a new one after each change."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes = nodes = cluster.nodes
        # Each pod is divided evenly among the nodes that it waits for.
        self._requests: _Shares = defaultdict(lambda: np.zeros(nodes.size))
        self._volumes: _Shares = defaultdict(lambda: np.zeros(nodes.size))
        self._peers = np.zeros(nodes.size, dtype=np.int64)  # how many nodes its pods are divided among
        self._drivers: set[str] = set()

    def add(self, state: CycleState, awaited: Mask, fits_elsewhere: bool) -> None:
        """Counts a pod that would fit on the `awaited` nodes if they had its drivers."""
        needed, count = needs(state), np.count_nonzero(awaited)
        self._drivers.update(needed)
        if fits_elsewhere or not count:
            return
        share = awaited / count
        self._peers = np.maximum(self._peers, awaited * count)
        for resource, amount in state.shape.requests.items():
            self._requests[resource] += share * float(amount)
        for driver, need in needed.items():
            self._volumes[driver] += share * need.slots

    def are_too_few(self, info: NodeInfo) -> bool:
        """Whether the cluster must grow even if this node and its peers get their drivers.

        Once they are tainted, an autoscaler adds nodes for the requests of all the waiting pods, also of those that
        would have fitted. So the nodes that are missing must be as many as it would add, or as many as are late.
        """
        row, late = info.row, int(self._peers[info.row])

        def nodes_for(loads: list[float]) -> float:
            return float(np.ceil(late * max(loads, default=0) - _ROUNDING))

        by_requests = nodes_for([each[row] / max(info.free(name), 1) for name, each in self._requests.items()])
        by_slots = nodes_for([each[row] / self._expected_slots(info, name) for name, each in self._volumes.items()])
        return late > 0 and max(by_requests, by_slots) - late >= min(by_requests, late)

    def will_not_come(self, info: NodeInfo) -> bool:
        """Whether the node lacks a driver that runs as a pod on other nodes, and has no such pod itself."""
        here = {driver for pod in info.csi_plugins.values() for driver in drivers_served_by(pod)}
        lacking = self._drivers - info.working_drivers - here
        return bool(lacking) and lacking <= self._run_as_pods and not here & self._drivers & info.unready_drivers

    @cached_property
    def _run_as_pods(self) -> set[str]:
        plugins = (pod for info in self._nodes.infos.values() for pod in info.csi_plugins.values())
        return {driver for pod in plugins for driver in drivers_served_by(pod)}

    def _expected_slots(self, info: NodeInfo, driver: str) -> float:
        """The free slots that the node should have, by its own limit or else by its instance type's highest."""
        limits = info.attach_limits or {}
        limit = limits[driver] if driver in limits else self._highest_limits.get((_instance_type(info), driver))
        use = info.slots.get(driver)
        return np.inf if limit is None else max(limit - (use.taken if use else 0), 1)

    @cached_property
    def _highest_limits(self) -> dict[tuple[str, str], float]:
        highest: dict[tuple[str, str], float] = {}
        for info in self._nodes.infos.values():
            for driver, limit in (info.attach_limits or {}).items():
                key = (_instance_type(info), driver)
                highest[key] = max(highest.get(key, 0), np.inf if limit is None else limit)
        return highest


def _instance_type(info: NodeInfo) -> str:
    return info.node.metadata.labels.get(INSTANCE_TYPE, "") if info.node else ""
