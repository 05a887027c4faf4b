"""Each node's free resources and attach slots, as numpy arrays with one entry for each node row."""

import numpy as np

from berth.cluster.index.arrays import Ints
from berth.cluster.index.node_info import NodeInfo, SlotUse

UNLIMITED = 2**40
ALL_SPARE = 1000
_LARGEST = 2**63 - 1
_NO_USE = SlotUse()


def clamped(amount: int) -> int:
    """Limits an amount to the range of int64, which a sum of valid quantities can exceed."""
    return amount if -_LARGEST < amount < _LARGEST else _LARGEST if amount > 0 else -_LARGEST


def spare_share(info: NodeInfo) -> int:
    """The mean share of the node's CPU and memory that is free, up to ALL_SPARE."""
    cpu, memory = info.allocatable.get("cpu", 0), info.allocatable.get("memory", 0)
    free_cpu, free_memory = cpu - info.scored_cpu, memory - info.scored_memory
    shares = (free_cpu / cpu if free_cpu > 0 else 0) + (free_memory / memory if free_memory > 0 else 0)
    return int(shares * (ALL_SPARE / 2))


class DriverColumns:
    """For one CSI driver: which nodes list it, where it is not ready, and how many attach slots each node has free."""

    def __init__(self, driver: str, size: int) -> None:
        self._driver = driver
        self.listed = np.zeros(size, dtype=np.bool_)
        self.unlisted_on: set[int] = set()
        self.unready_on: set[int] = set()
        self.refusing_on: set[int] = set()
        self.free = np.zeros(size, dtype=np.int64)
        self.free_without_pods = np.zeros(size, dtype=np.int64)

    def write(self, info: NodeInfo) -> None:
        limits, row = info.attach_limits or {}, info.row
        limit, use = limits.get(self._driver), info.slots.get(self._driver, _NO_USE)
        limit = UNLIMITED if limit is None else limit
        self.listed[row] = self._driver in limits
        (self.unlisted_on.add if info.node and self._driver not in limits else self.unlisted_on.discard)(row)
        (self.unready_on.add if self._driver in info.unready_drivers else self.unready_on.discard)(row)
        (self.refusing_on.add if use.refused else self.refusing_on.discard)(row)
        self.free[row] = limit - use.taken
        self.free_without_pods[row] = limit - use.attached


class Columns:
    """The arrays of all resources and CSI drivers. Each is built when a pod first needs it."""

    def __init__(self, size: int, infos: dict[str, NodeInfo], offered: set[str]) -> None:
        self._size = size
        self._offered = offered
        self._infos = infos
        self._free: dict[str, Ints] = {}
        self._drivers: dict[str, DriverColumns] = {}
        self.known_drivers: set[str] = set()  # those that some node lists or has volumes of, or lately did
        self.reported = np.zeros(size, dtype=np.bool_)
        # Pairs of CPU and memory: 100 times what is free under scoring's default requests; what is requested; twice
        # what is allocatable, as divisors. Then the weights that leave out a resource which the node lacks.
        self.load = np.zeros((10, size))
        self.load[4:8] = 1
        self._load_rows = tuple(self.load[:4])
        self.spare = np.zeros(size, dtype=np.int16)  # the `spare_share`

    def free(self, resource: str) -> Ints:
        if resource not in self._free:
            if resource not in self._offered:  # not kept, since every column costs time at each change to a node
                return np.zeros(self._size, dtype=np.int64)
            column = self._free[resource] = np.zeros(self._size, dtype=np.int64)
            for info in self._infos.values():
                column[info.row] = clamped(info.free(resource))
        return self._free[resource]

    def driver(self, name: str) -> DriverColumns:
        if name not in self.known_drivers:
            name = ""  # all such drivers share one column, since a pod can name thousands
        if name not in self._drivers:
            columns = self._drivers[name] = DriverColumns(name, self._size)
            for info in self._infos.values():
                columns.write(info)
        return self._drivers[name]

    def forget_unused(self) -> None:
        """Drops the arrays of the resources and drivers that no node has."""
        self.known_drivers = {
            name for info in self._infos.values() for name in (*(info.attach_limits or ()), *info.slots)
        }
        self._drivers = {name: each for name, each in self._drivers.items() if name in self.known_drivers}
        self._free = {name: each for name, each in self._free.items() if name in self._offered}

    def write(self, info: NodeInfo) -> None:
        self.write_requests(info)
        self.known_drivers.update(info.attach_limits or (), info.slots)
        for columns in self._drivers.values():
            columns.write(info)
        self.reported[info.row] = info.attach_limits is not None
        cpu, memory = info.allocatable.get("cpu", 0), info.allocatable.get("memory", 0)
        self.load[4:, info.row] = (*(cpu or 1, memory or 1) * 2, *((0.5, 0.5) if cpu and memory else (1, 0)))

    def write_requests(self, info: NodeInfo) -> None:
        """The part of `write` that the requests of the node's pods can change."""
        row, allocatable, requested = info.row, info.allocatable, info.requested
        for resource, column in self._free.items():
            free = allocatable.get(resource, 0) - requested.get(resource, 0)
            column[row] = free if -_LARGEST < free < _LARGEST else clamped(free)
        load = self._load_rows
        load[0][row] = (allocatable.get("cpu", 0) - info.scored_cpu) * 100.0
        load[1][row] = (allocatable.get("memory", 0) - info.scored_memory) * 100.0
        load[2][row], load[3][row] = float(requested.get("cpu", 0)), float(requested.get("memory", 0))
        self.spare[row] = spare_share(info)
