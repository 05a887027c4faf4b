"""Finds room for pods that fit nowhere: first on nodes that are booting, then on the best mix of new ones."""

from collections.abc import Iterator
from datetime import datetime

from berth.autoscaler.scale_up.bottleneck import bottlenecks
from berth.autoscaler.scale_up.caps import ClusterCaps, headroom
from berth.autoscaler.scale_up.mix.offerings import Offerings
from berth.autoscaler.scale_up.mix.option import Option
from berth.autoscaler.scale_up.mix.proposal import propose
from berth.autoscaler.scale_up.mix.verdict import is_unbeatable, judge
from berth.autoscaler.scale_up.not_helped import explain_not_helped
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.requirements import worth_probing
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.autoscaler.scale_up.search import Search
from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template, usable_templates
from berth.nodegroups.upcoming import add_upcoming_nodes
from berth.progress import Progress
from berth.reason import Reason
from berth.scheduling.batch import until_settled


def scale_up(
    cluster: Cluster, pods: list[Pod], groups: list[Group], caps: ClusterCaps, now: datetime, progress: Progress
) -> ScaleUpPlan:
    """Changes the cluster into what it would become."""
    scale_up_plan = ScaleUpPlan()
    templates = usable_templates(cluster, groups, now, scale_up_plan.warnings)
    if not (templates and pods):
        return scale_up_plan
    templates = worth_probing(templates, pods)
    builder = NodeBuilder(cluster, templates)
    scale_up_plan.booting = add_upcoming_nodes(cluster, builder, templates, now)
    scale_up_plan.headroom = headroom(cluster, groups, caps)
    pod_groups = PodGroups(cluster, builder, templates, pods, scale_up_plan, progress)
    _Chooser(cluster, builder, pod_groups, scale_up_plan, progress).choose()
    scale_up_plan.limited_by = bottlenecks(cluster, pod_groups, scale_up_plan)
    # No new node helps a pod that is tied to another.
    left = [
        pod for pod in pod_groups.pods if not (pod.key in scale_up_plan.placed or pod.pinned_to or pod.requested_node)
    ]
    explain_not_helped(cluster, builder, templates, left, scale_up_plan)
    scale_up_plan.warnings += _doubts(cluster, builder, scale_up_plan, now)
    return scale_up_plan


def _doubts(cluster: Cluster, builder: NodeBuilder, scale_up_plan: ScaleUpPlan, now: datetime) -> Iterator[Reason]:
    for group, added in scale_up_plan.added.items():
        if added and group.spec.max_size is None:
            message = f"Group {group.name} has no known maximum size, so the plan grows it as far as needed."
            fix = f"Add a NodeGroup named {group.name} with spec.maxSize."
            yield Reason("group-max-size-unknown", message, group.ref, fix)
        for daemon_set in sorted(name for name, pool in builder.daemons_left_out if added and pool == group.name):
            message = f"New nodes of group {group.name} have no room for a pod of DaemonSet {daemon_set}."
            yield Reason("daemon-does-not-fit", message, f"DaemonSet/{daemon_set}", "Lower its requests.")
    for name in sorted(scale_up_plan.booting & set(scale_up_plan.placed.values())):
        if not cluster.all(Node)[name].is_young(now):
            message = f"The plan counts on node {name} to finish booting, but it is too old to be just starting."
            yield Reason("node-booting-for-long", message, f"Node/{name}", "Repair its CSI driver, or cordon it.")


class _Chooser:
    def __init__(
        self,
        cluster: Cluster,
        builder: NodeBuilder,
        pod_groups: PodGroups,
        scale_up_plan: ScaleUpPlan,
        progress: Progress,
    ) -> None:
        self._cluster = cluster
        self._builder = builder
        self._pod_groups = pod_groups
        self._plan = scale_up_plan
        self._progress = progress

    def choose(self) -> None:
        """The greedy outcome stands unless the solver's is strictly better, once the engine has placed its pods."""
        cluster, pod_groups = self._cluster, self._pod_groups
        offerings = Offerings(pod_groups, self._plan)
        with cluster.what_if() as trial:
            self._grow_greedily()
            greedy = proposal = self._option()
            if not is_unbeatable(pod_groups, offerings, greedy):
                proposal = propose(cluster, pod_groups, offerings, greedy, self._progress)
            if not self._is_promising(proposal, greedy):
                trial.keep()
        if not trial.kept:
            with cluster.what_if() as trial:
                if self._follow(proposal) and self._option().beats(greedy, pod_groups):
                    trial.keep()
            if not trial.kept:
                self._grow_greedily()
        self._plan.mix = judge(pod_groups, offerings, self._option(), greedy)

    def _is_promising(self, proposal: Option, greedy: Option) -> bool:
        """At best, the pods that it leaves out will find room at no cost."""
        hoped_for = Option(proposal.nodes, dict.fromkeys(greedy.placed, "") | proposal.placed)
        return hoped_for.beats(greedy, self._pod_groups)

    def _option(self) -> Option:
        return Option(self._plan.new_nodes(), self._plan.placed)

    def _start_over(self) -> Search:
        self._plan.start_over()
        self._pod_groups.start_over()
        return Search(self._cluster, self._builder, self._pod_groups, self._plan)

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
                until_settled(self._pod_groups.pods, search.find_room, "Choosing nodes", self._progress)
                if not search.spread_is_void:
                    search.drop_empty_nodes()
                    trial.keep()
                    return
            first_nodes = search.first_nodes

    def _follow(self, proposal: Option) -> bool:
        """Pods that the engine refuses, or that the blueprint leaves out, go to the greedy search. False if void."""
        search, scale_up_plan, names = self._start_over(), self._plan, {}
        for stand_in, template in proposal.nodes.items():
            names[stand_in] = scale_up_plan.next_name(self._cluster, template.group)
            search.add_node(template, names[stand_in])
        pods = {pod.key: pod for pod in self._pod_groups.pods}
        for done, (key, node) in enumerate(proposal.placed.items()):
            self._progress("Checking the mix", done, len(proposal.placed))
            search.place_on(pods[key], names.get(node, node))
        left = [pod for key, pod in pods.items() if key not in scale_up_plan.placed]
        until_settled(left, search.find_room, "Choosing nodes", self._progress)
        search.drop_empty_nodes()
        return not search.spread_is_void
