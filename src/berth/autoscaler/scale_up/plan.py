"""Finds room for pods that fit nowhere: first on nodes that are booting, then on the best mix of new ones."""

from collections.abc import Iterator
from datetime import datetime

from berth.autoscaler.scale_up.bottleneck import bottlenecks
from berth.autoscaler.scale_up.caps import ClusterCaps, headroom
from berth.autoscaler.scale_up.mix.offerings import Market
from berth.autoscaler.scale_up.mix.option import Outcome
from berth.autoscaler.scale_up.mix.proposal import propose
from berth.autoscaler.scale_up.mix.verdict import is_unbeatable, judge
from berth.autoscaler.scale_up.not_helped import account_for
from berth.autoscaler.scale_up.pod_groups import Demand
from berth.autoscaler.scale_up.result import Growth
from berth.autoscaler.scale_up.search import Search
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template, usable_templates
from berth.nodegroups.upcoming import add_arrivals
from berth.progress import Progress
from berth.reason import Reason
from berth.scheduling.batch import until_settled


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
    growth.headroom = headroom(cluster, groups, caps)
    demand = Demand(cluster, builder, templates, pods, growth, progress)
    _Chooser(cluster, builder, demand, growth, progress).choose()
    growth.limited_by = bottlenecks(cluster, demand, growth)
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


class _Chooser:
    def __init__(
        self, cluster: Cluster, builder: NodeBuilder, demand: Demand, growth: Growth, progress: Progress
    ) -> None:
        self._cluster = cluster
        self._builder = builder
        self._demand = demand
        self._growth = growth
        self._progress = progress

    def choose(self) -> None:
        """The greedy outcome stands unless the solver's is strictly better, once the engine has placed its pods."""
        cluster, demand = self._cluster, self._demand
        market = Market(demand, self._growth)
        with cluster.what_if() as trial:
            self._grow_greedily()
            greedy = blueprint = self._outcome()
            if not is_unbeatable(demand, market, greedy):
                blueprint = propose(cluster, demand, market, greedy, self._progress)
            if not self._is_promising(blueprint, greedy):
                trial.keep()
        if not trial.kept:
            with cluster.what_if() as trial:
                if self._follow(blueprint) and self._outcome().beats(greedy, demand):
                    trial.keep()
            if not trial.kept:
                self._grow_greedily()
        self._growth.mix = judge(demand, market, self._outcome(), greedy)

    def _is_promising(self, blueprint: Outcome, greedy: Outcome) -> bool:
        """At best, the pods that it leaves out will find room at no cost."""
        hoped_for = Outcome(blueprint.nodes, dict.fromkeys(greedy.placed, "") | blueprint.placed)
        return hoped_for.beats(greedy, self._demand)

    def _outcome(self) -> Outcome:
        return Outcome(self._growth.new_nodes(), self._growth.placed)

    def _start_over(self) -> Search:
        self._growth.start_over()
        self._demand.start_over()
        return Search(self._cluster, self._builder, self._demand, self._growth)

    def _grow_greedily(self) -> None:
        """A group's first node may open a zone, which voids the spread of pods placed before it.

        The search then starts over with those first nodes already there. Each round adds a group, so this ends.
        """
        first_nodes: dict[str, Template] = {}
        while True:
            with self._cluster.what_if() as trial:
                search = self._start_over()
                for name, template in first_nodes.items():
                    search.add_node(template, name)
                until_settled(self._demand.pods, search.find_room, "Choosing nodes", self._progress)
                if not search.spread_is_void:
                    search.drop_empty_nodes()
                    trial.keep()
                    return
            first_nodes = search.first_nodes

    def _follow(self, blueprint: Outcome) -> bool:
        """Pods that the engine refuses, or that the blueprint leaves out, go to the greedy search. False if void."""
        search, growth, names = self._start_over(), self._growth, {}
        for stand_in, template in blueprint.nodes.items():
            names[stand_in] = growth.next_name(self._cluster, template.group)
            search.add_node(template, names[stand_in])
        pods = {pod.key: pod for pod in self._demand.pods}
        for done, (key, node) in enumerate(blueprint.placed.items()):
            self._progress("Checking the mix", done, len(blueprint.placed))
            search.place_on(pods[key], names.get(node, node))
        left = [pod for key, pod in pods.items() if key not in growth.placed]
        until_settled(left, search.find_room, "Choosing nodes", self._progress)
        search.drop_empty_nodes()
        return not search.spread_is_void
