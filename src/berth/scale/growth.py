"""The outcome of a scale-up, and the limits on it."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from berth.cluster.state import Cluster
from berth.kube.input_limits import MAX_ADDED_NODES
from berth.reason import Reason
from berth.scale.groups import Group
from berth.scale.templates import Template


class Mix(Struct, rename="camel"):
    """How good the choice of new nodes is."""

    measure: Literal["price", "size"]
    cost: float
    lower_bound: float
    greedy_cost: float


@dataclass
class Growth:
    added: dict[Group, dict[str, Template]] = field(default_factory=dict)  # by node name
    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod
    booting: set[str] = field(default_factory=set)
    reasons: dict[str, list[Reason]] = field(default_factory=dict)  # for each pod left, why no group helps
    warnings: list[Reason] = field(default_factory=list)
    mix: Mix | None = None
    limited_by: dict[Group, Reason] = field(default_factory=dict)  # what fills each group's new nodes first
    _count: int = 0

    def add(self, template: Template, name: str) -> None:
        self.added.setdefault(template.group, {})[name] = template
        self._count += 1

    def drop(self, group: Group, name: str) -> None:
        del self.added[group][name]
        self._count -= 1

    def start_over(self) -> None:
        self.added, self.placed, self._count = {}, {}, 0

    def size(self, group: Group) -> int:
        return group.size + len(self.added.get(group, ()))

    def at_max_size(self, group: Group) -> bool:
        return group.spec.max_size is not None and self.size(group) >= group.spec.max_size

    def can_grow(self, group: Group) -> bool:
        return self._count < MAX_ADDED_NODES and not self.at_max_size(group)

    def next_name(self, cluster: Cluster, group: Group) -> str:
        number = len(self.added.get(group, ())) + 1
        while (name := f"{group.name}-new-{number}") in cluster.nodes.infos:
            number += 1
        return name
