"""Estimates which template gives the waiting pods the most for its cost. The engine checks every choice."""

from collections import Counter
from collections.abc import Callable
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Floats
from berth.cluster.state import Cluster
from berth.fit.engine import RULES_OF_THE_NODE, evaluate
from berth.kube.pod import Pod
from berth.progress import Progress
from berth.scale.builder import NodeBuilder
from berth.scale.probe import probe_nodes, slots_needed
from berth.scale.templates import Template
from berth.schedule.queue import queue_key

_LOOK_AHEAD = 64  # sorts of pod
_PLENTY_OF_SLOTS = 1000
_NOT_WHAT_IS_PAID_FOR = ("pods", "ephemeral-storage", "hugepages-", "attachable-volumes-")


class _Sort(NamedTuple):
    """Pods that are alike as far as the choice of a node goes."""

    requests: tuple[tuple[str, int], ...]
    slots: tuple[tuple[str, int], ...]
    suits: tuple[bool, ...]  # by template
    one_per_node: bool


class Demand:
    def __init__(
        self, cluster: Cluster, builder: NodeBuilder, templates: list[Template], pods: list[Pod], progress: Progress
    ) -> None:
        self._templates = templates
        self._sort_of: dict[str, _Sort] = {}
        with probe_nodes(cluster, builder, templates, set()) as rows:
            for done, pod in enumerate(pods):
                progress("Matching pods to groups", done, len(pods))
                self._sort_of[pod.key] = _Sort(
                    tuple(pod.shape.requests.items()),
                    tuple(slots_needed(cluster, pod).items()),
                    tuple(evaluate(cluster, pod, RULES_OF_THE_NODE).feasible[rows].tolist()),
                    bool(pod.shape.host_ports)
                    or any(term.forbids and cluster.pods.selects(term.query, pod) for term in pod.shape.terms),
                )
            sorts = dict.fromkeys(self._sort_of.values())
            resources = sorted({name for sort in sorts for name, _ in sort.requests})
            drivers = sorted({name for sort in sorts for name, _ in sort.slots})
            columns = cluster.nodes.columns
            room = [columns.free(name)[rows] for name in resources]
            room += [columns.driver(name).free[rows].clip(max=_PLENTY_OF_SLOTS) for name in drivers]
        self._room: Floats = np.array(room, dtype=np.float64).clip(min=0).T  # by template, then dimension
        self._amounts = {
            sort: np.array(
                [dict(sort.requests).get(name, 0) for name in resources]
                + [dict(sort.slots).get(name, 0) for name in drivers],
                dtype=np.float64,
            )
            for sort in sorts
        }
        scale = self._room.max(axis=0, initial=1)
        self._bulk = {sort: float((amounts / scale).sum()) for sort, amounts in self._amounts.items()}
        self._node_sizes = _node_sizes(templates)
        self.pods = sorted(pods, key=self._hardest_first)
        self.start_over()

    def start_over(self) -> None:
        self._waiting = Counter(self._sort_of[pod.key] for pod in self.pods)

    def _hardest_first(self, pod: Pod) -> tuple[object, ...]:
        """A booting node's DaemonSet pods get their room before any other pod, as they do on a new node."""
        sort = self._sort_of[pod.key]
        return not pod.pinned_to, -pod.shape.priority, sum(sort.suits), -self._bulk[sort], queue_key(pod)

    def settle(self, pod: Pod) -> None:
        """Call once for each pod, when its first turn is over."""
        sort = self._sort_of[pod.key]
        self._waiting[sort] -= 1
        if self._waiting[sort] <= 0:
            del self._waiting[sort]

    def suitable(self, pod: Pod) -> tuple[Template, ...]:
        return tuple(compress(self._templates, self._sort_of[pod.key].suits))

    def best_templates(self, pod: Pod, is_open: Callable[[Template], bool], added: Counter[Template]) -> list[Template]:
        """By price where all the candidates have one, else by how little of the node would go unused.

        Ties go to the smaller node, and then to the template with the fewest nodes, which keeps zones level.
        """
        templates = self._templates
        sort = self._sort_of[pod.key]
        candidates = [index for index, suits in enumerate(sort.suits) if suits and is_open(templates[index])]
        if len(candidates) > 1:
            prices = [templates[index].group.spec.price_per_hour for index in candidates]
            sizes = self._node_sizes[candidates]
            costs = sizes if None in prices else np.array(prices)
            cost_per_bulk = (costs / self._filled(sort)[candidates]).round(9)
            nodes = np.array([len(templates[index].members) + added[templates[index]] for index in candidates])
            order = np.lexsort((nodes, sizes, costs, cost_per_bulk))
            candidates = [candidates[position] for position in order]
        return [templates[index] for index in candidates]

    def _filled(self, first: _Sort) -> Floats:
        """How much of what waits one node of each template would take."""
        room, filled = self._room.copy(), np.zeros(len(self._templates))
        for sort in dict.fromkeys([first, *islice(self._waiting, _LOOK_AHEAD)]):
            amounts = self._amounts[sort]
            asked = amounts > 0
            most = 1 if sort.one_per_node else max(1, self._waiting[sort])
            count = (room[:, asked] // amounts[asked]).min(axis=1).clip(max=most) * sort.suits
            room -= count[:, None] * amounts
            filled += count * self._bulk[sort]
        return filled


def _node_sizes(templates: list[Template]) -> Floats:
    """Each resource counts as a share of the most that any template has, so an idle GPU is waste too."""
    names = sorted(
        {name for each in templates for name in each.allocatable if not name.startswith(_NOT_WHAT_IS_PAID_FOR)}
    )
    amounts = np.array([[each.allocatable.get(name, 0) for name in names] for each in templates], dtype=np.float64)
    sizes: Floats = (amounts / amounts.max(axis=0, initial=1)).sum(axis=-1)
    return sizes
