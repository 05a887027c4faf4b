"""The pending pods by equivalence class, and an estimate of which template takes the most of them for its cost."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress, islice

import numpy as np

from berth.autoscaler.scale_up.costs import node_costs, node_sizes
from berth.autoscaler.scale_up.equivalence import Amounts, Classifier, DeviceAmounts, EquivalenceClass
from berth.autoscaler.scale_up.probe import probe_nodes
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.devices.counts import most_free, most_served
from berth.cluster.index.arrays import Floats, Ints, Mask
from berth.cluster.index.columns import UNLIMITED
from berth.cluster.index.memo import Memo
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.template import Template
from berth.progress import Progress
from berth.scheduling.queue_sort import queue_key
from berth.scheduling.replica_series import ByReplicas

_LOOK_AHEAD = 64  # equivalence classes
_MANY = 48  # templates; among more, estimates look less far ahead and are kept for longer


class PodGroups:
    """What each class of pods needs, and what each node could give it, as arrays.

    A node index runs over the templates and then the upcoming nodes. A dimension is a resource, a driver's slots or a
    set of devices.
    """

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
        self.upcoming = sorted(scale_up_plan.booting)
        self.class_of: dict[str, int] = {}  # by pod
        numbers: dict[EquivalenceClass, int] = {}
        with probe_nodes(cluster, builder, templates, set()) as probes:
            rows = probes + [cluster.nodes.infos[name].row for name in self.upcoming]
            classifier, known = Classifier(cluster, pods, rows, templates), ByReplicas[EquivalenceClass](cluster)
            for done, pod in enumerate(sorted(pods, key=queue_key)):
                progress("Matching pods to groups", done, len(pods))
                pod_class = known.get(pod) or known.put(pod, classifier.class_of(pod))
                self.class_of[pod.key] = numbers.setdefault(pod_class, len(numbers))
            self.classes = list(numbers)
            self._resources = sorted({name for pod_class in self.classes for name, _ in pod_class.requests})
            self._drivers = sorted({name for pod_class in self.classes for name, _ in pod_class.slots})
            self._devices = sorted({each for pod_class in self.classes for each, _ in pod_class.devices}, key=repr)
            columns, infos = cluster.nodes.columns, [cluster.nodes.at(row) for row in rows]
            slots = [columns.driver(name).free[rows] for name in self._drivers]
            capacity = [
                np.array([most_served(cluster, info, name) for info in infos])
                if name in cluster.devices.extended
                else columns.free(name)[rows]
                for name in self._resources
            ]
            capacity += [np.where(free > UNLIMITED // 2, np.inf, free) for free in slots]
            capacity += [np.array([most_free(cluster, info, each) for info in infos]) for each in self._devices]
        self.capacity: Floats = np.array(capacity, dtype=np.float64).clip(min=0).T  # free, by node and dimension
        self.amounts = np.array([self.in_dimensions(each.requests, each.slots, each.devices) for each in self.classes])
        self.feasible: Mask = np.array([np.frombuffer(pod_class.feasible, np.bool_) for pod_class in self.classes])
        self._feasible, self._capacity = self.feasible[:, : len(templates)], self.capacity[: len(templates)]
        self.candidates: Mask = self._feasible.any(axis=0) & np.array(
            [scale_up_plan.can_grow(each) for each in templates]
        )
        self.sizes, self.costs = node_sizes(templates), node_costs(templates, self.candidates)
        scale = self._capacity.max(axis=0, initial=1, where=np.isfinite(self._capacity))
        scale[np.isinf(self._capacity).all(axis=0)] = np.inf
        self._pod_sizes: list[float] = (self.amounts / scale).sum(axis=1).tolist()
        self._template_counts: list[int] = self._feasible.sum(axis=1).tolist()
        self._members = np.array([len(each.members) for each in templates])
        self._suitable: dict[int, tuple[Template, ...]] = {}
        self._estimates = Memo(64)
        self.pods = sorted(pods, key=self._hardest_first)
        self.start_over()

    def in_dimensions(self, requests: Amounts, slots: Amounts, devices: DeviceAmounts) -> list[float]:
        asked, attached, taken = dict(requests), dict(slots), dict(devices)
        amounts = [asked.get(name, 0) for name in self._resources] + [attached.get(name, 0) for name in self._drivers]
        return list(map(float, amounts + [taken.get(each, 0) for each in self._devices]))

    def most_offered(self, allocatable: Mapping[str, int]) -> Floats:
        """The capacity of a node of which only its resources are known."""
        unknown = [np.inf] * (len(self._drivers) + len(self._devices))
        return np.array([allocatable.get(name, 0) for name in self._resources] + unknown, dtype=np.float64)

    def start_over(self) -> None:
        self._waiting = Counter(self.class_of[pod.key] for pod in self.pods)

    def _hardest_first(self, pod: Pod) -> tuple[object, ...]:
        """The order of placement. A booting node's DaemonSet pods come first, as they do on a new node."""
        pod_class = self.class_of[pod.key]
        return (
            not pod.pinned_to,
            -pod.shape.priority,
            self._template_counts[pod_class],
            -self._pod_sizes[pod_class],
            queue_key(pod),
        )

    def mark_tried(self, pod: Pod) -> None:
        """Takes the pod out of the estimates. Call it once for each pod, after the first try to place it."""
        pod_class = self.class_of[pod.key]
        self._waiting[pod_class] -= 1
        if self._waiting[pod_class] <= 0:
            del self._waiting[pod_class]

    def suitable(self, pod: Pod) -> tuple[Template, ...]:
        if (pod_class := self.class_of[pod.key]) not in self._suitable:
            self._suitable[pod_class] = tuple(compress(self.templates, self.classes[pod_class].feasible))
        return self._suitable[pod_class]

    def best_templates(self, pod: Pod, is_open: Mask, added: Ints) -> list[Template]:
        """The open templates that the pod fits on, cheapest first for the pending pods that one node would take.

        Ties go to the smaller node, and then to the template with the fewest nodes, which keeps zones level.
        """
        templates, pod_class = self.templates, self.class_of[pod.key]
        candidates = np.flatnonzero(self._feasible[pod_class] & is_open).tolist()
        if len(candidates) > 1:
            costs = self.costs[candidates]
            cost_per_size = (costs / self._filled(pod_class, candidates)).round(9)
            nodes = (self._members + added)[candidates]
            order = np.lexsort((nodes, self.sizes[candidates], costs, cost_per_size))
            candidates = [candidates[position] for position in order]
        return [templates[index] for index in candidates]

    def _filled(self, first: int, candidates: list[int]) -> Floats:
        """The summed size of the pending pods that one node of each candidate would take."""
        are_many = len(self.templates) > _MANY and any(each.group.scales_itself for each in self.templates)
        ahead = dict(islice(self._waiting.items(), _LOOK_AHEAD // 4 if are_many else _LOOK_AHEAD))
        # The estimate changes with this class's count only once a node could take all that are left.
        asked = self.amounts[first] > 0
        fitting = (self._capacity[candidates][:, asked] / self.amounts[first, asked]).min(axis=1).max()
        counts = {first: 0} | ahead | {first: min(max(1, self._waiting[first]), int(fitting))}
        roughly = {key: count.bit_length() for key, count in counts.items()} if are_many else counts
        return self._estimates((*roughly.items(), *candidates), lambda: self._fill(counts, candidates))

    def _fill(self, counts: dict[int, int], candidates: list[int]) -> Floats:
        classes = list(counts)
        capacity, filled = self._capacity[candidates], np.zeros(len(candidates))
        amounts, may_take = self.amounts[classes], self._feasible[np.ix_(classes, candidates)]
        while True:
            may_take &= (amounts[:, None] <= capacity).all(axis=2)
            position = int(may_take.any(axis=1).argmax())
            if not may_take[position].any():
                return filled.clip(min=1e-12)
            pod_class, asked = classes[position], amounts[position] > 0
            most = 1 if self.classes[pod_class].one_per_node else counts[pod_class]
            count = np.minimum(np.floor((capacity[:, asked] / amounts[position, asked]).min(axis=1)), most)
            count *= may_take[position]
            capacity -= count[:, None] * amounts[position]
            filled += count * self._pod_sizes[pod_class]
            amounts, may_take, classes = amounts[position:], may_take[position:], classes[position:]
            may_take[0] = False
