"""Taints, drains and deletes unneeded nodes. Their nodes and instances show the progress, so any process can go on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from berth.autoscaler.orders import CancelDeletion, DeleteNodes, Orders, Uncordon
from berth.autoscaler.scale_down.blockers import scale_down_policy
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.timers import Timers
from berth.cluster.state import Cluster
from berth.config.autoscaler import AutoscalerSettings
from berth.disruption.availability import Availability, Shortage
from berth.disruption.drain import Drain, DrainProgress
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import Fate, pods_to_drain
from berth.disruption.start_first_rules import refused_because
from berth.kube.duration import format_duration
from berth.kube.objects.node import CORDON, Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import AUTOSCALER, is_marked_unneeded, is_owned_by_autoscaler
from berth.nodegroups.group import Group
from berth.nodegroups.provider import InstanceState
from berth.reason import Reason
from berth.scheduling.engine import evaluate

_MOST_EMPTY = 8  # nodes in removal at once, beyond --max-drains
_BACK_OFF = 3  # times the unneeded time, after a drain that was given up
_SETTLE_SECONDS = 2  # for a controller to replace the last pod
_WRITE_SECONDS = 60  # the longest that an API server works on one
_TICK = timedelta(seconds=1)
_RIGHTS_FIX = "Grant that, as the chart does with start-first.enabled."


class Removals:
    """Call `start_step` before each round of decisions, outside any what-if."""

    _simulator: DrainSimulator
    _availability: Availability

    def __init__(self, cluster: Cluster, settings: AutoscalerSettings) -> None:
        self._cluster, self._settings = cluster, settings
        self.policy = scale_down_policy(settings.deletes_empty_dir, settings.start_first)
        self.unneeded, self._cordoned_for, self._empty_for = Timers(), Timers(), Timers()
        self._orphaned_for = Timers()
        self._drains: dict[str, Drain] = {}
        self._shortages: dict[str, Shortage] = {}
        self._is_first_step = True
        self._backoff_until: dict[str, datetime] = {}  # by node, until when

    def start_step(self, now: datetime) -> None:
        cluster, settings = self._cluster, self._settings
        self._simulator = DrainSimulator(cluster, self.policy, now)
        self._availability = Availability(cluster, self._simulator.pdbs, self._shortages, settings.drain_timeout)

    def draining(self, groups: list[Group], orders: Orders) -> list[Node]:
        """The nodes that the autoscaler has cordoned, and whose deletion has not been requested yet."""
        being_deleted = orders.being_deleted = {
            name
            for group in groups
            for name, instance in group.instances.items()
            if instance.state is not InstanceState.ACTIVE
        }
        return [
            node
            for node in self._cluster.in_order(Node)
            if is_owned_by_autoscaler(node) and not (node.name in being_deleted or node.metadata.deletion_timestamp)
        ]

    def cancel_orphaned_deletions(self, groups: list[Group], now: datetime, orders: Orders) -> None:
        """Undoes deletions that were left half done, as by a crash. The removal of each node then starts over.

        It waits first, since a write that got no answer may still land, and would then take some other instance.
        """
        orphaned = {
            instance.ref: CancelDeletion(group, instance)
            for group in groups
            if group.provided
            for instance in group.provided.orphaned_deletions
        }
        orders.cancel_deletion = [
            orphaned[ref] for ref, age in self._orphaned_for.ages(orphaned, now).items() if age >= _WRITE_SECONDS
        ]

    def useful_to(self, pods: list[Pod], nodes: list[Node]) -> dict[str, Pod]:
        """For each of the nodes that one of the pods would fit on without its cordon, such a pod."""
        cluster, found = self._cluster, dict[str, Pod]()
        with cluster.what_if():
            for node in nodes if pods else ():
                taints = tuple(taint for taint in node.spec.taints if taint != CORDON)
                cluster.upsert(replace(node, spec=replace(node.spec, unschedulable=False, taints=taints)))
            for pod in pods if nodes else ():
                feasible = evaluate(cluster, pod).feasible
                found |= {node.name: pod for node in nodes if feasible[cluster.nodes.infos[node.name].row]}
        return found

    def give_up(self, node: Node, why: str, now: datetime, orders: Orders) -> None:
        """Uncordons a draining node, and keeps it out of scale-down for a while."""
        self._backoff_until.setdefault(node.name, now + timedelta(seconds=self._settings.unneeded_time * _BACK_OFF))
        orders.uncordon.append(Uncordon(node, why))

    def backed_off(self, now: datetime) -> list[str]:
        self._backoff_until = {name: until for name, until in self._backoff_until.items() if now < until}
        return list(self._backoff_until)

    def kept_for_workloads(self, now: datetime, may_release: bool) -> dict[str, Reason]:
        """The nodes on which no drain may begin: a workload stays short of pods, or a pod could not be released."""
        cluster, availability = self._cluster, self._availability
        untouched = {name for name, node in cluster.all(Node).items() if not is_owned_by_autoscaler(node)}
        pods = (pod for pod in cluster.all(Pod).values() if pod.node_name in untouched and pod.occupies_node)

        def trouble(pod: Pod) -> Reason | None:
            if not may_release and self._simulator.start_first.applies(pod):
                return refused_because(pod, "the autoscaler may not get and patch pods", _RIGHTS_FIX)
            return availability.lasting_trouble(pod, now)

        return {pod.node_name: reason for pod in pods if (reason := trouble(pod))}

    def advance(
        self, draining: list[Node], scale_down_plan: ScaleDownPlan, waiting: list[Pod], now: datetime, orders: Orders
    ) -> None:
        """Evicts from the draining nodes, deletes those that are empty, and gives up on those that must stay."""
        ages = self._cordoned_for.ages((node.name for node in draining), now)
        drains, self._drains, simulator = self._drains, {}, self._simulator
        availability = self._availability
        for node in draining if self._is_first_step else ():
            availability.assume_evictions(pods_to_drain(self._cluster, node.name), now)
        self._is_first_step = False
        availability.review(now)
        availability.forget_deleted(now)
        for node in draining:
            if why := self._obstacle(node, ages[node.name], scale_down_plan):
                short = availability.unplaced_from(node.name) or availability.blockers(
                    simulator.to_evict(node.name).pods, now
                )
                short = short or drain_of(simulator, node.name, availability).start_first_blockers()
                self.give_up(node, "; ".join([why, *(each.message for each in short[:1])]), now, orders)
                continue
            drain = self._drains[node.name] = drain_of(simulator, node.name, availability)
            if earlier := drains.get(node.name):
                drain.progress = earlier.progress
            drain.progress.together = scale_down_plan.together[node.name]
            if not drain.remaining() and (returned := pods_to_drain(self._cluster, node.name)):
                del self._drains[node.name]
                self.give_up(node, f"pods such as {returned[0].key} keep coming back to it", now, orders)
                continue
            orders.release += drain.release()
            orders.evict += drain.evict()
            orders.give_back += drain.to_give_back()
            orders.wake_by(now + _TICK)
        empty = self._empty_for.ages((name for name, drain in self._drains.items() if not drain.remaining()), now)
        done = [node for node in draining if empty.get(node.name, 0) >= _SETTLE_SECONDS]
        # Until the evicted pods are bound, the node is what they can fall back on.
        fallbacks = self.useful_to(waiting, done)
        ready: defaultdict[Group, list[str]] = defaultdict(list)
        for node in done:
            drain = self._drains[node.name]
            if node.name not in fallbacks and drain.is_finished() and not drain.needed_by():
                ready[scale_down_plan.groups[node.name]].append(node.name)
        for group, names in ready.items():
            if _can_delete_nodes(group, names):
                instances = [group.instances[name] for name in names]
                why = f"No longer needed: {', '.join(names)}."
                orders.delete.append(DeleteNodes(group, instances, why, tuple(names)))

    def begin(
        self,
        scale_down_plan: ScaleDownPlan,
        scaled_up: dict[str, datetime],
        due: Collection[str],
        now: datetime,
        orders: Orders,
    ) -> None:
        """Taints unneeded nodes, and cordons those that have been unneeded for long enough.

        `scaled_up` has the time at which each group last grew. Nodes that are `due` do not wait.
        """
        nodes, ages = self._cluster.all(Node), self.unneeded.ages(scale_down_plan.removable, now)
        for name, node in nodes.items():
            if (name in ages) != is_marked_unneeded(node):
                orders.soft_taint[name] = name in ages
        started = len(self._drains)
        with_pods = sum(bool(drain.remaining()) for drain in self._drains.values())
        for name, age in ages.items():
            group = scale_down_plan.groups[name]
            own = group.options.unneeded_time
            since_scale_up = (now - scaled_up[group.name]).total_seconds() if group.name in scaled_up else age
            wait = (self._settings.unneeded_time if own is None else own) - min(age, since_scale_up)
            has_pods = bool(pods := pods_to_drain(self._cluster, name))
            if wait > 0 and name not in due:
                orders.wake_by(now + timedelta(seconds=wait))
            elif is_owned_by_autoscaler(nodes[name]) or not _can_delete_nodes(group, ages):
                continue
            elif self._availability.blockers(pods, now) or self._availability.backlogged_set(pods, Counter()):
                continue  # a replacement from another drain is still starting
            elif (
                started < self._settings.most_drains + _MOST_EMPTY
                and with_pods + has_pods <= self._settings.most_drains
            ):
                started, with_pods = started + 1, with_pods + has_pods
                orders.cordon.append(nodes[name])
                orders.wake_by(now + _TICK)

    def _obstacle(self, node: Node, age: float, scale_down_plan: ScaleDownPlan) -> str | None:
        if not node.spec.unschedulable:
            return "someone has uncordoned it"
        if age >= self._settings.drain_timeout:
            return f"it was not empty and detached within {format_duration(self._settings.drain_timeout)}"
        if node.name in scale_down_plan.removable:
            return None
        return next(
            (reason.message for reason in scale_down_plan.kept.get(node.name, ())), "it is no longer to be removed"
        )


def drain_of(simulator: DrainSimulator, node: str, availability: Availability | None = None) -> Drain:
    """The autoscaler's drain of a node, beginning now. With no `availability` it knows of no earlier eviction."""
    availability = availability or Availability(simulator.cluster, simulator.pdbs, {}, 0)
    progress = DrainProgress.at_start(simulator.cluster, node, set())
    return Drain(simulator, node, AUTOSCALER, Fate.DELETED, progress, availability)


def _can_delete_nodes(group: Group, names: Iterable[str]) -> bool:
    provided = group.provided
    instances = (group.instances[name] for name in names if name in group.instances)
    return provided is not None and provided.can_delete_nodes and provided.would_delete_only(instances)
