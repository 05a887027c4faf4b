"""Finds a cheaper node with which scale-down could remove a node that it now keeps for lack of room."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.scale_up.caps import ClusterCaps, caps_left
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.image_support import systems_of
from berth.cluster.state import Cluster
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import EvictionPolicy, Fate
from berth.kube.objects.node import Node
from berth.kube.well_known import is_virtual
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template

_NEW = "cheaper node"  # no real node's name has a space


class Cheaper(NamedTuple):
    node: str  # the one that goes
    price: float  # its price
    template: Template


def replaceable(cluster: Cluster, scale_down_plan: ScaleDownPlan) -> dict[str, float]:
    """The price of each node that only a lack of room keeps, dearest first."""
    prices = {}
    for name, reasons in scale_down_plan.kept.items():
        group = scale_down_plan.groups[name]
        can_go = all(each.code == "no-room" for each in reasons) and group.provided and group.provided.can_delete_nodes
        if can_go and (price := group.price_of(cluster.all(Node)[name])):
            prices[name] = price
    return dict(sorted(prices.items(), key=lambda entry: (-entry[1], entry[0])))


class CheaperNodes:
    """Judges replacements on the cluster as it is when this is made. `templates` are of the groups that may grow."""

    def __init__(
        self,
        cluster: Cluster,
        groups: list[Group],
        templates: list[Template],
        caps: ClusterCaps,
        policy: EvictionPolicy,
        now: datetime,
    ) -> None:
        self._cluster, self._simulator = cluster, DrainSimulator(cluster, policy, now)
        limits = ScaleUpPlan(caps_left=caps_left(cluster, groups, caps))
        priced = (each for each in templates if each.price_per_hour is not None and limits.can_grow(each))
        self._templates = sorted(priced, key=lambda each: each.price_per_hour or 0)
        self._builder = NodeBuilder(cluster, self._templates)
        self._closed = [name for name, node in cluster.all(Node).items() if is_virtual(node)]
        self._closed += [name for group in groups for name in group.boot_timed_out]

    def of(self, node: str, group: Group, price: float, least_saving: float) -> Iterator[Cheaper]:
        """The replacements that save that share of the price and that the scheduler would fill, cheapest first.

        A node of a less preferred group is none, since the next scale-up would undo the choice. Nor is one of another
        architecture or operating system, since nothing shows that the pods' images run on it.
        """
        self._simulator.read_before_moving({node})
        system = systems_of(self._cluster.all(Node)[node].metadata.labels)
        for template in (each for each in self._templates if systems_of(each.labels) == system):
            saving = price - (template.price_per_hour or 0)
            is_worth_it = saving > 0 and saving >= price * least_saving - 1e-9
            if is_worth_it and template.group.spec.priority >= group.spec.priority and self._makes_room(node, template):
                yield Cheaper(node, price, template)

    def _makes_room(self, node: str, template: Template) -> bool:
        simulator = self._simulator
        with self._cluster.what_if():
            self._builder.add(template, _NEW)
            reservations = simulator.reserve(closed=self._closed, to_judge=[node], exact=True)
            with reservations.trial(node, Fate.DELETED, stop_early=True) as (_, removal):
                return not simulator.removal_blockers(removal, Fate.DELETED)
