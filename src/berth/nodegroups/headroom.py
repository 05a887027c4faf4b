"""Nodes that an autoscaler could add."""

from bisect import bisect_left

from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.quantity import scheduler_units
from berth.nodegroups.attach_limits import group_drivers, zone_keys
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import find_groups
from berth.nodegroups.template import Template, group_templates
from berth.scheduling.engine import evaluate


class Headroom:
    """Only a group with a declared maximum counts: nothing shows that any other is autoscaled."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        groups = [group for group in find_groups(cluster) if (group.spec.max_size or 0) > group.size and not group.hold]
        keys = zone_keys(cluster) if groups else {}
        self._templates = [
            template
            for group in groups
            for template in group_templates(cluster, group, group_drivers(cluster, group), keys)
        ]
        self._room = {template: scheduler_units(template.allocatable) for template in self._templates}
        self._builder = NodeBuilder(cluster, self._templates) if groups else None

    def grow(self, pod: Pod) -> str | None:
        """Adds a node on which the pod fits, and returns its name."""
        cluster = self._cluster
        for template, room in self._room.items():
            # A trial node empties every cache over the nodes, so one that is plainly too small is not tried.
            is_large_enough = all(room.get(name, 0) >= amount for name, amount in pod.shape.requests.items())
            if is_large_enough and self._builder and (name := self._next_name(template)):
                with cluster.what_if() as trial:
                    self._builder.add(template, name)
                    if evaluate(cluster, pod).feasible[cluster.nodes.infos[name].row]:
                        trial.keep()
                        return name
        return None

    def _next_name(self, template: Template) -> str | None:
        """What-ifs undo the newest node first, so the numbers in use have no gaps."""
        group, nodes = template.group, self._cluster.all(Node)
        numbers = range(1, (group.spec.max_size or 0) - group.size + 1)
        used = bisect_left(numbers, True, key=lambda number: f"{group.name}-new-{number}" not in nodes)
        return f"{group.name}-new-{numbers[used]}" if used < len(numbers) else None
