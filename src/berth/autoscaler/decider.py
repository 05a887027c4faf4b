"""One step of the autoscaler: the cluster and the time in, orders out."""

from collections import defaultdict
from datetime import datetime, timedelta

from berth.autoscaler.batch import Batch
from berth.autoscaler.orders import Increase, NodeRequest, Orders
from berth.autoscaler.other_autoscalers import cluster_autoscaler_pod, refusal
from berth.autoscaler.plan import make_plan
from berth.autoscaler.provisioning import ProvisioningTracker
from berth.autoscaler.replace.replacements import Replacements
from berth.autoscaler.replica_drift import ReplicaDrift
from berth.autoscaler.result import NewNode, Plan
from berth.autoscaler.scale_down.needed import needed_by, unsettled_in
from berth.autoscaler.scale_down.plan import scale_down
from berth.autoscaler.scale_down.removals import Removals
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.status import group_status, to_remember
from berth.cluster.state import Cluster
from berth.config.autoscaler import AutoscalerSettings
from berth.disruption.placeholders import is_expendable
from berth.disruption.policy import must_leave
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import NodeGroup
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_virtual
from berth.nodegroups.group import Group, find_groups
from berth.nodegroups.offering import CAPACITY_TYPE, Offering
from berth.nodegroups.template import Template, usable_templates
from berth.nodegroups.upcoming import booting_nodes
from berth.reason import Reason, counted

_VERDICT_WITHIN = timedelta(minutes=1)
_MOST_DOWN = (3, 0.45)  # nodes, and their share


def is_considered(pod: Pod, now: datetime) -> bool:
    """Whether a pending pod matters to scaling. One that stays long with no PodScheduled condition has no scheduler.

    From Kubernetes 1.35, a pod that waits to be bound has a nominated node and no such condition. A pod that is
    yet to get its ResourceClaims may never get them, since a quota may refuse those.
    """
    awaits_claims = not pod.own_claims and any(not each.resource_claim_name for each in pod.shape.spec.resource_claims)
    return not (is_expendable(pod) or awaits_claims) and (
        bool(pod.unscheduled or pod.nominated_node) or now - pod.created < _VERDICT_WITHIN
    )


def _offering_of(new: NewNode, simulated: Node | None, group: Group) -> Offering | None:
    """The offering that a plan chose. A node that is added to learn a limit is not simulated, and is the cheapest."""
    labels = simulated.metadata.labels if simulated else {}
    possible = [
        each
        for each in group.offerings
        if each.instance_type in (None, new.instance_type)
        and each.zone in (None, new.zone)
        and each.capacity_type in (None, labels.get(CAPACITY_TYPE, each.capacity_type))
    ]
    return min(possible, key=lambda each: (each.price_per_hour is None, each.price_per_hour), default=None)


class Autoscaler:
    """Decides which nodes to add and remove. Between steps it keeps only timers and backoffs."""

    def __init__(self, cluster: Cluster, settings: AutoscalerSettings) -> None:
        self._cluster, self._settings = cluster, settings
        cluster.startup_taints = settings.startup_taints
        self._batch = Batch(cluster, settings.batch_window)
        self._provisioning = ProvisioningTracker(settings)
        self._removals = Removals(cluster, settings)
        self._replacements = Replacements(cluster, settings, self._removals.policy)
        self._drift = ReplicaDrift()
        self._scaled_up: dict[str, datetime] = {}  # by group

    def step(self, now: datetime, other_autoscaler: str | None = None, may_release: bool = True) -> Orders:
        """Decides what to write now.

        `other_autoscaler` is any sign of a cluster-autoscaler that the cluster's objects do not show.
        `may_release` is whether the autoscaler has the rights to start a replacement first.
        """
        cluster, orders = self._cluster, Orders()
        other_autoscaler, outage = other_autoscaler or cluster_autoscaler_pod(cluster), self._outage(now)
        groups = [
            group.blocked_by(
                group.scaling_blocker
                or refusal(group, other_autoscaler, self._settings)
                or outage
                or self._drift.blocker(group, now)
            )
            for group in find_groups(cluster, orders.warnings, now)
        ]
        self._forget_gone({group.name for group in groups}, now)
        templates = usable_templates(cluster, groups, now, [])
        booting = booting_nodes(cluster, templates, now)
        for group in groups:
            stored = cluster.get(NodeGroup, group.name)
            self._provisioning.back_offs.setdefault(group.name, stored.status.back_off if stored else None)
        groups = [self._provisioning.review(group, booting, now, orders) for group in groups]
        self._removals.cancel_orphaned_deletions(groups, now, orders)
        draining = self._removals.draining(groups, orders)
        self._removals.start_step(now)
        short_of_pods = self._removals.kept_for_workloads(now, may_release) if self._settings.shrinks else {}
        self._replacements.review(groups, booting, self._removals.backed_off(now), now, orders)
        with cluster.what_if():
            plan = self._plan(groups, now, orders)
            scale_down_plan = self._plan_scale_down(groups, booting, plan, short_of_pods, now)
            idle = self._idle_new_nodes(groups, booting, now)
            offerings = self._chosen_offerings(groups, plan)
        placed = {entry.pod for entry in plan.placements if entry.node in cluster.all(Node)}
        asking = (*(entry.pod for entry in plan.placements), *(entry.pod for entry in plan.pending))
        unplaced = [cluster.pending[key] for key in asking if key not in placed and key in cluster.pending]
        # A node that is being drained is quicker and cheaper than a new one.
        wanted_back = self._removals.useful_to(unplaced, draining)
        for name, pod in wanted_back.items():
            self._removals.give_up(cluster.all(Node)[name], f"pod {pod.key} needs it", now, orders)
        waiting = [pod for pod in cluster.pending.values() if is_considered(pod, now)]
        self._removals.advance(
            [node for node in draining if node.name not in wanted_back], scale_down_plan, waiting, now, orders
        )
        if not orders.uncordon:
            self._increase(groups, plan, offerings, idle, now, orders)
        self._removals.begin(scale_down_plan, self._scaled_up, self._replacements.due, now, orders)
        if self._settings.replaces and self._settings.most_drains:
            is_changing = draining or plan.placements or plan.scale_up or scale_down_plan.removable
            self._replace(groups, templates, scale_down_plan, not is_changing, booting, now, orders)
        self._report(groups, templates, booting, now, orders)
        for resizing in (orders.increase, orders.cancel_requests, orders.delete):
            for order in resizing:
                self._drift.about_to_write(order.group.name)
        return orders

    def resized(self, group: str, before: int, refusal: str | None, now: datetime) -> None:
        """Records that a group's target size was changed from `before`, or that the change was refused for good."""
        if refusal:
            self._provisioning.back_off(group, refusal, now)
        else:
            self._drift.wrote(group, before, now)

    def _forget_gone(self, groups: set[str], now: datetime) -> None:
        self._scaled_up = {name: at for name, at in self._scaled_up.items() if name in groups}
        self._provisioning.keep_only(groups)
        self._drift.forget_old(now)

    def _replace(
        self,
        groups: list[Group],
        templates: list[Template],
        scale_down_plan: ScaleDownPlan,
        is_at_rest: bool,
        booting: dict[str, Template],
        now: datetime,
        orders: Orders,
    ) -> None:
        for group in groups:
            is_booting = any(node.name in booting and node.name not in group.boot_timed_out for node in group.staying)
            is_at_rest &= not (is_booting or group.upcoming or len(group.staying) < len(group.members))
        open_groups = {each.name for each in groups if each.provided and not self._scale_up_blocker(each, now, orders)}
        templates = [each for each in templates if each.group.name in open_groups]
        self._replacements.begin(groups, templates, scale_down_plan, is_at_rest, now, orders)
        if start := orders.start_replacement:
            self._drift.about_to_write(start.increase.group.name)
            self._scaled_up[start.increase.group.name] = now

    def _outage(self, now: datetime) -> Reason | None:
        nodes = [node for node in self._cluster.all(Node).values() if not is_virtual(node)]
        down = sum(node.is_unready and not node.is_young(now) for node in nodes)
        if down > max(_MOST_DOWN[0], _MOST_DOWN[1] * len(nodes)):
            return Reason("cluster-unhealthy", f"{down} of {len(nodes)} nodes are not ready, so nothing is scaled")
        return None

    def _plan(self, groups: list[Group], now: datetime, orders: Orders) -> Plan:
        cluster = self._cluster
        for pod in [pod for pod in cluster.pending.values() if not is_considered(pod, now)]:
            cluster.delete(Pod, pod.key)
        # The guard's refusals count too: they show as SchedulerError.
        unschedulable = [pod for pod in cluster.pending.values() if pod.unscheduled]
        if closes_at := self._batch.closes_at(unschedulable, now):
            orders.wake_by(closes_at)
        groups = [group.blocked_by(self._scale_up_blocker(group, now, orders)) for group in groups]
        grow = bool(unschedulable) and not closes_at
        plan = make_plan(cluster, now, grow=grow, caps=self._settings.caps, groups=groups)
        orders.warnings += plan.warnings
        for entry in plan.pending if grow else ():
            causes = [each.message for each in entry.reasons if each.nodes is None and each.code != "no-nodes"]
            if causes and not entry.expected_node:
                orders.not_helped[entry.pod] = "; ".join(causes)
        return plan

    def _scale_up_blocker(self, group: Group, now: datetime, orders: Orders) -> Reason | None:
        blocker, provided = group.scaling_blocker or self._provisioning.back_off_reason(group, now), group.provided
        if not blocker and provided and (provided.has_requested_deletions or orders.nodes_removed_from(group.name)):
            # A higher target size now might keep the instance that is to go, and bring no new one.
            message = f"group {group.name} waits for a {provided.instance_kind} to be deleted"
            return Reason("group-shrinking", message, group.ref)
        return blocker

    def _plan_scale_down(
        self,
        groups: list[Group],
        booting: dict[str, Template],
        plan: Plan,
        short_of_pods: dict[str, Reason],
        now: datetime,
    ) -> ScaleDownPlan:
        if not self._settings.shrinks:
            return ScaleDownPlan()
        needed = short_of_pods | self._replacements.needed | needed_by(self._cluster, plan, groups, booting)
        needed |= {
            name: Reason("node-resting", "its last drain was given up") for name in self._removals.backed_off(now)
        }
        for group in groups:
            unlinked = (node.name for node in group.members if node.name not in group.instances)
            kind = group.provided.instance_kind if group.provided else "Machine"
            needed |= dict.fromkeys(unlinked, Reason("machine-unknown", f"it has no {kind}"))
        unsettled, first = unsettled_in(plan, groups, booting), self._replacements.due or self._removals.unneeded.since
        below = self._settings.removable_below
        with self._cluster.what_if():
            return scale_down(self._cluster, groups, unsettled, needed, now, below, first, policy=self._removals.policy)

    def _idle_new_nodes(self, groups: list[Group], booting: dict[str, Template], now: datetime) -> dict[str, str]:
        """By group, a new node that the plan leaves empty. More of its kind would stay empty too."""
        cluster = self._cluster
        return {
            group.name: node.name
            for group in groups
            for node in group.staying
            if node.is_young(now)
            and not (node.name in booting or node.spec.unschedulable or node.is_unreachable)
            and not any(must_leave(cluster, pod) for pod in cluster.nodes.infos[node.name].pods.values())
        }

    def _chosen_offerings(self, groups: list[Group], plan: Plan) -> dict[str, Offering | None]:
        """The offering of each new node, by the node's name. Call it while the plan's nodes are in the cluster."""
        by_name = {group.name: group for group in groups}
        return {
            new.name: _offering_of(new, self._cluster.get(Node, new.name), by_name[entry.group])
            for entry in plan.scale_up
            for new in entry.details
        }

    def _increase(
        self,
        groups: list[Group],
        plan: Plan,
        offerings: dict[str, Offering | None],
        idle: dict[str, str],
        now: datetime,
        orders: Orders,
    ) -> None:
        pods, by_name = defaultdict(list), {group.name: group for group in groups}
        for placement in plan.placements:
            pods[placement.node].append(placement.pod)
        for entry in plan.scale_up:
            group = by_name[entry.group]
            if node := idle.get(group.name):
                cause = f"its new node {node} cannot take the pods that its template would; check the template"
                self._provisioning.back_off(group.name, cause, now)
                orders.wake_by(now)
            elif group.provided and not orders.nodes_removed_from(group.name):
                served = [pods[name] for name in entry.nodes]
                why = f"For {counted(sum(map(len, served)), 'pod')}" if any(served) else "To learn its attach limits"
                limit = f"; limited by {entry.limited_by.message}" if entry.limited_by else ""
                requests = [NodeRequest(offerings[name], pods[name]) for name in entry.nodes]
                orders.increase.append(Increase(group, requests, f"{why}{limit}."))
                self._scaled_up[group.name] = now

    def _report(
        self,
        groups: list[Group],
        templates: list[Template],
        booting: dict[str, Template],
        now: datetime,
        orders: Orders,
    ) -> None:
        first_templates = {template.group.name: template for template in reversed(templates)}
        for group in groups:
            stored = self._cluster.get(NodeGroup, group.name)
            blocker = group.scaling_blocker or self._provisioning.back_off_reason(group, now)
            if stored or (group.provided and group.spec.max_size):
                starting = sum(node.name in booting for node in group.staying)
                remembered = to_remember(self._cluster, group, first_templates.get(group.name))
                status = group_status(group, starting, blocker, self._provisioning.back_offs[group.name], remembered)
                if stored is None or status != stored.status:
                    orders.statuses[group.name] = status
