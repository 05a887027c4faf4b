"""Keeps evictions from taking a workload down when the replacements of its pods do not come up."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice

from msgspec import Struct

from berth.cluster.admission.workloads.in_order import earlier_pods, ordered_set_of
from berth.cluster.admission.workloads.replacement import is_replaced
from berth.cluster.owners import replica_owner_ref, workload_named, workload_of
from berth.cluster.state import Cluster
from berth.disruption.drain_facts import facts_of
from berth.disruption.pdb import PdbTracker
from berth.disruption.pod_change import PodChange
from berth.disruption.ready_times import start_allowance
from berth.disruption.workload_pods import PodsByWorkload
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import WORKLOAD_KINDS, Scalable
from berth.reason import Reason

_SHARE_WITHOUT_BUDGET = 0.25  # a Deployment's default maxUnavailable
_CREATION_SECONDS = 60  # long enough for the controller manager to fail over
_TURN_SECONDS = 60  # roughly what an OrderedReady StatefulSet takes for each pod that it creates
_SEE_EVENTS = "See its events: a ResourceQuota or an admission webhook may be refusing new pods."


def spare_without_budget(pods: int) -> int:
    """How many ready pods a workload of this size may lack, if it has no PodDisruptionBudget."""
    return max(int(pods * _SHARE_WITHOUT_BUDGET), 1)


def wanted_replicas(workload: Scalable) -> int:
    return 0 if workload.metadata.deletion_timestamp else workload.spec.replicas


class Shortage(Struct, rename="camel", omit_defaults=True):
    """A workload that has fewer ready pods than before its pods were evicted."""

    before: int  # its ready pods then
    progress_at: datetime  # when it last gained a ready pod, or a replacement first became due
    ready: int  # as last seen
    has_replicas: bool = False  # whether Berth can read its spec.replicas
    unready_before: set[str] = set()  # the UIDs, or else keys, of its pods that were not ready then
    nodes: set[str] = set()  # that its pods were evicted from
    uncreated_since: datetime | None = None
    start_allowance: float = 0  # the seconds that its pods may need to start, on top of any timeout
    # Only for a StatefulSet, which replaces a pod once it is gone. Pods are named as in `unready_before`.
    never_ready: set[str] = set()  # the replacements that are starting, or were deleted before they had started
    stopping: dict[str, int] = {}  # its other terminating pods, with their grace periods

    @property
    def stop_allowance(self) -> int:
        """The seconds that its pods may need to stop, on top of any timeout, while it has no replacement."""
        return 0 if self.never_ready else max(self.stopping.values(), default=0)

    def note_stopping(self, replacements: list[Pod], ending: Iterable[Pod], now: datetime) -> None:
        """While there is no replacement, the wait starts again whenever a pod begins to stop or is gone."""
        graces = {_identity(pod): pod.shape.grace_seconds for pod in ending}
        stopping = {pod: seconds for pod, seconds in graces.items() if pod not in self.never_ready}
        if stopping != self.stopping and not self.never_ready:
            self.progress_at = now
        self.stopping = stopping
        self.never_ready = self.never_ready.intersection(graces).union(map(_identity, replacements))


class Availability:
    """Counts each workload's ready pods against what it had before the evictions. Tell `notice` of each pod change.

    A workload with no PodDisruptionBudget may lack a quarter of them, or one. Any workload gets no more evictions
    while a replacement is overdue.
    """

    def __init__(self, cluster: Cluster, pdbs: PdbTracker, shortages: dict[str, Shortage], timeout: float) -> None:
        """`shortages` is by workload, and is kept current. `timeout` is how long a replacement may take."""
        self._cluster, self._pdbs, self.shortages = cluster, pdbs, shortages
        self._timeout = timedelta(seconds=timeout)
        self._refused_after = min(timedelta(seconds=_CREATION_SECONDS), self._timeout)
        # The shortages whose pods have not changed since their last review, and what else that review read.
        self._reviewed: set[str] = set()
        self._reviewed_with: tuple[list[int], set[str]] = [], set()

    @cached_property
    def _pods(self) -> PodsByWorkload:
        return PodsByWorkload(self._cluster)

    def notice(self, change: PodChange) -> None:
        left, entered = self._pods.notice(change) if "_pods" in self.__dict__ else ("", "")
        self._reviewed.discard(left)
        self._reviewed.discard(entered)
        # Or a pod that is gained before the next review would only cancel out this one.
        lost = change.was_healthy and not change.is_healthy and change.old
        if lost and (shortage := self.shortages.get(left or replica_owner_ref(self._cluster, lost) or "")):
            shortage.ready -= 1

    def review(self, now: datetime) -> None:
        """Notes progress, and forgets the workloads that have recovered.

        Call it before each round of decisions, and outside any what-if.
        """
        index, revision, asked = self._pods, self._cluster.revision, self._pdbs.asked_to_leave
        if (inputs := ([revision.get(kind, 0) for kind in WORKLOAD_KINDS], set(asked))) != self._reviewed_with:
            self._reviewed, self._reviewed_with = set(), inputs
        for workload in self.shortages.keys() - self._reviewed:
            if (missing := self._missing(workload)) <= 0:
                del self.shortages[workload]
                continue
            self._reviewed.add(workload)
            pods, shortage = index.of(workload), self.shortages[workload]
            replacements = self._replacements(workload)
            if _is_stateful_set(workload):
                shortage.note_stopping(replacements, pods.ending.values(), now)
            if len(pods.ready) > shortage.ready:
                shortage.progress_at = now
            shortage.ready = len(pods.ready)
            not_due = len(pods.ending) + len(pods.ready & asked)
            lacks_pods = len(replacements) + not_due < missing and not self._creates_in_turn(workload)
            shortage.uncreated_since = (shortage.uncreated_since or now) if lacks_pods else None

    def forget_uncertain(self) -> None:
        """Forgets the pods that a custom controller has not replaced, since it may have been scaled down."""
        for workload, shortage in list(self.shortages.items()):
            if shortage.uncreated_since and not shortage.has_replicas:
                del self.shortages[workload]

    def forget_deleted(self, now: datetime) -> None:
        """Forgets the custom controllers that have long had no pod. A process that never ends must, in time."""
        for workload, shortage in list(self.shortages.items()):
            if not (shortage.has_replicas or self._pods.of(workload)) and now - shortage.progress_at >= self._timeout:
                del self.shortages[workload]

    def evicting(self, pod: Pod, now: datetime) -> None:
        is_known = facts_of(self._cluster, pod).is_sure_to_replace(pod)
        if (workload := self._pods.workload_of(pod)) and pod.ready and (is_known or is_replaced(self._cluster, pod)):
            pods = self._pods.of(workload)
            self._record(workload, pod, len(pods.ready), pods.unready.values(), now)

    def assume_evictions(self, pods: list[Pod], now: datetime) -> None:
        """For a drain that another process began: what these pods' workloads have lately lost counts as evicted."""
        for pod in pods:
            if workload := self._pods.workload_of(pod):
                own = self._pods.of(workload)
                older = [each for each in own.unready.values() if now - each.created >= self._timeout]
                self._record(workload, pod, (self._replicas(workload) or len(own)) - len(older), older, now)

    def _record(self, workload: str, pod: Pod, before: int, unready: Iterable[Pod], now: datetime) -> None:
        if workload not in self.shortages:
            self._reviewed.discard(workload)
            has_replicas = isinstance(workload_of(self._cluster, pod), Scalable)
            ready = len(self._pods.of(workload).ready)
            self.shortages[workload] = Shortage(before, now, ready, has_replicas, set(map(_identity, unready)))
        shortage = self.shortages[workload]
        shortage.nodes.add(pod.node_name)
        shortage.start_allowance = max(shortage.start_allowance, start_allowance(pod))

    def may_evict(self, pod: Pod, now: datetime, promised: Counter[str] | None = None) -> bool:
        """Whether the workload can spare the pod. `promised` has the pods that other drains still need of each."""
        if not (workload := self._pods.workload_of(pod)):
            return True
        if not pod.ready:
            return not self.is_starting(pod)
        shortage, ready = self.shortages.get(workload), len(self._pods.of(workload).ready)
        facts = facts_of(self._cluster, pod)
        if (ready == 1 and self._lacks_replicas(workload)) or (facts.keeps_its_name and self.unready_earlier_pod(pod)):
            return False
        if facts.budgets:
            return not (shortage and self.is_overdue(shortage, now))
        if shortage and self.is_refused(shortage, now):
            return False
        wanted, missing = (self._wanted(workload), self._missing(workload)) if shortage else (ready, 0)
        return missing + (promised[workload] if promised else 0) < spare_without_budget(wanted)

    def backlogged_set(self, pods: Iterable[Pod], promised: Counter[str]) -> str | None:
        """An OrderedReady StatefulSet of these ready pods that has enough pods to create already, if there is one.

        No drain of them should begin. Such a set creates one pod at a time, lowest ordinal first, so further evictions
        would not finish sooner, and could keep a missing pod waiting for as long as they go on. `promised` has the
        pods that other drains still need of each workload.
        """
        for pod in pods:
            if not (pod.ready and ordered_set_of(self._cluster, pod) and (workload := self._pods.workload_of(pod))):
                continue
            own, leaving = self._pods.of(workload), promised[workload]
            if shortage := self.shortages.get(workload):
                if len(own) < min(shortage.before + len(shortage.unready_before), self._replicas(workload)):
                    return workload
                leaving += len(own.ending) + len(own.ready & self._pdbs.asked_to_leave)
            # Pods that are slow to stop do gain by stopping together.
            if leaving > 1 + pod.shape.grace_seconds // _TURN_SECONDS:
                return workload
        return None

    def unready_earlier_pod(self, pod: Pod) -> str | None:
        """The key of a pod that would keep this ready pod's StatefulSet from creating it again.

        A replacement that is on its way does not count.
        """
        if not (pod.keeps_its_name and pod.ready and (workload := self._pods.workload_of(pod))):
            return None
        own, is_short = self._pods.of(workload), workload in self.shortages
        if not own.unready and (is_short or len(own) >= self._replicas(workload)):
            return None
        if is_short and all(map(self.is_starting, own.unready.values())):
            return None
        for key in islice(earlier_pods(self._cluster, pod), len(own) + 1):
            if key in own.unready:
                if not self.is_starting(own.unready[key]):
                    return key
            elif not (is_short or key in own.ready or key in own.ending):
                return key
        return None

    def awaits_earlier_pod(self, pod: Pod) -> bool:
        """Whether the pod is held only until an earlier pod of its StatefulSet has started."""
        earlier = self._pods.of(self._pods.workload_of(pod)).unready.get(self.unready_earlier_pod(pod) or "")
        return earlier is not None and bool(earlier.node_name) and earlier.phase in ("", "Pending")

    def order_blockers(self, pods: Iterable[Pod]) -> list[Reason]:
        """One reason for each of these pods that its OrderedReady StatefulSet would not create again."""
        held = (pod for pod in pods if self.unready_earlier_pod(pod) and not self.awaits_earlier_pod(pod))
        return list(map(self._out_of_order, held))

    def _out_of_order(self, pod: Pod) -> Reason:
        workload, key = self._pods.workload_of(pod), self.unready_earlier_pod(pod)
        state = "is not ready" if key in self._pods.of(workload).unready else "does not exist"
        message = f"{workload} creates its pods in order and pod {key} {state}, so an evicted pod would not come back"
        return Reason("earlier-pod-not-ready", message, workload, f"Repair pod {key} first.")

    def longest_start_allowance(self, node: str | None = None) -> float:
        """Among the workloads that are short of pods, or among those that lost pods on this node."""
        short = (each for each in self.shortages.values() if node is None or node in each.nodes)
        return max((each.start_allowance for each in short), default=0)

    def ready_pods_by_workload(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter(self._pods.workload_of(pod) for pod in pods if pod.ready)

    def is_short(self, pod: Pod) -> bool:
        """Whether the pod's workload has yet to recover from an eviction."""
        workload = self._pods.workload_of(pod)
        return workload in self.shortages and self._missing(workload) > 0

    def is_starting(self, pod: Pod) -> bool:
        """Whether it is a replacement that is not ready yet."""
        shortage = None if pod.ready else self.shortages.get(self._pods.workload_of(pod))
        return shortage is not None and _identity(pod) not in shortage.unready_before

    def is_refused(self, shortage: Shortage, now: datetime) -> bool:
        """Whether a replacement has gone uncreated for so long that something must be refusing it."""
        return shortage.uncreated_since is not None and now - shortage.uncreated_since >= self._refused_after

    def is_overdue(self, shortage: Shortage, now: datetime) -> bool:
        beyond = (now - shortage.progress_at - self._timeout).total_seconds()
        return self.is_refused(shortage, now) or beyond >= shortage.start_allowance + shortage.stop_allowance

    def missing_pods(self) -> int:
        """How many ready pods all the workloads together have yet to regain."""
        return sum(map(self._missing, self.shortages))

    def starting(self) -> list[Pod]:
        """The replacements that have a node, and are not ready yet."""
        return [pod for workload in self.shortages for pod in self._replacements(workload) if pod.node_name]

    def unplaced_from(self, node: str) -> list[Reason]:
        """The workloads that may still need the node, because a replacement of one of its pods has no other."""
        return [
            self.reason(workload)
            for workload, shortage in sorted(self.shortages.items())
            if node in shortage.nodes
            and (shortage.uncreated_since or not all(pod.node_name for pod in self._replacements(workload)))
        ]

    def blockers(self, pods: list[Pod], now: datetime) -> list[Reason]:
        """Why the workloads of these pods cannot spare them."""
        held = {self._pods.workload_of(pod): pod for pod in pods if not self.may_evict(pod, now)}
        return [
            self._out_of_order(pod) if self.unready_earlier_pod(pod) else self.reason(workload)
            for workload, pod in sorted(held.items())
        ]

    def lasting_trouble(self, pod: Pod, now: datetime) -> Reason | None:
        """Why the pod's workload is short of pods, if waiting is unlikely to mend that."""
        if out_of_order := self.order_blockers([pod]):
            return out_of_order[0]
        shortage = self.shortages.get(workload := self._pods.workload_of(pod))
        is_short = self.is_overdue(shortage, now) if shortage else workload and self._lacks_replicas(workload)
        return self.reason(workload) if is_short else None

    def reasons(self, no_progress_since: datetime | None = None) -> list[Reason]:
        """One for each workload that is short of ready pods, or for each that has gained none since then."""
        return [
            self.reason(workload)
            for workload, shortage in sorted(self.shortages.items())
            if no_progress_since is None or shortage.progress_at <= no_progress_since
        ]

    def _replicas(self, workload: str) -> int:
        owner = workload_named(self._cluster, workload)
        return wanted_replicas(owner) if isinstance(owner, Scalable) else 0

    def _lacks_replicas(self, workload: str) -> bool:
        return len(self._pods.of(workload)) < self._replicas(workload) and not self._creates_in_turn(workload)

    def _creates_in_turn(self, workload: str) -> bool:
        """By default a StatefulSet creates no pod while another is not ready."""
        pods = self._pods.of(workload)
        return _is_stateful_set(workload) and bool(pods.unready or pods.ending)

    def _wanted(self, workload: str) -> int:
        """The workload may have been scaled down or deleted since."""
        shortage = self.shortages[workload]
        return min(shortage.before, self._replicas(workload)) if shortage.has_replicas else shortage.before

    def _missing(self, workload: str) -> int:
        ready, asked = self._pods.of(workload).ready, self._pdbs.asked_to_leave
        return self._wanted(workload) - len(ready) + (len(ready & asked) if asked else 0)

    def _replacements(self, workload: str) -> list[Pod]:
        before, unready = self.shortages[workload].unready_before, self._pods.of(workload).unready.values()
        return [pod for pod in unready if _identity(pod) not in before] if before else list(unready)

    def reason(self, workload: str) -> Reason:
        """Why the workload lacks pods."""
        own = self._pods.of(workload)
        if (shortage := self.shortages.get(workload)) is None:
            message = f"{workload} has created only {len(own)} of its {self._replicas(workload)} replicas"
            message += ", so an evicted pod might not be replaced"
            return Reason("replicas-not-created", message, workload, _SEE_EVENTS)
        wanted, pods = self._wanted(workload), sorted(self._replacements(workload), key=lambda pod: pod.key)
        state = f"{workload} has {wanted - self._missing(workload)} of the {wanted} ready pods that it had"
        if shortage.uncreated_since:
            fix = _SEE_EVENTS if shortage.has_replicas else f"{_SEE_EVENTS} If it needs no such pod, run again."
            return Reason(
                "replacement-not-created", f"{state}, because a replacement has not been created", workload, fix
            )
        if pod := next((pod for pod in pods if not pod.node_name), None):
            fix = "Add a node for it, or check that an autoscaler is running."
            return Reason("replacement-not-placed", f"{state}, because pod {pod.key} has no node", pod.ref, fix)
        if pod := next(iter(pods or own.unready.values()), None):
            message = f"{state}, because pod {pod.key} has not become ready"
            return Reason("replacement-not-ready", message, pod.ref, "Repair the pod.")
        message = f"{state}, because an evicted pod has yet to stop"
        return Reason("replacement-not-created", message, workload, "See what keeps the pod, such as a finalizer.")


def _is_stateful_set(workload: str) -> bool:
    return workload.startswith("StatefulSet/")


def _identity(pod: Pod) -> str:
    return pod.metadata.uid or pod.key
