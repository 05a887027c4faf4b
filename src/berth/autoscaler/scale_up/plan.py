"""Plans a scale-up: places unschedulable pods on upcoming nodes first, and then on the best mix of new ones."""

from collections.abc import Callable, Iterator
from datetime import datetime

from berth.autoscaler.scale_up.bottleneck import bottlenecks
from berth.autoscaler.scale_up.caps import ClusterCaps, caps_left
from berth.autoscaler.scale_up.mix.choices import NodeChoices
from berth.autoscaler.scale_up.mix.proposal import depending_on_others, propose
from berth.autoscaler.scale_up.mix.quality import assess, is_unbeatable
from berth.autoscaler.scale_up.mix.solution import Solution
from berth.autoscaler.scale_up.not_helped import explain_not_helped
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.pool_warnings import architecture_warnings, other_architecture_warnings, pool_warnings
from berth.autoscaler.scale_up.requirements import worth_probing
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.autoscaler.scale_up.search import Search
from berth.cluster.state import Cluster
from berth.disruption.placeholders import EXPENDABLE_BELOW, is_expendable
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template, Wanted, usable_templates
from berth.nodegroups.upcoming import add_upcoming_nodes
from berth.progress import Progress
from berth.reason import Reason
from berth.scheduling.batch import until_settled

_EXPENDABLE = Reason(
    "pod-expendable",
    f"no node is added for a pod whose priority is below {EXPENDABLE_BELOW}",
    fix=f"If nodes should be added for such pods, give them a PriorityClass of {EXPENDABLE_BELOW} or more.",
)
_SAMPLED = Reason(
    "offerings-sampled",
    "Too many instance types suit these pods to compare them all, so a slightly cheaper mix may exist.",
)


def scale_up(
    cluster: Cluster,
    pods: list[Pod],
    groups: list[Group],
    caps: ClusterCaps,
    now: datetime,
    progress: Progress,
    can_add: Callable[[Template], bool] | None = None,
    into: ScaleUpPlan | None = None,
) -> ScaleUpPlan:
    """Chooses new nodes for the pods. The nodes are added to the cluster, and the pods are bound there.

    `into` is an empty plan to fill in, for a caller that sets its `may_grow`, `freed` or `wants_mix`.
    """
    scale_up_plan = into or ScaleUpPlan()
    scale_up_plan.reasons = {pod.key: [_EXPENDABLE] for pod in pods if is_expendable(pod)}
    pods = [pod for pod in pods if pod.key not in scale_up_plan.reasons]
    wanted = Wanted(cluster, pods, caps, can_add or scale_up_plan.may_grow)
    templates = list(filter(can_add, usable_templates(cluster, groups, now, scale_up_plan.warnings, wanted)))
    if not (templates and pods):
        return scale_up_plan
    templates = worth_probing(cluster, templates, pods)
    builder = NodeBuilder(cluster, templates)
    scale_up_plan.booting = add_upcoming_nodes(cluster, builder, templates, now)
    templates = [each for each in templates if each.is_available or each.group.scaling_blocker] or templates
    scale_up_plan.caps_left = caps_left(cluster, groups, caps)
    pod_groups = PodGroups(cluster, builder, templates, pods, scale_up_plan, progress)
    chooser = Chooser(cluster, builder, pod_groups, scale_up_plan, progress)
    if wanted.is_exact or not chooser.choose_by_solver():
        chooser.choose(assessed=wanted.is_exact and scale_up_plan.wants_mix)
    if scale_up_plan.added and not wanted.is_exact:
        scale_up_plan.warnings.append(_SAMPLED)
    scale_up_plan.limited_by = bottlenecks(cluster, pod_groups, scale_up_plan)
    # No new node helps a pod that is tied to another.
    left = [
        pod for pod in pod_groups.pods if not (pod.key in scale_up_plan.placed or pod.pinned_to or pod.requested_node)
    ]
    explain_not_helped(cluster, builder, templates, left, scale_up_plan)
    scale_up_plan.warnings += _warnings(cluster, builder, scale_up_plan, now)
    scale_up_plan.warnings += dict.fromkeys(pool_warnings(groups, pods, scale_up_plan))
    first_of_its_kind = list(architecture_warnings(cluster, scale_up_plan.new_nodes().values()))
    scale_up_plan.warnings += first_of_its_kind or other_architecture_warnings(cluster, pods, scale_up_plan)
    return scale_up_plan


def _warnings(cluster: Cluster, builder: NodeBuilder, scale_up_plan: ScaleUpPlan, now: datetime) -> Iterator[Reason]:
    for group, added in scale_up_plan.added.items():
        if added and not group.is_autoscaled:
            message = f"Group {group.name} has no known maximum size, so the plan grows it as far as needed."
            fix = f"Add a NodeGroup named {group.name} with spec.maxSize."
            yield Reason("group-max-size-unknown", message, group.ref, fix)
        for daemon_set in sorted(name for name, of in builder.daemons_left_out if added and of == group.name):
            message = f"New nodes of group {group.name} have no room for a pod of DaemonSet {daemon_set}."
            yield Reason("daemon-does-not-fit", message, f"DaemonSet/{daemon_set}", "Lower its requests.")
    for name in sorted(scale_up_plan.booting & set(scale_up_plan.placed.values())):
        if not cluster.all(Node)[name].is_young(now):
            message = f"The plan counts on node {name} to finish booting, but it is too old to be just starting."
            yield Reason(
                "node-booting-for-long", message, f"Node/{name}", "Repair its CSI or DRA driver, or cordon it."
            )


class Chooser:
    """Fills in a scale-up plan with the better of the greedy solution and the solver's."""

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

    def choose(self, assessed: bool = True) -> None:
        """Keeps the greedy solution, unless the solver's is strictly better once the engine has placed its pods.

        Turn `assessed` off if the templates are only a sample, since a lower bound would not cover the others.
        """
        cluster, pod_groups = self._cluster, self._pod_groups
        self._plan.start_over()
        choices = NodeChoices(pod_groups, self._plan)
        with cluster.what_if() as trial:
            self._grow_greedily()
            greedy = proposal = self._solution()
            if not is_unbeatable(pod_groups, choices, greedy):
                proposal = propose(cluster, pod_groups, choices, greedy, self._progress)
            if not self._is_promising(proposal, greedy):
                trial.keep()
        if not trial.kept:
            with cluster.what_if() as trial:
                if self._follow(proposal) and self._solution().beats(greedy, pod_groups):
                    trial.keep()
            if not trial.kept:
                self._grow_greedily()
        self._plan.mix = assess(pod_groups, choices, self._solution(), greedy) if assessed else None

    def choose_by_solver(self) -> bool:
        """Follows the solver with no greedy solution to compare, which saves placing every pod twice.

        Only pods that depend on others are placed greedily first. False, with the cluster unchanged, if a pod is
        left that some template suits.
        """
        cluster, pod_groups = self._cluster, self._pod_groups
        choices = NodeChoices(pod_groups, self._plan)
        with cluster.what_if():
            self._grow_greedily(depending_on_others(cluster, pod_groups.pods))
            proposal = propose(cluster, pod_groups, choices, self._solution(), self._progress)
        with cluster.what_if() as trial:
            holds = self._follow(proposal)
            left = [pod for pod in pod_groups.pods if pod.key not in self._plan.placed]
            if holds and not any(map(pod_groups.suitable, left)):
                trial.keep()
        return trial.kept

    def _is_promising(self, proposal: Solution, greedy: Solution) -> bool:
        """Whether the proposal would win if the pods that it leaves out needed no further node."""
        hoped_for = Solution(proposal.nodes, dict.fromkeys(greedy.placed, "") | proposal.placed)
        return hoped_for.beats(greedy, self._pod_groups)

    def _solution(self) -> Solution:
        return Solution(self._plan.new_nodes(), self._plan.placed)

    def _start_over(self) -> Search:
        self._plan.start_over()
        self._pod_groups.start_over()
        return Search(self._cluster, self._builder, self._pod_groups, self._plan)

    def _grow_greedily(self, only: list[Pod] | None = None) -> None:
        """Places the pods one by one, adding a node whenever one fits nowhere.

        The first node of a group or offering may add a zone, which breaks the topology spread of pods placed before
        it. The search then starts over with those first nodes already there. Each round adds one, so this ends.
        """
        first_nodes: dict[str, Template] = {}
        while True:
            with self._cluster.what_if() as trial:
                search = self._start_over()
                for name, template in first_nodes.items():
                    search.add_node(template, name)
                pods = self._pod_groups.pods if only is None else only
                until_settled(self._cluster, pods, search.find_node, "Choosing nodes", self._progress)
                if not search.spread_is_broken:
                    search.drop_empty_nodes()
                    trial.keep()
                    return
            first_nodes = search.first_nodes

    def _follow(self, proposal: Solution) -> bool:
        """Places the pods as proposed, and the rest greedily. False if that breaks a topology spread constraint."""
        search, scale_up_plan, names = self._start_over(), self._plan, {}
        for temporary_name, template in proposal.nodes.items():
            names[temporary_name] = scale_up_plan.next_name(self._cluster, template.group)
            search.add_node(template, names[temporary_name])
        pods = {pod.key: pod for pod in self._pod_groups.pods}
        for done, (key, node) in enumerate(proposal.placed.items()):
            self._progress("Checking the mix", done, len(proposal.placed))
            search.place_on(pods[key], names.get(node, node))
        left = [pod for key, pod in pods.items() if key not in scale_up_plan.placed]
        until_settled(self._cluster, left, search.find_node, "Choosing nodes", self._progress)
        search.drop_empty_nodes()
        return not search.spread_is_broken
