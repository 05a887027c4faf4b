"""The nodes that a scale-up adds, and whether its limits allow another."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from berth.autoscaler.result import Mix
from berth.autoscaler.scale_up.caps import NODES, ClusterCaps, counted_by_caps
from berth.cluster.state import Cluster
from berth.kube.read.input_limits import MAX_ADDED_NODES
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template
from berth.reason import Reason


@dataclass
class ScaleUpPlan:
    added: dict[Group, dict[str, Template]] = field(default_factory=dict)  # by node name
    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod
    booting: set[str] = field(default_factory=set)  # the upcoming nodes, registered or not
    reasons: dict[str, list[Reason]] = field(default_factory=dict)  # for each pod left, why no group helps
    warnings: list[Reason] = field(default_factory=list)
    mix: Mix | None = None
    limited_by: dict[Group, Reason] = field(default_factory=dict)  # what fills each group's new nodes first
    caps_left: ClusterCaps = field(default_factory=dict)  # what the caps leave for all new nodes together
    # By group, what nodes that have gone since the groups were read counted toward its limits, less those that came.
    freed: Mapping[Group, Counter[str]] = field(default_factory=dict)
    may_grow: Callable[[Template], bool] | None = None  # other templates count only for their upcoming nodes
    wants_mix: bool = True  # whether to work out `mix`, whose lower bound can take as long as the plan
    _count: int = 0
    # What the new nodes count toward the caps, and toward each group's limits.
    _used: Counter[str] = field(default_factory=Counter)
    _used_by_group: defaultdict[Group, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, template: Template, name: str) -> None:
        self.added.setdefault(template.group, {})[name] = template
        self._count += 1
        self._used.update(counted_by_caps(template.offered))
        self._used_by_group[template.group].update(template.counted_by_limits)

    def drop(self, group: Group, name: str) -> None:
        template = self.added[group].pop(name)
        self._used.subtract(counted_by_caps(template.offered))
        self._used_by_group[group].subtract(template.counted_by_limits)
        self._count -= 1

    def start_over(self) -> None:
        self.added, self.placed, self._count, self._used = {}, {}, 0, Counter()
        self._used_by_group.clear()

    def new_nodes(self) -> dict[str, Template]:
        return {name: template for added in self.added.values() for name, template in added.items()}

    def size(self, group: Group) -> int:
        freed = self.freed[group][NODES] if group in self.freed else 0
        return group.size - freed + len(self.added.get(group, ()))

    def nodes_left(self, group: Group) -> int | None:
        return None if group.spec.max_size is None else max(group.spec.max_size - self.size(group), 0)

    def resources_left(self, group: Group) -> Mapping[str, int]:
        """What the group's limits on resources leave for all of this plan's nodes."""
        left, freed = group.resources_left, self.freed.get(group)
        if not (freed and group.provided):
            return left
        over = group.provided.resources_over
        return {name: max(amount - over.get(name, 0) + freed[name], 0) for name, amount in left.items()}

    def at_max_size(self, group: Group) -> bool:
        return group.spec.max_size is not None and self.size(group) >= group.spec.max_size

    def caps_against(self, template: Template) -> list[str]:
        """The cluster's caps that one more node would exceed."""
        return _exceeded(self.caps_left, self._used, counted_by_caps(template.offered)) if self.caps_left else []

    def limits_against(self, template: Template) -> list[str]:
        """The group's limits on resources that one more node would exceed."""
        left = self.resources_left(template.group)
        return _exceeded(left, self._used_by_group[template.group], template.counted_by_limits) if left else []

    def can_grow(self, template: Template) -> bool:
        group = template.group
        return self._count < MAX_ADDED_NODES and not (
            group.scaling_blocker
            or not template.is_available
            or (self.may_grow and not self.may_grow(template))
            or self.at_max_size(group)
            or self.caps_against(template)
            or self.limits_against(template)
        )

    def may_be_at_limit(self, group: Group) -> bool:
        """False if a node that was just added to the group cannot have changed what `can_grow` says."""
        is_limited = self.caps_left or group.resources_left
        return bool(is_limited or self._count >= MAX_ADDED_NODES or self.at_max_size(group))

    def next_name(self, cluster: Cluster, group: Group) -> str:
        number = len(self.added.get(group, ())) + 1
        while (name := f"{group.name}-new-{number}") in cluster.nodes.infos:
            number += 1
        return name


def _exceeded(left: Mapping[str, int], used: Counter[str], adds: Mapping[str, int]) -> list[str]:
    return sorted(name for name, amount in left.items() if used[name] + adds.get(name, 0) > amount)
