"""Places every pending pod on the nodes that exist."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.progress import Progress
from berth.reason import Reason
from berth.scheduling.choice import best_row, place
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.plugins.node_resources import Scoring
from berth.scheduling.plugins.volume_binding import claim_writes
from berth.scheduling.preemption import Preemptor
from berth.scheduling.queue_sort import in_queue_order
from berth.scheduling.victims import Eviction, importance


@dataclass
class Schedule:
    placed: dict[str, str] = field(default_factory=dict)  # the node of each pod, in the order decided
    evictions: dict[str, Eviction] = field(default_factory=dict)  # by the pod that causes them
    warnings: list[Reason] = field(default_factory=list)


def until_settled(pods: list[Pod], try_to_place: Callable[[Pod], bool], task: str, progress: Progress) -> None:
    """A pod with affinity or spread rules may fit once later pods are placed, so those get further turns."""
    while pods:
        left = []
        for done, pod in enumerate(pods):
            if not done % 200:
                progress(task, done, len(pods))
            if not try_to_place(pod):
                left.append(pod)
        if len(left) == len(pods):
            return
        pods = [pod for pod in left if pod.shape.terms or pod.shape.spec.topology_spread_constraints]


class _Batch:
    def __init__(self, cluster: Cluster, scoring: Scoring) -> None:
        self._cluster = cluster
        self._scoring = scoring
        self._preemptor = Preemptor(cluster)
        self._before_binding: dict[str, list[KubeObject]] = {}  # by pod, its claims and volumes as they were
        self.schedule = Schedule()
        self.freed_room = False

    def try_to_place(self, pod: Pod) -> bool:
        fit = evaluate(self._cluster, pod)
        row = best_row(fit, self._scoring)
        if row is None and (eviction := self._preemptor.find(fit)):
            fit, row = self._evict_for(pod, eviction), fit.state.nodes.infos[eviction.node].row
        if row is None:
            return False
        if fit.state.volumes.open:
            writes = claim_writes(fit.state, row)
            self._before_binding[pod.key] = [self._cluster.all(type(each))[each.key] for each in writes]
        self.schedule.placed[pod.key] = place(fit, row)
        self._preemptor.forget_failures()
        self.freed_room |= bool(pod.nominated_node)  # it may have gone elsewhere
        return True

    def _evict_for(self, pod: Pod, eviction: Eviction) -> Fit:
        cluster, schedule = self._cluster, self.schedule
        running = [victim for victim in eviction.victims if victim.key not in schedule.placed]
        for budget in self._preemptor.spend(running):
            message = f"Preempting for {pod.key} breaks budget {budget.key}; no node could make room without that."
            fix = "Add room, or give the pod a PriorityClass with preemptionPolicy: Never."
            schedule.warnings.append(Reason("preemption-breaks-budget", message, budget.ref, fix))
        for victim in eviction.victims:
            if victim.key in schedule.placed:
                running += self._requeue(victim)
            else:
                cluster.delete(Pod, victim.key)
        if running:
            schedule.evictions[pod.key] = eviction._replace(victims=sorted(running, key=importance))
        self.freed_room = True
        return evaluate(cluster, pod)

    def _requeue(self, pod: Pod) -> list[Pod]:
        """Takes back a placement of this plan. Returns the pod's own victims, whose room goes to its preemptor."""
        cluster = self._cluster
        node = self.schedule.placed.pop(pod.key)
        cluster.upsert(replace(pod, node_name=""))
        in_use = {key for other in cluster.nodes.infos[node].pods.values() for key in other.claim_keys}
        before = self._before_binding.pop(pod.key, [])
        for found in before if in_use.isdisjoint(pod.claim_keys) else ():
            cluster.upsert(found)
        eviction = self.schedule.evictions.pop(pod.key, None)
        return eviction.victims if eviction else []


def schedule_pending(cluster: Cluster, scoring: Scoring, progress: Progress) -> Schedule:
    """Changes the cluster: placed pods are bound, and victims are gone."""
    batch = _Batch(cluster, scoring)
    while True:
        batch.freed_room = False
        until_settled(in_queue_order(cluster), batch.try_to_place, "Placing pods", progress)
        if not batch.freed_room:
            return batch.schedule
