"""Runs a pod's plugins over all nodes. Every decider asks here, so they cannot disagree."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from berth.cluster.admission.quotas import NOT_CREATED_CODES
from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.framework import NO_NODES, ActivePlugins, Filters, Plugin, Profile, Reach
from berth.scheduling.nominees import nominees_by_node
from berth.scheduling.registry import build_profile

Rejections = list[tuple[Plugin, Rejection]]

# Each term is a search of all pods, so a pod with thousands would hold up the others for minutes.
_MAX_TERMS = 100
_TOO_MANY_TERMS = Reason(
    "too-many-terms",
    f"pod has more than {_MAX_TERMS} pod affinity terms and topology spread constraints",
    fix="Merge terms, for example with the In operator.",
)


class Fit:
    """The nodes that one pod fits on, and why not on the others. Evaluate again after each change to the cluster."""

    def __init__(
        self,
        state: CycleState,
        profile: Profile,
        plugins: ActivePlugins,
        pre_filter_reason: Reason | None,
        rejections: Rejections,
    ) -> None:
        self.state = state
        self.profile = profile
        self.plugins = plugins
        self.pre_filter_reason = pre_filter_reason  # what keeps the pod off all nodes; then no filter has run
        self.rejections = rejections  # in filter order
        rejected = ~state.nodes.present
        for _, rejection in rejections:
            rejected |= rejection.nodes
        self.feasible: Mask = state.nodes.mask_of([]) if pre_filter_reason else ~rejected

    def ranking(self, scoring: Scoring | None = None, resources_only: bool = False) -> Scores:
        """Positive numbers that order the feasible rows as their summed scores do, and 0 for all other rows.

        At least one row must be feasible. `scoring` overrides the configured one, and
        `resources_only` leaves out all other scores, which take most of the time.
        """
        state, profile, plugins = self._scored_by(scoring) if scoring else (self.state, self.profile, self.plugins)
        feasible, sum_type = self.feasible, profile.sum_type
        ones: Scores = feasible.astype(sum_type)
        total = ones
        for joint_scorer, weights in plugins.joint_scorers.items():
            total = total + joint_scorer(state, weights)
        for plugin, weight in () if resources_only else plugins.lone_scorers:
            score = plugin.score(state, feasible)
            if not isinstance(score, int):
                total = total + (score if weight == 1 else np.multiply(score, weight, dtype=sum_type))
        total *= ones
        return total

    def plugin_scores(self, scoring: Scoring | None = None) -> dict[str, Scores | int]:
        """Each plugin's weighted score, heaviest plugin first. They have a meaning on feasible rows only."""
        state, profile, plugins = self._scored_by(scoring)
        sum_type = profile.sum_type
        scores: dict[str, Scores | int] = {plugin.name: 0 for plugin in profile.weights}
        for plugin, weight in plugins.scorers:
            score = plugin.score(state, self.feasible)
            scores[plugin.name] = (
                weight * score if isinstance(score, int) else np.multiply(score, weight, dtype=sum_type)
            )
        return scores

    def _scored_by(self, scoring: Scoring | None) -> tuple[CycleState, Profile, ActivePlugins]:
        state = self.state.with_scoring(scoring)
        profile = build_profile(state.config, state.args)
        return state, profile, profile.active_for(state.pod)

    def reasons_on(self, row: int) -> list[Reason]:
        """Every reason against one node."""
        if self.pre_filter_reason:
            return [self.pre_filter_reason]
        return list(dict.fromkeys(rejection.reason for _, rejection in self.rejections if rejection.nodes[row]))

    def codes(self) -> set[str]:
        """The code of every reason against any node. Resolving one that a summary hides may let the pod preempt."""
        present = self.state.nodes.present
        found = {rejection.reason.code for _, rejection in self.rejections if (rejection.nodes & present).any()}
        return {self.pre_filter_reason.code} if self.pre_filter_reason else found or {NO_NODES}

    def summary(self, among: Mask | None = None) -> list[Reason]:
        """The reasons with their node counts. As in kube-scheduler, a node counts under the first filter it fails."""
        if self.pre_filter_reason:
            return [self.pre_filter_reason]
        ruled_out: dict[Reason, Mask] = {}
        unexplained = before_plugin = self.state.nodes.present if among is None else among
        current = None
        for plugin, rejection in self.rejections:
            if plugin is not current:
                current, before_plugin = plugin, unexplained
            counted = rejection.nodes & (before_plugin if plugin.reports_all_reasons else unexplained)
            for reason, mask in ruled_out.items() if plugin.reports_all_reasons else ():
                if reason.message == rejection.reason.message:  # in other respects they may differ
                    counted = counted & ~mask
            if counted.any():
                ruled_out[rejection.reason] = ruled_out.get(rejection.reason, False) | counted
                unexplained = unexplained & ~counted
        return [replace(reason, nodes=int(np.count_nonzero(mask))) for reason, mask in ruled_out.items()]


def describe(reasons: list[Reason], node_count: int, fitting: int = 0) -> str:
    """A summary in the words of kube-scheduler's FailedScheduling event."""
    if not reasons:
        return f"{fitting}/{node_count} nodes are available." if node_count else "no nodes available to schedule pods"
    if reasons[0].code in NOT_CREATED_CODES:  # no scheduler sees such a pod
        return f"the pod is forbidden: {reasons[0].message}"
    counts: Counter[str] = Counter()
    for reason in reasons:
        counts[reason.message] += reason.nodes or 0
    parts = sorted(f"{count} {message}" if count else message for message, count in counts.items())
    return f"{fitting}/{node_count} nodes are available: {', '.join(parts)}."


def evaluate(cluster: Cluster, pod: Pod, filters: Filters = Filters.ALL) -> Fit:
    """Runs the filters of the pod's profile on every node. The pod itself must not be bound in the cluster.

    It may change the cluster and change it back, so do not call it while iterating over the cluster's own pods.
    """
    state = CycleState(cluster, pod)
    profile = build_profile(state.config, state.args)
    plugins = profile.active_for(pod)
    if pod.refusal:
        return Fit(state, profile, plugins, pod.refusal, [])
    if len(pod.shape.terms) + len(pod.shape.spec.topology_spread_constraints) > _MAX_TERMS:
        return Fit(state, profile, plugins, _TOO_MANY_TERMS, [])
    for plugin in plugins.pre_filters:
        if pre_filter_reason := plugin.pre_filter(state):
            return Fit(state, profile, plugins, pre_filter_reason, [])
    chosen = plugins.filters[filters]
    rejections = _run(state, chosen)
    if cluster.nominees:
        rejections += _run_with_nominees(state, plugins, chosen)
        rejections.sort(key=lambda found: chosen.index(found[0]))
    if plugins.aborting_codes and filters is Filters.ALL and (error := _first_error(state, plugins, rejections)):
        return Fit(state, profile, plugins, error, [])
    return Fit(state, profile, plugins, None, rejections)


def _first_error(state: CycleState, plugins: ActivePlugins, rejections: Rejections) -> Reason | None:
    left = state.nodes.present
    for _, rejection in rejections:
        if rejection.reason.code in plugins.aborting_codes and (rejection.nodes & left).any():
            return rejection.reason
        left = left & ~rejection.nodes
    return None


def _run(state: CycleState, filters: tuple[Plugin, ...]) -> Rejections:
    return [(plugin, rejection) for plugin in filters for rejection in plugin.filter(state)]


def _run_with_nominees(state: CycleState, plugins: ActivePlugins, filters: tuple[Plugin, ...]) -> Rejections:
    """Runs the filters again for each node with its own nominated pods in place, and no other node's."""
    cluster, pod, ahead = state.cluster, state.pod, nominees_by_node(state)
    if not ahead:
        return []
    nominees = [other for pods in ahead.values() for other in pods]
    reach = max([Reach.NONE, *(plugin.nominee_reach(state, nominees) for plugin in plugins.filters[Filters.ALL])])
    if reach is Reach.NONE:
        return [(plugin, found) for plugin in filters for found in plugin.filter_with_nominees(state)]
    rejections = []
    for batch in [[node] for node in ahead] if reach is Reach.ANY_NODE else [list(ahead)]:
        only = state.nodes.named(*batch)
        with cluster.what_if():
            for node in batch:
                for other in ahead[node]:
                    cluster.upsert(replace(other, node_name=node))
            found = _run(CycleState(cluster, pod), filters)
            rejections += [(plugin, replace(rejection, nodes=rejection.nodes & only)) for plugin, rejection in found]
    state.nodes.sync()
    return rejections
