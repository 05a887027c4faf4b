"""Finds room for pods that fit nowhere: first on nodes that are booting, then on new ones, one at a time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from datetime import datetime

from berth.cluster.state import Cluster
from berth.fit.engine import POD_AFFINITY, SPREAD, Fit, evaluate
from berth.fit.resources import Scoring
from berth.kube.node import HOSTNAME, Node
from berth.kube.pod import Pod
from berth.progress import Progress
from berth.reason import Reason
from berth.scale.arrivals import add_arrivals
from berth.scale.builder import NodeBuilder
from berth.scale.caps import ClusterCaps
from berth.scale.companions import find_parties, room_for_all
from berth.scale.demand import Demand
from berth.scale.groups import Group
from berth.scale.growth import Growth
from berth.scale.leftovers import account_for
from berth.scale.templates import Template, usable_templates
from berth.schedule.batch import until_settled
from berth.schedule.choice import best_row, place
from berth.schedule.likeness import likeness


def scale_up(
    cluster: Cluster, pods: list[Pod], groups: list[Group], caps: ClusterCaps, now: datetime, progress: Progress
) -> Growth:
    """Changes the cluster into what it would become."""
    growth = Growth()
    templates = usable_templates(cluster, groups, now, growth.warnings)
    if not (templates and pods):
        return growth
    builder = NodeBuilder(cluster, templates)
    growth.booting = add_arrivals(cluster, builder, templates, now)
    demand = Demand(cluster, builder, templates, pods, progress)
    _grow(cluster, builder, demand, growth, progress)
    # No new node helps a pod that is tied to another.
    left = [pod for pod in demand.pods if not (pod.key in growth.placed or pod.pinned_to or pod.requested_node)]
    account_for(cluster, builder, templates, left, growth)
    growth.warnings += _doubts(cluster, builder, growth, now)
    return growth


def _doubts(cluster: Cluster, builder: NodeBuilder, growth: Growth, now: datetime) -> Iterator[Reason]:
    for group, added in growth.added.items():
        if added and group.spec.max_size is None:
            message = f"Group {group.name} has no known maximum size, so the plan grows it as far as needed."
            fix = f"Add a NodeGroup named {group.name} with spec.maxSize."
            yield Reason("group-max-size-unknown", message, group.ref, fix)
        for daemon_set in sorted(name for name, pool in builder.daemons_left_out if added and pool == group.name):
            message = f"New nodes of group {group.name} have no room for a pod of DaemonSet {daemon_set}."
            yield Reason("daemon-does-not-fit", message, f"DaemonSet/{daemon_set}", "Lower its requests.")
    for name in sorted(growth.booting & set(growth.placed.values())):
        if not cluster.all(Node)[name].is_young(now):
            message = f"The plan counts on node {name} to finish booting, but it is too old to be just starting."
            yield Reason("node-booting-for-long", message, f"Node/{name}", "Repair its CSI driver, or cordon it.")


def _grow(cluster: Cluster, builder: NodeBuilder, demand: Demand, growth: Growth, progress: Progress) -> None:
    """A group's first node may open a zone, which voids the spread of pods placed before it.

    The search then starts over with those first nodes already there. Each round adds a group, so this ends.
    """
    first_nodes: dict[str, Template] = {}
    while True:
        with cluster.what_if() as trial:
            search = _Search(cluster, builder, demand, growth)
            for name, template in first_nodes.items():
                builder.add(template, name)
                search.count(template, name)
            until_settled(demand.pods, search.find_room, "Choosing nodes", progress)
            if not search.spread_is_void:
                trial.keep()
                break
        first_nodes = search.first_nodes
        growth.start_over()
        demand.start_over()
    used = set(growth.placed.values())
    for name, template in first_nodes.items():
        if name not in used:
            growth.drop(template.group, name)
            builder.remove(template, name)


class _Search:
    def __init__(self, cluster: Cluster, builder: NodeBuilder, demand: Demand, growth: Growth) -> None:
        self._cluster = cluster
        self._builder = builder
        self._demand = demand
        self._growth = growth
        self._parties = find_parties(cluster, demand.pods)
        self._added: Counter[Template] = Counter()
        # For pods that are alike, the templates that spread or affinity has ruled out since the last placement.
        self._barred: defaultdict[Hashable, set[Template]] = defaultdict(set)
        self._spreads: set[tuple[str, tuple[Template, ...]]] = set()  # of placed pods: a key, and what suits them
        self.first_nodes: dict[str, Template] = {}
        self.spread_is_void = False

    def count(self, template: Template, name: str) -> None:
        if not self._growth.size(template.group):
            self.first_nodes[name] = template
            self.spread_is_void |= any(self._opens_domain(template, *spread) for spread in self._spreads)
        self._growth.add(template, name)
        self._added[template] += 1

    def _opens_domain(self, template: Template, key: str, suitable: tuple[Template, ...]) -> bool:
        known = {each.labels.get(key) for each in suitable if each.members or self._added[each]}
        return key in template.labels and template.labels[key] not in known

    def find_room(self, pod: Pod) -> bool:
        if pod.key not in self._growth.placed:
            party = [each for each in self._parties.get(pod.key, ()) if each.key not in self._growth.placed]
            if party and self._place_anywhere(pod, party):
                for other in party[1:]:
                    self._place_on_known(evaluate(self._cluster, other))
            else:
                self._place_anywhere(pod, [])
        self._demand.settle(pod)
        return pod.key in self._growth.placed

    def _place_anywhere(self, pod: Pod, party: list[Pod]) -> bool:
        fit = self._evaluate(pod, party)
        if self._place_on_known(fit):
            return True
        barred = self._barred[likeness(fit.attempt)]
        templates = self._demand.best_templates(
            pod, lambda template: template not in barred and self._growth.can_grow(template.group), self._added
        )
        return any(self._place_on_new(pod, party, template, barred) for template in templates)

    def _evaluate(self, pod: Pod, party: list[Pod]) -> Fit:
        fit = evaluate(self._cluster, pod)
        if party:
            fit.feasible = fit.feasible & room_for_all(self._cluster, party)
        return fit

    def _place_on_known(self, fit: Fit) -> bool:
        row = best_row(fit, Scoring.PACK)
        if row is not None:
            self._place(fit, row)
        return row is not None

    def _place_on_new(self, pod: Pod, party: list[Pod], template: Template, barred: set[Template]) -> bool:
        name = self._growth.next_name(self._cluster, template.group)
        with self._cluster.what_if() as trial:
            self._builder.add(template, name)
            fit, row = self._evaluate(pod, party), self._cluster.nodes.infos[name].row
            if fit.feasible[row]:
                self.count(template, name)
                self._place(fit, row)
                trial.keep()
            elif any(rule in (SPREAD, POD_AFFINITY) and found.nodes[row] for rule, found in fit.rejections):
                barred.add(template)
        return trial.kept

    def _place(self, fit: Fit, row: int) -> None:
        pod = fit.attempt.pod
        self._growth.placed[pod.key] = place(fit, row)
        self._barred.clear()
        for constraint in pod.shape.spec.topology_spread_constraints:
            if constraint.when_unsatisfiable == "DoNotSchedule" and constraint.topology_key != HOSTNAME:
                self._spreads.add((constraint.topology_key, self._demand.suitable(pod)))
