"""Follows each workload that loses a pod to a drain, until it has recovered. Plans and live runs both use it."""

from collections import Counter, defaultdict

from berth.cluster.owners import workload_named
from berth.cluster.released_pods import release_of
from berth.cluster.state import Cluster
from berth.disruption.drain_facts import DrainFacts, facts_of
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.eviction_harm import JOB_FIX, LOST_FIX, Harm, fails_job, failures_of_job, harm_of, outage_fix
from berth.disruption.pod_change import PodChange
from berth.disruption.start_first_rules import is_asked_for
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import UNSET_REPLICAS, Scalable
from berth.upgrade.disturbance import Disturbance, Eviction
from berth.upgrade.state import Phase, RolloutState


class _PodsByOwner:
    """The pods of each topmost owner that are neither terminating nor finished."""

    def __init__(self, cluster: Cluster) -> None:
        self.owner_of: dict[str, str] = {}
        self.pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self.ready: Counter[str] = Counter()
        for key, pod in cluster.all(Pod).items():
            if not (pod.terminating or pod.finished):
                self.add(key, pod, facts_of(cluster, pod))

    def add(self, key: str, pod: Pod, facts: DrainFacts) -> str:
        owner = self.owner_of[key] = facts.owner or pod.ref
        self.pods[owner][key] = pod
        if pod.ready:
            self.ready[owner] += 1
        return owner

    def update_status(self, key: str, pod: Pod) -> str | None:
        """For a pod that has the same metadata as before, and has not finished. None if the index lacks it."""
        if owner := self.owner_of.get(key):
            pods = self.pods[owner]
            self.ready[owner] += pod.ready - pods[key].ready
            pods[key] = pod
        return owner

    def remove(self, key: str) -> str | None:
        if owner := self.owner_of.pop(key, None):
            self.ready[owner] -= self.pods[owner].pop(key).ready
            if not self.pods[owner]:
                del self.pods[owner], self.ready[owner]
        return owner


class OutageTracker:
    """Tell `notice` or `notice_pod` of every change. All that it remembers is in the rollout's state."""

    def __init__(self, simulator: DrainSimulator, state: RolloutState) -> None:
        self._cluster, self._policy, self._state = simulator.cluster, simulator.policy, state
        self._index = _PodsByOwner(simulator.cluster)
        self._has_news = False

    def has_news(self) -> bool:
        """Whether an outage has begun or ended since this was last asked."""
        had, self._has_news = self._has_news, False
        return had

    def expect(self, pods: list[Pod], now: float) -> None:
        """Notes the evictions that are about to be requested, in case the process is killed before it sees them."""
        going = defaultdict[str, int](int)
        for pod in pods:
            owner = self._index.owner_of.get(key := pod.key)
            if owner and (eviction := self._eviction(pod, owner, now, going[owner])):
                self._state.evictions_unseen[key] = eviction
                going[owner] += pod.ready

    def catch_up(self, now: float) -> None:
        """Counts the evictions and recoveries that happened while no process was watching."""
        state = self._state
        for key, eviction in state.evictions_unseen.items():
            pod = self._cluster.get(Pod, key)
            if pod is None or pod.terminating or pod.metadata.uid != eviction.uid:
                self._count(eviction)
        state.evictions_unseen = {}
        for workload in [workload for workload, own in state.disturbed.items() if own.wanted]:
            own, pods = state.disturbed[workload], self._index.pods.get(workload, {}).values()
            own.wanted = min(own.wanted, self._written_replicas(workload, own.wanted))
            since = [pod.ready_since.timestamp() - state.started_at for pod in pods if pod.ready and pod.ready_since]
            self._follow(workload, max(min([now, *since]), own.down_since or 0))

    def notice(self, old: KubeObject | None, new: KubeObject | None, now: float) -> None:
        """For a change to anything but a pod."""
        found = new or old
        if isinstance(found, Scalable) and (own := self._state.disturbed.get(found.ref)) and own.wanted:
            own.wanted = min(own.wanted, self._written_replicas(found.ref, own.wanted) if new else 0)
            self._follow(found.ref, now)

    def notice_pod(self, change: PodChange, now: float) -> None:
        key, old, new, left, entered = change.key, change.old, change.new, None, None
        if old and not new and change.is_terminating and not self._state.evictions_unseen:
            return  # it has been counted since it began to terminate
        counts = new and not (change.is_terminating or new.finished)
        if counts and old and new and old.metadata is new.metadata and (own := self._index.update_status(key, new)):
            self._follow(own, now)
            return
        if old:
            if new is None or change.is_terminating or new.metadata.uid != old.metadata.uid:
                self._notice_departure(key, old, now)
            left = self._index.remove(key)
        if counts and new:
            entered = self._index.add(key, new, change.facts)
        if left and left != entered:
            self._follow(left, now)
        if entered:
            self._follow(entered, now)

    def _notice_departure(self, key: str, pod: Pod, now: float) -> None:
        """An operator may take a pod off a cordoned node itself, so not every departure was expected."""
        expected = self._state.evictions_unseen.pop(key, None)
        if expected and not expected.fix and expected.ready_after == self._index.ready[expected.workload] - pod.ready:
            self._count(expected)  # the usual case, in which working it out again would give the same
            return
        entry, workload = self._state.in_progress.get(pod.node_name), self._index.owner_of.get(key)
        is_drained = expected or (entry and entry.phase is not Phase.PROVISIONING)
        if is_drained and workload and (eviction := self._eviction(pod, workload, now)):
            self._count(eviction)

    def _eviction(self, pod: Pod, workload: str, now: float, going: int = 0) -> Eviction | None:
        """Call it while the index still has the pod. `going` counts its workload's ready pods that go just before."""
        if (harm := harm_of(cluster := self._cluster, pod)) is None:
            return None
        own, ready = self._state.disturbed.get(workload), self._index.ready[workload]
        replicas = self._written_replicas(workload, -1)
        if replicas < 0:
            replicas = (
                own.replicas if own else sum(not release_of(each) for each in self._index.pods[workload].values())
            )
        if not replicas:
            return None  # it is being deleted, or scaled to zero
        after = max(ready - going - pod.ready, 0)
        eviction = Eviction(workload, harm, pod.metadata.uid, now, replicas, min(ready, replicas), after)
        if harm is Harm.KILLED:
            eviction.job = owner.name if (owner := pod.metadata.controller) else ""
            earlier = own.job_failures.get(eviction.job, 0) if own else 0
            eviction.job_failures = max(failures_of_job(cluster, pod), earlier) + going + 1
            eviction.fails_job, eviction.fix = fails_job(cluster, pod, eviction.job_failures), JOB_FIX
        elif harm is Harm.LOST:
            eviction.fix = LOST_FIX
        elif pod.ready and not after:
            # Under another's drain, start-first helps only pods that a budget holds.
            offers = self._policy.keeps_workloads_up and not is_asked_for(cluster, pod, self._policy.start_first)
            eviction.fix = outage_fix(cluster, pod, replicas, own.ready if own else ready, offers)
        return eviction

    def _count(self, eviction: Eviction) -> None:
        ready = eviction.ready_before
        if (own := self._state.disturbed.get(eviction.workload)) is None:
            own = self._state.disturbed[eviction.workload] = Disturbance(eviction.replicas, ready, ready)
        own.fewest, own.fix = min(own.fewest, eviction.ready_after), own.fix or eviction.fix
        self._has_news |= eviction.fix is not None
        if eviction.harm is Harm.KILLED:
            own.killed += 1
            own.job_failures[eviction.job] = eviction.job_failures
            own.fails_job = own.fails_job or (own.fails_job if eviction.fails_job is False else eviction.fails_job)
            return
        if eviction.harm is Harm.LOST:
            own.lost += 1
        else:
            own.wanted = min(max(own.wanted, ready), eviction.replicas)
        if ready and not eviction.ready_after:
            _go_down(own, eviction.at)

    def _follow(self, workload: str, now: float) -> None:
        """A workload that has recovered is left alone, so that no later trouble of its own is put down to a drain."""
        if (own := self._state.disturbed.get(workload)) is None or not (own.wanted or own.down_since is not None):
            return
        ready = self._index.ready[workload]
        if own.wanted:
            own.fewest, own.missing = min(own.fewest, ready), max(own.wanted - ready, 0)
        else:
            own.missing = 0
        if own.missing and not ready:
            self._has_news |= own.down_since is None
            _go_down(own, now)
        elif own.down_since is not None and (ready or not own.lost):
            own.down_seconds, own.down_since, self._has_news = own.down_seconds + now - own.down_since, None, True
        if not own.missing:
            own.wanted = 0

    def _written_replicas(self, workload: str, default: int) -> int:
        found = workload_named(self._cluster, workload)
        if not isinstance(found, Scalable) or found.spec.replicas is UNSET_REPLICAS:
            return default
        return 0 if found.metadata.deletion_timestamp else found.spec.replicas


def _go_down(own: Disturbance, now: float) -> None:
    own.went_down, own.down_since = True, now if own.down_since is None else own.down_since
