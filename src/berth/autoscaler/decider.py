"""One step of the autoscaler: the cluster and the time in, orders out."""

from collections import defaultdict
from datetime import datetime, timedelta

from berth.autoscaler.batch import Batch
from berth.autoscaler.orders import Grow, Orders
from berth.autoscaler.other_autoscalers import cluster_autoscaler_pod, refusal
from berth.autoscaler.plan import make_plan
from berth.autoscaler.provisioning import ProvisioningTracker
from berth.autoscaler.replica_drift import ReplicaDrift
from berth.autoscaler.result import Plan
from berth.autoscaler.scale_down.needed import needed_by, unsettled_in
from berth.autoscaler.scale_down.plan import ScaleDownPlan, ScaleDownRules, scale_down
from berth.autoscaler.scale_down.removals import Removals
from berth.autoscaler.status import group_status, to_remember
from berth.cluster.state import Cluster
from berth.config.autoscaler import AutoscalerSettings
from berth.disruption.policy import must_leave
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.nodegroups.group import Group, find_groups
from berth.nodegroups.template import Template, usable_templates
from berth.nodegroups.upcoming import booting_nodes
from berth.reason import Reason, counted
from berth.scheduling.plugins.node_resources import Scoring

_EXPENDABLE_BELOW = -10  # as for cluster-autoscaler
_VERDICT_WITHIN = timedelta(minutes=1)
_MOST_DOWN = (3, 0.45)  # nodes, and their share


def _counts(pod: Pod, now: datetime) -> bool:
    """A pod that goes long without a verdict has no scheduler."""
    return pod.shape.priority >= _EXPENDABLE_BELOW and (bool(pod.unscheduled) or now - pod.created < _VERDICT_WITHIN)


class Autoscaler:
    def __init__(self, cluster: Cluster, settings: AutoscalerSettings, scoring: Scoring) -> None:
        self._cluster, self._settings = cluster, settings
        self._rules = ScaleDownRules(scoring, settings.removable_below)
        self._batch = Batch(cluster, settings.batch_window)
        self._provisioning = ProvisioningTracker(settings)
        self._removals = Removals(cluster, settings)
        self._drift = ReplicaDrift()
        self._last_growth: datetime | None = None

    def step(self, now: datetime, other_autoscaler: str | None = None) -> Orders:
        """`other_autoscaler` is any sign of a cluster-autoscaler that the cluster's objects do not show."""
        cluster, orders = self._cluster, Orders()
        groups = find_groups(cluster, orders.warnings, now)
        other_autoscaler, outage = other_autoscaler or cluster_autoscaler_pod(cluster), self._outage(now)
        for group in groups:
            group.hold = (
                group.hold or refusal(group, other_autoscaler, self._settings) or outage or self._drift.hold(group, now)
            )
        templates = usable_templates(cluster, groups, now, [])
        booting = booting_nodes(cluster, templates, now)
        for group in groups:
            stored = cluster.get(NodeGroup, group.name)
            self._provisioning.back_offs.setdefault(group.name, stored.status.back_off if stored else None)
            self._provisioning.review(group, booting, now, orders)
        self._removals.clear_orphaned_annotations(groups, now, orders)
        draining = self._removals.draining(groups, orders)
        with cluster.what_if():
            plan = self._plan(groups, now, orders)
            scale_down_plan = self._plan_scale_down(groups, booting, plan, now)
            idle = self._idle_newcomers(groups, booting, now)
        placed = {entry.pod for entry in plan.placements if entry.node in cluster.all(Node)}
        asking = (*(entry.pod for entry in plan.placements), *(entry.pod for entry in plan.pending))
        homeless = [cluster.pending[key] for key in asking if key not in placed and key in cluster.pending]
        # A node that is being drained is quicker and cheaper than a new one.
        wanted_back = self._removals.useful_to(homeless, draining)
        for name, pod in wanted_back.items():
            self._removals.give_up(cluster.all(Node)[name], f"pod {pod.key} needs it", now, orders)
        waiting = [pod for pod in cluster.pending.values() if _counts(pod, now)]
        self._removals.advance(
            [node for node in draining if node.name not in wanted_back], scale_down_plan, waiting, now, orders
        )
        if not orders.release:
            self._buy(groups, plan, idle, now, orders)
        calm_for = (now - self._last_growth).total_seconds() if self._last_growth else float("inf")
        self._removals.begin(scale_down_plan, calm_for, now, orders)
        self._report(groups, templates, booting, now, orders)
        for pool in (*(each.pool for each in orders.grow), *(each.pool for each in orders.retire)):
            self._drift.about_to_write(pool.name)
        return orders

    def resized(self, group: str, before: int, refusal: str | None, now: datetime) -> None:
        """Call once a write of replicas has been made, or has been refused for good."""
        if refusal:
            self._provisioning.back_off(group, refusal, now)
        else:
            self._drift.wrote(group, before, now)

    def _outage(self, now: datetime) -> Reason | None:
        nodes = self._cluster.all(Node).values()
        down = sum(node.is_unready and not node.is_young(now) for node in nodes)
        if down > max(_MOST_DOWN[0], _MOST_DOWN[1] * len(nodes)):
            return Reason("cluster-unhealthy", f"{down} of {len(nodes)} nodes are not ready, so nothing is scaled")
        return None

    def _plan(self, groups: list[Group], now: datetime, orders: Orders) -> Plan:
        cluster = self._cluster
        for pod in [pod for pod in cluster.pending.values() if not _counts(pod, now)]:
            cluster.delete(Pod, pod.key)
        # The guard's refusals count too: they show as SchedulerError.
        turned_away = [pod for pod in cluster.pending.values() if pod.unscheduled]
        if closes_at := self._batch.closes_at(turned_away, now):
            orders.wake_by(closes_at)
        holds = {group: group.hold for group in groups}
        for group in groups:
            group.hold = self._growth_hold(group, now, orders)
        grow = bool(turned_away) and not closes_at
        plan = make_plan(cluster, now, self._rules.scoring, grow, caps=self._settings.caps, groups=groups)
        for group, hold in holds.items():
            group.hold = hold
        orders.warnings += plan.warnings
        for entry in plan.pending if grow else ():
            causes = [each.message for each in entry.reasons if each.nodes is None and each.code != "no-nodes"]
            if causes and not entry.expected_node:
                orders.not_helped[entry.pod] = "; ".join(causes)
        return plan

    def _growth_hold(self, group: Group, now: datetime, orders: Orders) -> Reason | None:
        hold = group.hold or self._provisioning.hold(group, now)
        if not hold and group.pool and (group.pool.marked or any(each.pool is group.pool for each in orders.retire)):
            # More replicas now would keep the marked Machine and not bring a new one.
            return Reason("group-shrinking", f"group {group.name} waits for a Machine to be deleted", group.ref)
        return hold

    def _plan_scale_down(
        self, groups: list[Group], booting: dict[str, Template], plan: Plan, now: datetime
    ) -> ScaleDownPlan:
        if not self._settings.shrinks:
            return ScaleDownPlan()
        needed = needed_by(plan, groups, booting)
        needed |= {
            name: Reason("node-resting", "its last drain was given up") for name in self._removals.backed_off(now)
        }
        for group in groups:
            unlinked = (node.name for node in group.members if node.name not in group.machines)
            needed |= dict.fromkeys(unlinked, Reason("machine-unknown", "it has no Machine"))
        unsettled, first = unsettled_in(plan, groups, booting), self._removals.unneeded.since
        return scale_down(self._cluster, groups, unsettled, needed, now, self._rules, first)

    def _idle_newcomers(self, groups: list[Group], booting: dict[str, Template], now: datetime) -> dict[str, str]:
        """By group, a new node that the plan leaves empty. More of its kind would stay empty too."""
        cluster = self._cluster
        return {
            group.name: node.name
            for group in groups
            for node in group.staying
            if node.is_young(now)
            and not (node.name in booting or node.spec.unschedulable)
            and not any(must_leave(cluster, pod) for pod in cluster.nodes.infos[node.name].pods.values())
        }

    def _buy(self, groups: list[Group], plan: Plan, idle: dict[str, str], now: datetime, orders: Orders) -> None:
        pods, by_name = defaultdict(list), {group.name: group for group in groups}
        for placement in plan.placements:
            pods[placement.node].append(placement.pod)
        for entry in plan.scale_up:
            group = by_name[entry.group]
            if node := idle.get(group.name):
                cause = f"its new node {node} cannot take the pods that its template would; check the template"
                self._provisioning.back_off(group.name, cause, now)
                orders.wake_by(now)
            elif group.pool and not any(each.pool is group.pool for each in orders.retire):
                served = [pods[name] for name in entry.nodes]
                why = f"For {counted(sum(map(len, served)), 'pod')}" if any(served) else "To learn its attach limits"
                limit = f"; limited by {entry.limited_by.message}" if entry.limited_by else ""
                orders.grow.append(Grow(group.pool, served, f"{why}{limit}."))
                self._last_growth = now

    def _report(
        self,
        groups: list[Group],
        templates: list[Template],
        booting: dict[str, Template],
        now: datetime,
        orders: Orders,
    ) -> None:
        first_templates = {template.group: template for template in reversed(templates)}
        for group in groups:
            stored, hold = self._cluster.get(NodeGroup, group.name), group.hold or self._provisioning.hold(group, now)
            if stored or (group.pool and group.spec.max_size):
                starting = sum(node.name in booting for node in group.staying)
                remembered = to_remember(self._cluster, group, first_templates.get(group))
                status = group_status(group, starting, hold, self._provisioning.back_offs[group.name], remembered)
                if stored is None or status != stored.status:
                    orders.statuses[group.name] = status
