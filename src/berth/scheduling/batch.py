"""Places every pending pod on the nodes that exist."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_group import PodGroup
from berth.progress import Progress, silent
from berth.reason import Reason
from berth.scheduling.choice import best_row, release
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.framework import Filters, Plugin
from berth.scheduling.plugins.gang_scheduling import does_not_fit, gang_of
from berth.scheduling.preemption import Preemptor
from berth.scheduling.queue_sort import in_queue_order, queue_key
from berth.scheduling.registry import profile_of
from berth.scheduling.replica_series import ByReplicas, ReplicaSeries
from berth.scheduling.rough import ALWAYS_SCORED, rough_row
from berth.scheduling.victims import Eviction, importance


@dataclass
class Schedule:
    """The placements and preemptions that `schedule_pending` decided."""

    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod, in the order decided
    evictions: dict[str, Eviction] = field(default_factory=dict)  # by the pod that causes them
    warnings: list[Reason] = field(default_factory=list)
    short_gangs: dict[str, Reason] = field(default_factory=dict)  # by PodGroup, those of which only some pods fit


def until_settled(
    cluster: Cluster, pods: list[Pod], try_to_place: Callable[[Pod], bool], task: str, progress: Progress
) -> None:
    """Tries each pod in order, and then again those that may fit beside the pods placed since, until none does."""
    while pods:
        left = []
        for done, pod in enumerate(pods):
            if not done % 200:
                progress(task, done, len(pods))
            if not try_to_place(pod):
                left.append(pod)
        if len(left) == len(pods):
            return
        pods = [pod for pod in left if _may_fit_after_placements(cluster, pod)]


def _may_fit_after_placements(cluster: Cluster, pod: Pod) -> bool:
    profile, shape = profile_of(cluster, pod), cluster.as_filtered(pod)
    return any(plugin.may_pass_after_placements(shape) for plugin in profile.active_for(pod).filters[Filters.ALL])


class _Batch:
    """Places pods one at a time, and takes a placement back when a later pod preempts it."""

    def __init__(self, cluster: Cluster, roughly: bool) -> None:
        self._cluster, self._roughly = cluster, roughly
        self._preemptor, self._series = Preemptor(cluster), ReplicaSeries(cluster)
        # By pod and plugin, the objects that were changed to place the pod, as they were before.
        self._before_reserving: defaultdict[str, dict[Plugin, list[KubeObject]]] = defaultdict(dict)
        self._tried_in_gang: set[str] = set()  # pods that were tried with their gang, before their own turn came
        self._fit_nowhere = ByReplicas[bool](cluster)  # holds until capacity is freed
        self.schedule = Schedule()
        self.freed_capacity = False
        self.may_preempt: set[str] = set()  # the gangs with a pod for which there are victims

    def start_pass(self) -> None:
        self.freed_capacity, self._fit_nowhere = False, ByReplicas(self._cluster)

    def try_to_place(self, pod: Pod) -> bool:
        if pod.shape.pod_group and (gang := gang_of(self._cluster, pod)):
            if pod.key not in self._tried_in_gang and pod.key not in self.schedule.placed:
                self._place_gang(gang)
            self._tried_in_gang.discard(pod.key)
            return pod.key in self.schedule.placed
        return self._place(pod)

    def _place_gang(self, gang: str) -> None:
        """Places at least as many of the gang's pods as it lacks, or none."""
        cluster, schedule = self._cluster, self.schedule
        pods = sorted(cluster.gangs.pending[gang].values(), key=queue_key)
        self._tried_in_gang.update(pod.key for pod in pods)
        freed_before = self.freed_capacity
        schedule.short_gangs.pop(gang, None)
        with cluster.gangs.trial([gang]), cluster.what_if() as trial:
            until_settled(cluster, pods, self._place, "", silent)
            if not cluster.gangs.lacking(gang):
                trial.keep()
                return
        self.freed_capacity = freed_before
        self._preemptor.forget_failures()
        fitted = [pod.key for pod in pods if pod.key in schedule.placed]
        for key in fitted:
            del schedule.placed[key]
            self._before_reserving.pop(key, None)
        if fitted:
            schedule.short_gangs[gang] = does_not_fit(cluster, gang, len(fitted), "the nodes have")

    def _place(self, pod: Pod) -> bool:
        if not self.freed_capacity and self._fit_nowhere.get(pod):
            return False
        fit = self._series.evaluate(pod)
        is_rough = self._roughly and int(np.count_nonzero(fit.feasible)) > ALWAYS_SCORED
        row = rough_row(fit, resources_only=True) if is_rough else best_row(fit)
        if row is None and release(fit):
            self.freed_capacity = True
            return self._place(pod)
        if row is None and (eviction := self._preemptor.find(fit)):
            if gang := gang_of(self._cluster, pod):
                self.may_preempt.add(gang)
                return False
            fit, row = self._evict_for(pod, eviction), fit.state.nodes.infos[eviction.node].row
        if row is None:
            self._fit_nowhere.put(pod, not _may_fit_after_placements(self._cluster, pod))
            return False
        for plugin in fit.plugins.reservers:
            if writes := plugin.reserve(fit.state, row):
                self._before_reserving[pod.key][plugin] = [self._cluster.all(type(each))[each.key] for each in writes]
        self.schedule.placed[pod.key] = self._series.place(fit, row)
        self._preemptor.forget_failures()
        self.freed_capacity |= bool(pod.nominated_node)  # what was kept for it on its nominated node may be free now
        return True

    def _evict_for(self, pod: Pod, eviction: Eviction) -> Fit:
        cluster, schedule = self._cluster, self.schedule
        running = [victim for victim in eviction.victims if victim.key not in schedule.placed]
        for budget in self._preemptor.charge_pdbs(running):
            message = f"Preempting for {pod.key} breaks budget {budget.key}; no node could make room without that."
            fix = "Add room, or give the pod a PriorityClass with preemptionPolicy: Never."
            schedule.warnings.append(Reason("preemption-breaks-budget", message, budget.ref, fix))
        for victim in eviction.victims:
            if victim.key in schedule.placed:
                running += self._requeue(victim)
            else:
                cluster.delete(Pod, victim.key)
        for gang in {victim.shape.pod_group for victim in eviction.victims} - {""}:
            self._after_preempting_from(gang, pod, running)
        if running:
            schedule.evictions[pod.key] = eviction._replace(victims=sorted(running, key=importance))
        self.freed_capacity = True
        return evaluate(cluster, pod)

    def _after_preempting_from(self, gang: str, preemptor: Pod, evicted: list[Pod]) -> None:
        cluster, group = self._cluster, self._cluster.get(PodGroup, gang)
        if group and group.spec.is_disrupted_whole and any(each.shape.pod_group == gang for each in evicted):
            message = (
                f"Preempting for {preemptor.key} would evict all of PodGroup {gang}, but the plan shows only some."
            )
            self.schedule.warnings.append(Reason("gang-preemption-not-planned", message, group.ref))
        if cluster.gangs.lacking(gang):
            for pod in list(cluster.gangs.placed.get(gang, {}).values()):
                if pod.key in self.schedule.placed and gang_of(cluster, pod):
                    self._requeue(pod)

    def _requeue(self, pod: Pod) -> list[Pod]:
        """Undoes a placement of this plan. Returns the pod's own victims, which become those of its preemptor."""
        cluster = self._cluster
        node = self.schedule.placed.pop(pod.key)
        cluster.upsert(replace(pod, node_name=""))
        for plugin, before in self._before_reserving.pop(pod.key, {}).items():
            if not plugin.reservation_is_shared(cluster, pod, node):
                for found in before:
                    cluster.upsert(found)
        eviction = self.schedule.evictions.pop(pod.key, None)
        return eviction.victims if eviction else []


def schedule_pending(cluster: Cluster, progress: Progress = silent, roughly: bool = False) -> Schedule:
    """Places the pending pods, with preemption. It changes the cluster: those pods are bound, and victims deleted.

    `roughly` makes the rough choice where so many nodes fit that kube-scheduler would score only a sample.
    """
    batch = _Batch(cluster, roughly)
    while True:
        batch.start_pass()
        until_settled(cluster, in_queue_order(cluster), batch.try_to_place, "Placing pods", progress)
        if not batch.freed_capacity:
            break
    for gang in sorted(batch.may_preempt & cluster.gangs.pending.keys()):
        message = f"Pods of PodGroup {gang} may preempt others, but Berth plans no preemption for a gang."
        batch.schedule.warnings.append(Reason("gang-preemption-not-planned", message, f"PodGroup/{gang}"))
    return batch.schedule
