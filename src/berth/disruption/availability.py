"""Keeps evictions from taking a workload down when the replacements of its pods do not come up."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct

from berth.cluster.admission.workloads.replacement import replacement_for
from berth.cluster.owners import controller_of, owner_ref
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import ReplicaSet, ReplicationController, Scalable, StatefulSet
from berth.reason import Reason

_SHARE_WITHOUT_BUDGET = 0.25  # a Deployment's default maxUnavailable
_CREATION_SECONDS = 60  # long enough for the controller manager to fail over
_SCALABLE: dict[str, type[Scalable]] = {
    kind.__name__: kind for kind in (ReplicaSet, ReplicationController, StatefulSet)
}


class Shortage(Struct, rename="camel", omit_defaults=True):
    """A controller that has fewer ready pods than before its pods were evicted."""

    workload: str
    before: int  # its ready pods then
    progress_at: datetime  # when it last gained a ready pod
    ready: int  # as last seen
    has_replicas: bool = False  # whether Berth can read its spec.replicas
    unready_before: set[str] = set()  # the UIDs, or else keys, of its pods that were not ready then
    nodes: set[str] = set()  # that its pods were evicted from
    uncreated_since: datetime | None = None


class _Pods:
    """One controller's pods."""

    def __init__(self) -> None:
        self.ready: set[str] = set()
        self.unready: dict[str, Pod] = {}
        self.ending: set[str] = set()  # terminating, and replaced only once they are gone


class Availability:
    """Counts each workload's ready pods against what it had before the evictions. Tell `notice` of every change.

    A workload with no PodDisruptionBudget may lack a quarter of them, or one. Any workload gets no more evictions
    while a replacement is overdue. Jobs are left out, since their pods end by themselves.
    """

    def __init__(self, cluster: Cluster, pdbs: PdbTracker, shortages: dict[str, Shortage], timeout: float) -> None:
        """`shortages` is by controller, and is kept current. `timeout` is how long a replacement may take."""
        self._cluster, self._pdbs, self.shortages = cluster, pdbs, shortages
        self._timeout = timedelta(seconds=timeout)

    @cached_property
    def _pods(self) -> defaultdict[str, _Pods]:
        """Built by `review` or `evicting`, and so never inside a what-if."""
        index: defaultdict[str, _Pods] = defaultdict(_Pods)
        for pod in self._cluster.all(Pod).values():
            _enter(index, pod)
        return index

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if "_pods" not in self.__dict__:
            return
        if isinstance(old, Pod) and (pods := self._pods.get(controller := _controller(old))):
            key = old.key
            pods.ready.discard(key)
            pods.ending.discard(key)
            pods.unready.pop(key, None)
            if not (pods.ready or pods.unready or pods.ending):
                del self._pods[controller]
        if isinstance(new, Pod):
            _enter(self._pods, new)

    def review(self, now: datetime) -> None:
        """Notes progress, and forgets the workloads that have recovered. Call it before each round of decisions."""
        for controller, shortage in list(self.shortages.items()):
            if (missing := self._missing(controller)) <= 0:
                del self.shortages[controller]
                continue
            pods = self._pods[controller]
            if len(pods.ready) > shortage.ready:
                shortage.progress_at = now
            shortage.ready = len(pods.ready)
            not_due = len(pods.ending) + len(pods.ready & self._pdbs.asked_to_leave)
            lacks_pods = len(self._replacements(controller)) + not_due < missing
            shortage.uncreated_since = (shortage.uncreated_since or now) if lacks_pods else None

    def evicting(self, pod: Pod, now: datetime) -> None:
        controller = _controller(pod)
        if not (controller and pod.ready and replacement_for(self._cluster, pod)):
            return
        if controller not in self.shortages:
            pods, has_replicas = self._pods[controller], isinstance(controller_of(self._cluster, pod), Scalable)
            unready, count = set(map(_identity, pods.unready.values())), len(pods.ready)
            workload = owner_ref(self._cluster, pod) or controller
            self.shortages[controller] = Shortage(workload, count, now, count, has_replicas, unready)
        self.shortages[controller].nodes.add(pod.node_name)

    def assume_evictions(self, pods: list[Pod], now: datetime) -> None:
        """For a drain that another process began: any replica that these pods' workloads lack counts as evicted."""
        for pod in pods:
            owner, controller = controller_of(self._cluster, pod), _controller(pod)
            if controller and isinstance(owner, Scalable):
                workload, ready = owner_ref(self._cluster, pod) or controller, len(self._pods[controller].ready)
                shortage = Shortage(workload, owner.spec.replicas, now, ready, has_replicas=True)
                self.shortages.setdefault(controller, shortage).nodes.add(pod.node_name)

    def may_evict(self, pod: Pod, now: datetime) -> bool:
        """Whether the workload can spare the pod. A replacement is never evicted before it is ready."""
        if not self.shortages or (shortage := self.shortages.get(controller := _controller(pod))) is None:
            return True
        if not pod.ready:
            return not self.is_starting(pod)
        if self._pdbs.of(pod):
            return not self.is_refused(shortage, now) and now - shortage.progress_at < self._timeout
        most = max(int(shortage.before * _SHARE_WITHOUT_BUDGET), 1)
        return not self.is_refused(shortage, now) and self._missing(controller) < most

    def is_starting(self, pod: Pod) -> bool:
        """Whether it is a replacement that is not ready yet."""
        shortage = None if pod.ready else self.shortages.get(_controller(pod))
        return shortage is not None and _identity(pod) not in shortage.unready_before

    def is_refused(self, shortage: Shortage, now: datetime) -> bool:
        """Whether a replacement has gone uncreated for so long that something must be refusing it."""
        wait = min(timedelta(seconds=_CREATION_SECONDS), self._timeout)
        return shortage.uncreated_since is not None and now - shortage.uncreated_since >= wait

    def starting(self) -> list[Pod]:
        """The replacements that have a node, and are not ready yet."""
        return [pod for controller in self.shortages for pod in self._replacements(controller) if pod.node_name]

    def unplaced_from(self, node: str) -> list[Reason]:
        """The workloads that may still need the node, because a replacement of one of its pods has no other."""
        return [
            self._reason(controller)
            for controller, shortage in sorted(self.shortages.items())
            if node in shortage.nodes
            and (shortage.uncreated_since or not all(pod.node_name for pod in self._replacements(controller)))
        ]

    def blockers(self, pods: list[Pod], now: datetime) -> list[Reason]:
        """Why the workloads of these pods cannot spare them."""
        controllers = {_controller(pod) for pod in pods if not self.may_evict(pod, now)}
        return [self._reason(controller) for controller in sorted(controllers)]

    def reasons(self) -> list[Reason]:
        """One for each workload that is short of ready pods."""
        return [self._reason(controller) for controller in sorted(self.shortages)]

    def _missing(self, controller: str) -> int:
        shortage, ready = self.shortages[controller], self._pods[controller].ready
        wanted = shortage.before
        if shortage.has_replicas:  # it may have been scaled down or deleted since
            kind, _, key = controller.partition("/")
            owner = self._cluster.get(_SCALABLE[kind], key) if kind in _SCALABLE else None
            wanted = min(wanted, owner.spec.replicas if owner and not owner.metadata.deletion_timestamp else 0)
        return wanted - len(ready) + len(ready & self._pdbs.asked_to_leave)

    def _replacements(self, controller: str) -> list[Pod]:
        before = self.shortages[controller].unready_before
        return [pod for _, pod in sorted(self._pods[controller].unready.items()) if _identity(pod) not in before]

    def _reason(self, controller: str) -> Reason:
        shortage, pods = self.shortages[controller], self._replacements(controller)
        state = f"{shortage.workload} has {shortage.ready} of the {shortage.before} ready pods that it had"
        if shortage.uncreated_since or not pods:
            fix = "See its events: a ResourceQuota or an admission webhook may be refusing new pods."
            message = f"{state}, because a replacement has not been created"
            return Reason("replacement-not-created", message, shortage.workload, fix)
        if pod := next((pod for pod in pods if not pod.node_name), None):
            fix = "Add a node for it, or check that an autoscaler is running."
            return Reason("replacement-not-placed", f"{state}, because pod {pod.key} has no node", pod.ref, fix)
        message = f"{state}, because pod {pods[0].key} has not become ready"
        return Reason("replacement-not-ready", message, pods[0].ref, "Repair the pod.")


def _controller(pod: Pod) -> str:
    """Empty for a pod whose replacement is not followed."""
    owner = pod.metadata.controller
    is_followed = owner and owner.kind not in ("DaemonSet", "Job", "Node")
    return f"{owner.kind}/{pod.metadata.namespace}/{owner.name}" if owner and is_followed else ""


def _identity(pod: Pod) -> str:
    return pod.metadata.uid or pod.key


def _enter(index: defaultdict[str, _Pods], pod: Pod) -> None:
    if (controller := _controller(pod)) and not pod.finished:
        if pod.terminating:
            if pod.keeps_its_name:
                index[controller].ending.add(pod.key)
        elif pod.ready:
            index[controller].ready.add(pod.key)
        else:
            index[controller].unready[pod.key] = pod
