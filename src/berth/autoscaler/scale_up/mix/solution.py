"""A choice of nodes with its pods, and which of two is better."""

import math
from collections import Counter
from typing import NamedTuple

from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.cluster.index.arrays import Floats
from berth.nodegroups.template import Template


class Solution(NamedTuple):
    nodes: dict[str, Template]  # the new ones, by name
    placed: dict[str, str]  # the node of each pod, in the order placed

    def cost(self, pod_groups: PodGroups, costs: Floats) -> float:
        by_template = dict(zip(pod_groups.templates, costs.tolist(), strict=True))
        return math.fsum(by_template[template] for template in self.nodes.values())

    def beats(self, other: "Solution", pod_groups: PodGroups) -> bool:
        """Whether this is better: by pods placed, highest priority first; then on preferred groups; then by cost."""
        mine, theirs = self._shortfalls(pod_groups), other._shortfalls(pod_groups)
        if mine != theirs:
            return mine < theirs
        return self.cost(pod_groups, pod_groups.costs) < other.cost(pod_groups, pod_groups.costs) * (1 - 1e-9)

    def _shortfalls(self, pod_groups: PodGroups) -> list[int]:
        left = Counter(pod.shape.priority for pod in pod_groups.pods if pod.key not in self.placed)
        taken = Counter(self.nodes[node].group.spec.priority for node in self.placed.values() if node in self.nodes)
        pod_priorities = sorted({pod.shape.priority for pod in pod_groups.pods}, reverse=True)
        group_priorities = sorted({each.group.spec.priority for each in pod_groups.templates}, reverse=True)
        return [left[priority] for priority in pod_priorities] + [
            sum(count for other, count in taken.items() if other < priority) for priority in group_priorities
        ]
