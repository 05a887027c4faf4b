"""What the waiting pods need and each template offers, and an estimate of which gives the most for its cost."""

from collections import Counter
from collections.abc import Callable
from itertools import compress, islice

import numpy as np

from berth.autoscaler.scale_up.costs import node_costs, node_sizes
from berth.autoscaler.scale_up.equivalence import Amounts, EquivalenceClass, Sorter
from berth.autoscaler.scale_up.probe import probe_nodes
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.index.arrays import Floats, Mask
from berth.cluster.index.columns import UNLIMITED
from berth.cluster.index.memo import Memo
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.template import Template
from berth.progress import Progress
from berth.scheduling.queue_sort import queue_key

_LOOK_AHEAD = 64  # sorts of pod


class PodGroups:
    """Its places are the templates, and then the nodes that are on their way."""

    def __init__(
        self,
        cluster: Cluster,
        builder: NodeBuilder,
        templates: list[Template],
        pods: list[Pod],
        scale_up_plan: ScaleUpPlan,
        progress: Progress,
    ) -> None:
        self.templates = templates
        self.arrivals = sorted(scale_up_plan.booting)
        self.sort_of: dict[str, int] = {}  # by pod
        numbers: dict[EquivalenceClass, int] = {}
        with probe_nodes(cluster, builder, templates, set()) as probes:
            rows = probes + [cluster.nodes.infos[name].row for name in self.arrivals]
            sorter = Sorter(cluster, pods, rows, len(templates))
            for done, pod in enumerate(sorted(pods, key=queue_key)):
                progress("Matching pods to groups", done, len(pods))
                self.sort_of[pod.key] = numbers.setdefault(sorter.sort_of(pod), len(numbers))
            self.sorts = list(numbers)
            self._resources = sorted({name for sort in self.sorts for name, _ in sort.requests})
            self._drivers = sorted({name for sort in self.sorts for name, _ in sort.slots})
            columns = cluster.nodes.columns
            slots = [columns.driver(name).free[rows] for name in self._drivers]
            room = [columns.free(name)[rows] for name in self._resources]
            room += [np.where(free > UNLIMITED // 2, np.inf, free) for free in slots]
        self.room: Floats = np.array(room, dtype=np.float64).clip(min=0).T  # by place, then dimension
        self.amounts = np.array([self.in_dimensions(sort.requests, sort.slots) for sort in self.sorts])
        self.suits: Mask = np.array([np.frombuffer(sort.suits, np.bool_) for sort in self.sorts])
        self._suits, self._room = self.suits[:, : len(templates)], self.room[: len(templates)]
        self.candidates: Mask = self._suits.any(axis=0) & np.array([scale_up_plan.can_grow(each) for each in templates])
        self.sizes, self.costs = node_sizes(templates), node_costs(templates, self.candidates)
        scale = self._room.max(axis=0, initial=1, where=np.isfinite(self._room))
        scale[np.isinf(self._room).all(axis=0)] = np.inf
        self._bulk: list[float] = (self.amounts / scale).sum(axis=1).tolist()
        self._choices: list[int] = self._suits.sum(axis=1).tolist()
        self._estimates = Memo(64)
        self.pods = sorted(pods, key=self._hardest_first)
        self.start_over()

    def in_dimensions(self, requests: Amounts, slots: Amounts) -> list[float]:
        asked, attached = dict(requests), dict(slots)
        amounts = [asked.get(name, 0) for name in self._resources] + [attached.get(name, 0) for name in self._drivers]
        return list(map(float, amounts))

    def start_over(self) -> None:
        self._waiting = Counter(self.sort_of[pod.key] for pod in self.pods)

    def _hardest_first(self, pod: Pod) -> tuple[object, ...]:
        """A booting node's DaemonSet pods get their room before any other pod, as they do on a new node."""
        sort = self.sort_of[pod.key]
        return not pod.pinned_to, -pod.shape.priority, self._choices[sort], -self._bulk[sort], queue_key(pod)

    def settle(self, pod: Pod) -> None:
        """Call once for each pod, when its first turn is over."""
        sort = self.sort_of[pod.key]
        self._waiting[sort] -= 1
        if self._waiting[sort] <= 0:
            del self._waiting[sort]

    def suitable(self, pod: Pod) -> tuple[Template, ...]:
        return tuple(compress(self.templates, self.sorts[self.sort_of[pod.key]].suits))

    def best_templates(self, pod: Pod, is_open: Callable[[Template], bool], added: Counter[Template]) -> list[Template]:
        """By cost for what the node would take.

        Ties go to the smaller node, and then to the template with the fewest nodes, which keeps zones level.
        """
        templates, sort = self.templates, self.sort_of[pod.key]
        candidates = [index for index in np.flatnonzero(self._suits[sort]).tolist() if is_open(templates[index])]
        if len(candidates) > 1:
            costs = self.costs[candidates]
            cost_per_bulk = (costs / self._filled(sort, candidates)).round(9)
            nodes = np.array([len(templates[index].members) + added[templates[index]] for index in candidates])
            order = np.lexsort((nodes, self.sizes[candidates], costs, cost_per_bulk))
            candidates = [candidates[position] for position in order]
        return [templates[index] for index in candidates]

    def _filled(self, first: int, candidates: list[int]) -> Floats:
        """How much of what waits one node of each candidate would take."""
        ahead = dict(islice(self._waiting.items(), _LOOK_AHEAD))
        # The estimate changes with this sort's count only once a node could take all that are left.
        asked = self.amounts[first] > 0
        fitting = (self._room[candidates][:, asked] / self.amounts[first, asked]).min(axis=1).max()
        counts = {first: 0} | ahead | {first: min(max(1, self._waiting[first]), int(fitting))}
        return self._estimates((*counts.items(), *candidates), lambda: self._fill(counts, candidates))

    def _fill(self, counts: dict[int, int], candidates: list[int]) -> Floats:
        sorts = list(counts)
        room, filled = self._room[candidates], np.zeros(len(candidates))
        amounts, open_to = self.amounts[sorts], self._suits[np.ix_(sorts, candidates)]
        while True:
            open_to &= (amounts[:, None] <= room).all(axis=2)
            position = int(open_to.any(axis=1).argmax())
            if not open_to[position].any():
                return filled.clip(min=1e-12)
            sort, asked = sorts[position], amounts[position] > 0
            most = 1 if self.sorts[sort].one_per_node else counts[sort]
            count = np.minimum(np.floor((room[:, asked] / amounts[position, asked]).min(axis=1)), most)
            count *= open_to[position]
            room -= count[:, None] * amounts[position]
            filled += count * self._bulk[sort]
            amounts, open_to, sorts = amounts[position:], open_to[position:], sorts[position:]
            open_to[0] = False
