"""Decides which pods get their replacement started first, and when such a pod may then be evicted."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from berth.cluster.owners import workload_of
from berth.cluster.released_pods import HASH, RELEASED, Release, as_given_back, as_released, release_of
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.disruption.pdb_blockers import is_starting
from berth.disruption.pod_change import PodChange
from berth.disruption.start_first_rules import (
    StartFirstFor,
    anyone_has_opted_in,
    is_asked_for,
    lasting_refusal,
    passing_refusal,
)
from berth.disruption.workload_pods import PodsByWorkload
from berth.kube.objects.meta import END_OF_TIME, KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.workloads import Deployment, StatefulSet
from berth.reason import Reason

_LONGEST_MIN_READY = 3600  # seconds, so that no tenant can keep a node cordoned for days


class _Index:
    """Each workload's pods, and those of them that are released, or about to be, and not terminating."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.released: defaultdict[str, set[str]] = defaultdict(set)
        for pod in cluster.all(Pod).values():
            self._enter(pod)

    @cached_property
    def pods(self) -> PodsByWorkload:
        """Advice on start-first needs it only where a pod is released."""
        return PodsByWorkload(self._cluster)

    def notice(self, change: PodChange) -> None:
        if self.released and change.old:
            self.leave(change.old)
        if "pods" in self.__dict__:
            self.pods.notice(change)
        if change.new and RELEASED in change.new.metadata.labels:
            self._enter(change.new)

    def leave(self, pod: Pod) -> None:
        if (keys := self.released.get(workload := self.pods.workload_of(pod))) is not None:
            keys.discard(pod.key)
            if not keys:
                del self.released[workload]

    def _enter(self, pod: Pod) -> None:
        if release_of(pod) and not (pod.terminating or pod.finished) and (workload := self.pods.workload_of(pod)):
            self.released[workload].add(pod.key)


class StartFirst:
    """Tell it of each change made outside a what-if, and call `read` before one.

    A workload has one released pod at a time, and so one pod more than its replicas.
    """

    def __init__(
        self, cluster: Cluster, pdbs: PdbTracker, scope: StartFirstFor, only_for_budgets: bool = False
    ) -> None:
        """`only_for_budgets` suits a drain that evicts at once whatever no budget holds."""
        self._cluster, self._pdbs, self._scope, self._only_for_budgets = cluster, pdbs, scope, only_for_budgets

    @cached_property
    def in_use(self) -> bool:
        scope = self._scope
        return scope is StartFirstFor.ALL or (scope is StartFirstFor.ANNOTATED and anyone_has_opted_in(self._cluster))

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._cluster)

    def read(self) -> None:
        if self.in_use:
            _ = self._index.pods

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """For a change to anything but a pod."""
        if isinstance(new or old, Namespace | Deployment | StatefulSet):
            self.__dict__.pop("in_use", None)

    def notice_pod(self, change: PodChange) -> None:
        if "_index" in self.__dict__:
            self._index.notice(change)

    def applies(self, pod: Pod) -> bool:
        """Whether the pod is to be released before it is evicted."""
        return self._is_wanted(pod) and lasting_refusal(self._cluster, pod) is None

    def refusal(self, pod: Pod) -> Reason | None:
        """Why a pod that needs and asks for its replacement to start first will never get that."""
        return lasting_refusal(self._cluster, pod) if self._is_wanted(pod) else None

    def blockers(self, pods: list[Pod]) -> list[Reason]:
        """Why some of these pods can be neither released nor evicted now."""
        waiting = (pod for pod in pods if self.applies(pod) and not self._released_beside(pod)) if self.in_use else ()
        return [reason for pod in waiting if (reason := passing_refusal(self._cluster, pod))]

    def would_help(self, pod: Pod) -> bool:
        """Whether opting in would get the pod past its budget."""
        has_not_asked = pod.ready and not is_asked_for(self._cluster, pod, self._scope)
        return has_not_asked and self._opens_budget(pod) and lasting_refusal(self._cluster, pod) is None

    def may_release_now(self, pod: Pod) -> bool:
        """For a pod that it applies to."""
        keys = self._pdbs.of(pod)
        is_whole = all(self._pdbs.healthy(key) >= self._pdbs.status(key).desired for key in keys)
        return is_whole and not self._released_beside(pod) and passing_refusal(self._cluster, pod) is None

    def holds(self, pod: Pod, now: datetime) -> bool:
        """Whether the pod must not be evicted yet, since its replacement is still to be started or become available."""
        if release_of(pod) is None:
            return self.in_use and (self.applies(pod) or self.is_last_ready(pod) or self._would_take_spare(pod))
        if not isinstance(workload_of(self._cluster, pod), Deployment):
            return pod.ready and pod.metadata.controller is None  # a deleted Deployment takes its pods with it
        times = self._available_times(pod)
        return pod.ready and (times is None or any(now < each for each in times))

    def is_last_ready(self, pod: Pod) -> bool:
        """Whether it asks for start-first, and must wait for its workload's other pods, which are on their way."""
        if self._only_for_budgets or not (self.in_use and pod.ready) or release_of(pod):
            return False
        pods = self._index.pods
        is_last = pods.of(pods.workload_of(pod)).ready - self._pdbs.asked_to_leave == {pod.key}
        return is_last and is_asked_for(self._cluster, pod, self._scope) and not lasting_refusal(self._cluster, pod)

    def available_at(self, pod: Pod) -> datetime | None:
        """When the replacement of a released pod will have been ready for minReadySeconds, if that is to be awaited."""
        return max(self._available_times(pod) or (), default=None)

    def min_ready_seconds(self, pod: Pod) -> int:
        """How long the replacement of a released pod must have been ready. 0 for any other pod."""
        deployment = workload_of(self._cluster, pod) if release_of(pod) else None
        seconds = deployment.spec.min_ready_seconds if isinstance(deployment, Deployment) else 0
        return max(min(seconds, _LONGEST_MIN_READY), 0)

    def why_give_back(self, pod: Pod) -> str | None:
        """Why a released pod must not go on running outside its ReplicaSet."""
        if (release := release_of(pod)) is None:
            return None
        if not isinstance(deployment := workload_of(self._cluster, pod), Deployment):
            return "its Deployment has been deleted"
        # No ReplicaSet would delete it, and its budget may refuse its eviction.
        if deployment.spec.replicas == 0:
            return f"{deployment.ref} has been scaled to zero"
        reason = lasting_refusal(self._cluster, as_given_back(pod, release))
        return reason.message if reason else None

    def releasing(self, pod: Pod) -> None:
        """Counts the pod as released until the cluster shows a change to it, or `not_released` is called."""
        self._index.released[self._index.pods.workload_of(pod)].add(pod.key)

    def not_released(self, key: str) -> None:
        if "_index" in self.__dict__ and (pod := self._cluster.get(Pod, key)) and not release_of(pod):
            self._index.leave(pod)

    def released(self, pod: Pod, by: str, now: datetime) -> Pod:
        """The pod as it will be once it is released."""
        deployment, owner = workload_of(self._cluster, pod), pod.metadata.controller
        assert isinstance(deployment, Deployment) and owner, "it applies to no other pod"
        ready = len(self._index.pods.of(deployment.ref).ready)
        return as_released(
            pod, deployment, Release(by, now, ready, owner.name, owner.uid, pod.metadata.labels.get(HASH, ""))
        )

    def _available_times(self, pod: Pod) -> list[datetime] | None:
        """When the pods that make up for a released one pass minReadySeconds. None while too few are ready."""
        deployment, release, index = workload_of(self._cluster, pod), release_of(pod), self._index
        if not (release and isinstance(deployment, Deployment)):
            return None
        ready = index.pods.of(deployment.ref).ready - index.released.get(deployment.ref, set())
        ready -= self._pdbs.asked_to_leave
        if (spare := len(ready) - min(release.ready_pods, deployment.spec.replicas)) < 0:
            return None
        if not (wait := timedelta(seconds=self.min_ready_seconds(pod))):
            return []
        pods = (self._cluster.get(Pod, key) for key in ready)
        since = (each.ready_since for each in pods if each and each.ready_since)
        return sorted((min(each, END_OF_TIME - wait) + wait for each in since), reverse=True)[spare:]

    def _spare(self, budget: str) -> int:
        """The budget's healthy pods that are released and replaced. The disruptions that they bring are their own."""
        keys = (key for each in self._index.released.values() for key in each - self._pdbs.asked_to_leave)
        pods = (pod for key in keys if (pod := self._cluster.get(Pod, key)) and pod.ready)
        return sum(budget in self._pdbs.of(pod) and self._available_times(pod) is not None for pod in pods)

    def _allowed(self, budget: str, more_ready: int) -> int:
        return self._pdbs.status(budget).allowed(self._pdbs.healthy(budget) - self._spare(budget) + more_ready)

    def _would_take_spare(self, pod: Pod) -> bool:
        """Whether a budget that covers several workloads allows the eviction only thanks to another's replacement."""
        return pod.ready and any(self._spare(key) and not self._allowed(key, 0) for key in self._pdbs.of(pod))

    def _released_beside(self, pod: Pod) -> bool:
        return bool(self._index.released.get(self._index.pods.workload_of(pod)))

    def _is_wanted(self, pod: Pod) -> bool:
        if not (self.in_use and pod.ready) or pod.terminating or release_of(pod):
            return False
        return is_asked_for(self._cluster, pod, self._scope) and self._is_needed(pod)

    def _is_needed(self, pod: Pod) -> bool:
        # The disruption that a released pod's replacement brings is that pod's own.
        if self._released_beside(pod):
            return True
        own = self._index.pods.of(self._index.pods.workload_of(pod))
        coming = sum(map(is_starting, own.unready.values()))
        is_last = len(own.ready) + coming == 1 and not self._only_for_budgets
        keys = self._pdbs.of(pod)
        if len(keys) == 1 and not self._allowed(keys[0], coming):
            return self._opens_budget(pod, coming)
        return is_last and len(keys) <= 1

    def _opens_budget(self, pod: Pod, coming: int = 0) -> bool:
        """Whether one more ready pod would make the pod's budget allow a disruption."""
        keys = self._pdbs.of(pod)
        return len(keys) == 1 and self._allowed(keys[0], coming + 1) > 0
