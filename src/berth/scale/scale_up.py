"""Finds room for pods that fit nowhere: first on nodes that are booting, then on new ones, one at a time."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from berth.cluster.state import Cluster
from berth.fit.engine import Fit, evaluate
from berth.fit.resources import Scoring
from berth.kube.input_limits import MAX_ADDED_NODES
from berth.kube.pod import Pod
from berth.progress import Progress
from berth.reason import Reason, some_of
from berth.scale.builder import NodeBuilder
from berth.scale.demand import Demand
from berth.scale.drivers import group_drivers, zone_keys
from berth.scale.groups import Group, find_groups
from berth.scale.probe import RULES_OF_THE_NODE, probe_nodes, slots_needed
from berth.scale.templates import Template, group_templates
from berth.schedule.batch import until_settled
from berth.schedule.choice import best_row, place

_DECLARE_LIMIT = "Plan again once a node of the group has reported, or declare spec.template.csiDrivers."


@dataclass
class Growth:
    added: defaultdict[Group, dict[str, Template]] = field(default_factory=lambda: defaultdict(dict))  # by node name
    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod
    booting: set[str] = field(default_factory=set)
    reasons: dict[str, list[Reason]] = field(default_factory=dict)  # for each pod left, why no group helps
    warnings: list[Reason] = field(default_factory=list)


def scale_up(cluster: Cluster, pods: list[Pod], now: datetime, progress: Progress) -> Growth:
    """Changes the cluster into what it would become."""
    growth = Growth()
    templates = _usable_templates(cluster, growth.warnings)
    if templates and pods:
        _ScaleUp(cluster, templates, growth).run(pods, now, progress)
    return growth


def _usable_templates(cluster: Cluster, warnings: list[Reason]) -> list[Template]:
    templates, keys = [], zone_keys(cluster)
    for group in find_groups(cluster):
        drivers = group_drivers(cluster, group)
        warnings += drivers.warnings
        made = group_templates(cluster, group, drivers, keys)
        if usable := [template for template in made if template.allocatable.keys() > {"pods"}]:
            templates += usable
        else:
            message = f"Group {group.name} has no node to copy and declares no resources, so it cannot grow."
            warnings.append(Reason("group-without-template", message, group.ref, "Set spec.template.allocatable."))
    return templates


class _ScaleUp:
    def __init__(self, cluster: Cluster, templates: list[Template], growth: Growth) -> None:
        self._cluster = cluster
        self._templates = templates
        self._growth = growth
        self._builder = NodeBuilder(cluster, templates)

    def run(self, pods: list[Pod], now: datetime, progress: Progress) -> None:
        for template in self._templates:
            for node in template.members:
                if node.name not in self._growth.booting and self._builder.is_booting(template, node, now):
                    self._growth.booting.add(node.name)
                    self._builder.finish_booting(template, node)
        demand = Demand(self._cluster, self._builder, self._templates, pods, progress)
        until_settled(demand.pods, lambda pod: self._find_room(pod, demand), "Choosing nodes", progress)
        self._account_for([pod for pod in demand.pods if pod.key not in self._growth.placed])
        for group, added in self._growth.added.items():
            if added and group.spec.max_size is None:
                message = f"Group {group.name} has no known maximum size, so the plan grows it as far as needed."
                fix = f"Add a NodeGroup named {group.name} with spec.maxSize."
                self._growth.warnings.append(Reason("group-max-size-unknown", message, group.ref, fix))

    def _find_room(self, pod: Pod, demand: Demand) -> bool:
        found = self._place(pod)
        if not found:
            growable = [self._can_grow(template.group) for template in self._templates]
            found = any(self._place_on_new(pod, template) for template in demand.best_templates(pod, growable))
        demand.settle(pod)
        return found

    def _place(self, pod: Pod) -> bool:
        fit = evaluate(self._cluster, pod)
        row = best_row(fit, Scoring.PACK)
        if row is not None:
            self._growth.placed[pod.key] = place(fit, row)
        return row is not None

    def _place_on_new(self, pod: Pod, template: Template) -> bool:
        name = self._next_name(template.group)
        with self._cluster.what_if() as trial:
            self._builder.add(template, name)
            fit, row = evaluate(self._cluster, pod), self._cluster.nodes.infos[name].row
            if fit.feasible[row]:
                self._growth.placed[pod.key] = place(fit, row)
                self._growth.added[template.group][name] = template
                trial.keep()
        return trial.kept

    def _next_name(self, group: Group) -> str:
        number = len(self._growth.added[group]) + 1
        while (name := f"{group.name}-new-{number}") in self._cluster.nodes.infos:
            number += 1
        return name

    def _can_grow(self, group: Group) -> bool:
        added, limit = self._growth.added, group.spec.max_size
        within_size = limit is None or len(group.members) + len(added[group]) < limit
        return within_size and sum(map(len, added.values())) < MAX_ADDED_NODES

    def _account_for(self, pods: list[Pod]) -> None:
        """Gives each pod that is left one reason per group, and adds a node where that would teach a limit."""
        needed = {pod.key: slots_needed(self._cluster, pod) for pod in pods}
        drivers = {driver for slots in needed.values() for driver in slots}
        with probe_nodes(self._cluster, self._builder, self._templates, drivers) as rows:
            for pod in pods:
                fit = evaluate(self._cluster, pod, RULES_OF_THE_NODE)
                suitable = [each for each, row in zip(self._templates, rows, strict=True) if fit.feasible[row]]
                self._learn_from([each for each in suitable if any(map(each.drivers.is_unknown, needed[pod.key]))])
                self._growth.reasons[pod.key] = self._why_no_group(fit, rows, list(needed[pod.key]))

    def _learn_from(self, unknown: list[Template]) -> None:
        """One node is enough, and a node that one of these groups already has will do."""
        growable = [template for template in unknown if self._can_grow(template.group)]
        if not growable or any(each.group.members or self._growth.added[each.group] for each in unknown):
            return
        template = min(
            growable, key=lambda each: (each.group.spec.price_per_hour is None, each.group.spec.price_per_hour)
        )
        group = template.group
        self._growth.added[group][self._next_name(group)] = template
        message = f"The attach limit of group {group.name} is unknown, so the plan adds one node to learn it."
        self._growth.warnings.append(Reason("attach-limit-unknown", message, group.ref, _DECLARE_LIMIT))

    def _why_no_group(self, fit: Fit, rows: list[int], drivers: list[str]) -> list[Reason]:
        by_group: dict[Group, Reason] = {}
        for template, row in zip(self._templates, rows, strict=True):
            group = template.group
            if fit.feasible[row]:
                by_group[group] = self._why_not_grown(template, drivers)
            elif group not in by_group:
                cause = ", ".join(dict.fromkeys(reason.message for reason in fit.reasons_on(row)))
                message = f"a new node of group {group.name} would not help: {cause}"
                by_group[group] = Reason("group-unsuitable", message, group.ref)
        return list(by_group.values())

    def _why_not_grown(self, template: Template, drivers: list[str]) -> Reason:
        group = template.group
        teachers = [*(node.name for node in group.members), *self._growth.added[group]]
        unknown = [driver for driver in drivers if template.drivers.is_unknown(driver)]
        if unknown and (teachers or self._can_grow(group)):
            until = f" until {some_of(teachers, 2)} reports it" if teachers else ""
            message = f"the attach limit of group {group.name} for {', '.join(unknown)} is unknown{until}"
            return Reason("attach-limit-unknown", message, group.ref, _DECLARE_LIMIT)
        if self._can_grow(group):
            message = f"a new node of group {group.name} would not help: the pod's spread or affinity rules bar it"
            return Reason("group-unsuitable", message, group.ref)
        if group.spec.max_size is None or len(teachers) < group.spec.max_size:
            return Reason("too-many-new-nodes", f"a plan adds at most {MAX_ADDED_NODES:,} nodes")
        message = f"group {group.name} is at its maximum size of {group.spec.max_size}"
        return Reason("group-at-max-size", message, group.ref, "Raise the group's maxSize.")
