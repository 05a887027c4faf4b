"""Places pods through the scheduling engine: as the solver proposes, or greedily, one new node at a time."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.autoscaler.scale_up.shared_claims import nodes_fitting_all, pods_sharing_claims
from berth.cluster.index.arrays import Mask
from berth.cluster.scheduler_config import Scoring
from berth.cluster.state import Cluster
from berth.kube.objects.node import HOSTNAME
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.template import Template
from berth.scheduling.choice import best_row
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.replica_series import ReplicaSeries
from berth.scheduling.signature import pod_signature


class Search:
    """One try at placing all the pods. It records its nodes and placements in the scale-up plan."""

    def __init__(
        self, cluster: Cluster, builder: NodeBuilder, pod_groups: PodGroups, scale_up_plan: ScaleUpPlan
    ) -> None:
        self._cluster = cluster
        self._series = ReplicaSeries(cluster)
        self._builder = builder
        self._pod_groups = pod_groups
        self._plan = scale_up_plan
        self._sharing_claims = pods_sharing_claims(cluster, pod_groups.pods)
        self._added: Counter[Template] = Counter()
        self._index = {each: index for index, each in enumerate(pod_groups.templates)}
        self._added_by_index = np.zeros(len(self._index), dtype=np.int64)
        self._priority_of = np.array([each.group.spec.priority for each in self._index])
        self._growable: Mask = pod_groups.candidates.copy()
        self._is_growable_stale = False
        self._priorities = sorted({each.group.spec.priority for each in pod_groups.templates}, reverse=True)
        self._new_rows: defaultdict[int, list[int]] = defaultdict(list)  # by the group's priority
        self._upcoming_rows = [cluster.nodes.infos[name].row for name in pod_groups.upcoming]
        # For pods that are alike, the templates that spread or affinity has ruled out since the last placement.
        self._ruled_out: defaultdict[Hashable, set[Template]] = defaultdict(set)
        self._spreads: set[tuple[str, tuple[Template, ...]]] = (
            set()
        )  # of placed pods: a topology key, and their templates
        self.first_nodes: dict[str, Template] = {}
        self.spread_is_broken = False

    def add_node(self, template: Template, name: str) -> None:
        self._builder.add(template, name)
        self._count(template, name)

    def drop_empty_nodes(self) -> None:
        used = set(self._plan.placed.values())
        for name, template in self._plan.new_nodes().items():
            if name not in used:
                self._plan.drop(template.group, name)
                self._builder.remove(template, name)

    def place_on(self, pod: Pod, node: str) -> None:
        """Places the pod on this node, or leaves it pending if a filter rejects the node."""
        fit, row = evaluate(self._cluster, pod), self._cluster.nodes.infos[node].row
        if fit.feasible[row]:
            self._place(fit, row)
            self._pod_groups.mark_tried(pod)

    def find_node(self, pod: Pod) -> bool:
        if pod.key not in self._plan.placed:
            sharers = [each for each in self._sharing_claims.get(pod.key, ()) if each.key not in self._plan.placed]
            if sharers and self._place_anywhere(pod, sharers):
                for other in sharers[1:]:
                    self._place_on_known(evaluate(self._cluster, other))
            else:
                self._place_anywhere(pod, [])
        self._pod_groups.mark_tried(pod)
        return pod.key in self._plan.placed

    def _count(self, template: Template, name: str) -> None:
        is_first_of_offering = template.offering and not (template.members or self._added[template])
        if is_first_of_offering or not self._plan.size(template.group):
            self.first_nodes[name] = template
            self.spread_is_broken |= any(self._opens_domain(template, *spread) for spread in self._spreads)
        self._plan.add(template, name)
        self._added[template] += 1
        self._added_by_index[self._index[template]] += 1
        self._is_growable_stale |= self._plan.may_be_at_limit(template.group)
        self._new_rows[template.group.spec.priority].append(self._cluster.nodes.infos[name].row)

    def _opens_domain(self, template: Template, key: str, suitable: tuple[Template, ...]) -> bool:
        known = {each.labels.get(key) for each in suitable if each.members or self._added[each]}
        return key in template.labels and template.labels[key] not in known

    def _place_anywhere(self, pod: Pod, sharers: list[Pod]) -> bool:
        """Tries the upcoming nodes, and then for each group priority in turn its new nodes and one more."""
        fit = self._evaluate(pod, sharers)
        if self._upcoming_rows and self._place_on_known(fit, fit.state.nodes.mask_of(self._upcoming_rows)):
            return True
        for priority in self._priorities:
            lower = [row for other, rows in self._new_rows.items() if other < priority for row in rows]
            if self._place_on_known(fit, ~fit.state.nodes.mask_of(lower) if lower else None):
                return True
            ruled_out = self._ruled_out[pod_signature(fit.state)]
            templates = self._open_templates(pod, priority, ruled_out)
            if any(self._place_on_new(pod, sharers, template, ruled_out) for template in templates):
                return True
            if templates and priority != self._priorities[-1]:
                fit = self._evaluate(pod, sharers)  # the trials changed the cluster
        return False

    def _open_templates(self, pod: Pod, priority: int, ruled_out: set[Template]) -> list[Template]:
        is_open = self._can_grow() & (self._priority_of == priority)
        is_open[[self._index[each] for each in ruled_out]] = False
        return self._pod_groups.best_templates(pod, is_open, self._added_by_index)

    def _can_grow(self) -> Mask:
        """By template, whether the plan may add one more. A group may have hundreds, so this is kept between nodes."""
        if self._is_growable_stale:
            self._growable = np.array([self._plan.can_grow(each) for each in self._index])
            self._is_growable_stale = False
        return self._growable

    def _evaluate(self, pod: Pod, sharers: list[Pod]) -> Fit:
        fit = self._series.evaluate(pod)
        if sharers:
            fit.feasible = fit.feasible & nodes_fitting_all(self._cluster, sharers)
        return fit

    def _place_on_known(self, fit: Fit, among: Mask | None = None) -> bool:
        feasible = fit.feasible
        fit.feasible = feasible if among is None else feasible & among
        row = best_row(fit, Scoring.PACK)
        fit.feasible = feasible
        if row is not None:
            self._place(fit, row)
        return row is not None

    def _place_on_new(self, pod: Pod, sharers: list[Pod], template: Template, ruled_out: set[Template]) -> bool:
        name = self._plan.next_name(self._cluster, template.group)
        with self._cluster.what_if() as trial:
            self._builder.add(template, name)
            fit, row = self._evaluate(pod, sharers), self._cluster.nodes.infos[name].row
            if fit.feasible[row]:
                self._count(template, name)
                self._place(fit, row)
                trial.keep()
            elif any(plugin.cross_node and found.nodes[row] for plugin, found in fit.rejections):
                ruled_out.add(template)
        return trial.kept

    def _place(self, fit: Fit, row: int) -> None:
        pod = fit.state.pod
        self._plan.placed[pod.key] = self._series.place(fit, row)
        self._ruled_out.clear()
        for constraint in fit.state.filtered.spec.topology_spread_constraints:
            if constraint.when_unsatisfiable == "DoNotSchedule" and constraint.topology_key != HOSTNAME:
                self._spreads.add((constraint.topology_key, self._pod_groups.suitable(pod)))
