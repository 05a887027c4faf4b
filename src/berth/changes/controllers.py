"""Plays a workload's controller until its pods are all of its template, or it can go no further."""

from collections import Counter, deque
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from berth.changes.pods import ControlPlane, NewPods
from berth.changes.strategy import Strategy
from berth.cluster.admission.quotas import exceeded
from berth.cluster.admission.workloads.factory import prototype
from berth.cluster.admission.workloads.members import members
from berth.cluster.admission.workloads.missing import shortfall
from berth.cluster.admission.workloads.resolve import with_replicas
from berth.cluster.index.node_match import selected
from berth.disruption.node_loss import OUT_OF_SERVICE_FIX
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.quota_usage import ONE
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.objects.workloads import DaemonSet, Deployment, ReplicaSet, Scalable, StatefulSet, Workload
from berth.kube.read.input_limits import MAX_MADE_UP_PODS, MAX_PODS_OF_OVERSIZED
from berth.reason import Reason

_REPLICA_SETS = "count/replicasets.apps"


@dataclass
class Played:
    pods: NewPods
    replicas: int
    outdated: int = 0  # pods that should have been replaced or added, and were not even created

    @property
    def is_stuck(self) -> bool:
        return bool(self.outdated or self.pods.waiting)


class Controller:
    """Each play changes the cluster, which must have the workload as the change leaves it."""

    def __init__(
        self, plane: ControlPlane, workload: Workload, heeds_quotas: bool = True, reverse: bool = False
    ) -> None:
        """`reverse` deletes ready pods in the opposite order, where Kubernetes does not fix one."""
        self._plane, self._cluster, self._workload, self._reverse = plane, plane.cluster, workload, reverse
        self._pods, self._heeds_quotas = NewPods(plane, heeds_quotas), heeds_quotas

    def scale(self, earlier: Workload | None) -> Played:
        """Creates the pods that are missing, and deletes those that fewer replicas leave over."""
        workload, pods = self._workload, self._pods
        kept = self._without_surplus(self._current(), earlier)
        missing = self._missing(workload)
        replicas = workload.spec.replicas if isinstance(workload, Scalable) else len(kept) + len(missing)
        if self._is_ordered and missing and (dead := self._on_dead_node()):
            pods.wait_for(dead)
            return Played(pods, replicas, len(missing))
        if self._is_ordered:
            self._add_in_order(missing)
        else:
            pods.add(missing)
            self._finish()
        return Played(pods, replicas)

    def roll(self, earlier: Workload, strategy: Strategy) -> Played:
        """Replaces the pods of the `earlier` template."""
        workload = self._workload
        old = self._without_surplus(self._current(), earlier)
        if isinstance(workload, DaemonSet):
            return self._roll_daemons(old, strategy)
        assert isinstance(workload, Scalable) and isinstance(earlier, Scalable)
        if isinstance(workload, StatefulSet) and not strategy.is_assumed:
            return self._roll_in_order(workload, old, strategy)
        if isinstance(workload, Deployment) and (reason := self._cannot_begin(workload, strategy)):
            self._pods.wait_for(reason)
            return Played(self._pods, workload.spec.replicas, len(old) or 1)
        if isinstance(workload, Deployment) and old and workload.spec.replicas > earlier.spec.replicas:
            # The controller scales the old ReplicaSet before it looks at the template.
            NewPods(self._plane, self._heeds_quotas).add(self._missing(with_replicas(earlier, workload.spec.replicas)))
            old = [pod for pod in members(self._cluster, workload) if not (pod.finished or pod.terminating)]
        return self._roll_replicas(workload.spec.replicas, old, strategy)

    def _roll_replicas(self, replicas: int, current: list[Pod], strategy: Strategy) -> Played:
        pods, new, old = self._pods, deque(self._replacements(current)), deque(self._in_deletion_order(current))
        surge, unavailable = strategy.limits(replicas)

        def delete_old() -> int:
            if strategy.keeps_old and (pods.waiting or new) and len(old) <= replicas:
                return 0
            count = max(0, min(len(old), len(old) + pods.started - max(replicas - unavailable, 0)))
            for _ in range(count):
                pods.delete(old.popleft())
            return count

        if not surge:
            delete_old()
        while True:
            room = replicas + surge - len(old) - pods.started - len(pods.waiting)
            pods.add([new.popleft() for _ in range(min(room, len(new)))])
            if not (delete_old() or pods.unblock()):
                return Played(pods, replicas, len(old))

    def _roll_in_order(self, workload: StatefulSet, current: list[Pod], strategy: Strategy) -> Played:
        pods, old = self._pods, {pod.key: pod for pod in current}
        new = self._replacements(current)
        outdated = [pod for pod in new[strategy.partition :] if pod.key in old]
        played = Played(pods, workload.spec.replicas, len(outdated))
        if dead := self._on_dead_node():
            pods.wait_for(dead)
            played.outdated += 1
            return played
        if self._is_ordered:
            pending = [pod for pod in current if pod.needs_node]
            if not self._add_in_order(pending):
                fix = f"Delete pod {next(iter(pods.waiting))} once the change is applied, so that it is created anew."
                message = f"the StatefulSet waits for a pod of its old template, which has no node: {pods.message}"
                pods.wait_for(Reason("waits-for-old-pod", message, workload.ref, fix))
                return played
            if not self._add_in_order([pod for pod in new if pod.key not in old]):
                return played
        else:
            pods.add(pod for pod in new if pod.key not in old)
            if not self._finish():
                return played
        for pod in reversed(outdated):
            pods.delete(old[pod.key])
            played.outdated -= 1
            if not self._add_in_order([pod]):
                break
        return played

    def _roll_daemons(self, current: list[Pod], strategy: Strategy) -> Played:
        pods, nodes = self._pods, self._cluster.nodes
        new = {pod.pinned_to: pod for pod in self._replacements(current)}
        surge, unavailable = strategy.limits(len(new), rounds_up=True)
        wanted = selected(nodes, prototype(self._plane.admission, self._workload, {}).shape)
        old: dict[str, Pod] = {}
        for pod in current:
            node = pod.node_name or pod.pinned_to
            if node in new and pod.ready:
                old[node] = pod
            elif node in new or (node in nodes.infos and not wanted[nodes.infos[node].row]):
                pods.delete(pod)
        pods.add(pod for node, pod in new.items() if node not in old)
        self._finish(may_grow=False)
        outdated = len(old)
        for node in sorted(old, reverse=self._reverse):
            if len(pods.waiting) >= (surge or unavailable):
                break
            if not surge:
                pods.delete(old[node])
            pods.add([new[node]])
            self._finish(may_grow=False)
            if surge and new[node].key not in pods.waiting:
                pods.delete(old[node])
            outdated -= not (surge and new[node].key in pods.waiting)
        return Played(pods, len(new), outdated)

    @property
    def _is_ordered(self) -> bool:
        return isinstance(self._workload, StatefulSet) and self._workload.spec.pod_management_policy != "Parallel"

    def _add_in_order(self, new: list[Pod]) -> bool:
        for done, pod in enumerate(new, 1):
            self._pods.add([pod])
            if not self._finish():
                self._pods.held_back = new[done:]
                return False
        return True

    def _finish(self, may_grow: bool = True) -> bool:
        while self._pods.unblock(may_grow):
            self._pods.add(())
        return not self._pods.waiting

    def _current(self) -> list[Pod]:
        """Its pods, once the terminating ones have ended. A pending pod that is not stored has yet to be created."""
        prototype(self._plane.admission, self._workload, {})  # sidecars are learnt from the pods as they are now
        current = []
        for pod in members(self._cluster, self._workload):
            if (pod.terminating and not self._is_on_dead_node(pod)) or (
                pod.needs_node and not (pod.admitted or pod.phase)
            ):
                self._pods.delete(pod)
            elif not (pod.finished or pod.terminating):
                current.append(pod)
        return current

    def _without_surplus(self, pods: list[Pod], earlier: Workload | None) -> list[Pod]:
        workload, surplus = self._workload, []
        if isinstance(workload, StatefulSet):
            ranges, endings = workload.spec.ordinal_ranges(), ((pod, pod.name.rpartition("-")[2]) for pod in pods)
            surplus = [pod for pod, end in endings if end.isdecimal() and not any(int(end) in each for each in ranges)]
        elif isinstance(workload, Scalable) and isinstance(earlier, Scalable):
            replicas = workload.spec.replicas
            surplus = (
                self._in_deletion_order(pods)[: max(0, len(pods) - replicas)]
                if replicas < earlier.spec.replicas
                else []
            )
        for pod in surplus:
            self._pods.delete(pod)
        return [pod for pod in pods if pod.key in self._cluster.all(Pod)]

    def _in_deletion_order(self, pods: list[Pod]) -> list[Pod]:
        """As a ReplicaSet chooses: pods without a node, unready ones, those that share a node, and then the newest."""
        sharing = Counter(pod.node_name for pod in pods)
        by_age = sorted(pods, key=lambda pod: (pod.created, pod.name), reverse=not self._reverse)
        return sorted(by_age, key=lambda pod: (bool(pod.node_name), pod.ready, -sharing[pod.node_name]))

    def _replacements(self, old: list[Pod]) -> list[Pod]:
        """A full set of pods of the new template. Their revision label is one that no old pod has."""
        cluster, workload = self._cluster, self._workload
        template = workload.spec.template
        marked = replace(template, metadata=replace(template.metadata, name="next"))
        revised: Workload = replace(workload, spec=replace(workload.spec, template=marked))
        if isinstance(revised, StatefulSet):
            revised = replace(revised, status=replace(revised.status, update_revision=f"{workload.name}-next"))
        present = [pod for pod in members(cluster, workload) if not pod.finished] if old else []
        for pod in present:
            cluster.upsert(replace(pod, phase="Failed"))
        new = self._missing(revised)
        for pod in present:
            cluster.upsert(pod)
        return new

    def _missing(self, workload: Workload) -> list[Pod]:
        """Raises ValueError for a manifest with too many pods. Their claims are kept back until they are created."""
        cluster = self._cluster
        short = shortfall(cluster, self._plane.admission, workload)
        if short.size > MAX_MADE_UP_PODS and not workload.admitted:
            raise ValueError(f"spec: takes the pods still to be made past the limit of {MAX_MADE_UP_PODS:,}")
        with cluster.what_if() as trial:
            pods = list(islice(short.pods, MAX_PODS_OF_OVERSIZED if short.size > MAX_MADE_UP_PODS else None))
            trial.keep()
        for key in [key for (kind, key), old in trial.before.items() if kind is PersistentVolumeClaim and old is None]:
            self._plane.claims[key] = cluster.all(PersistentVolumeClaim)[key]
            cluster.delete(PersistentVolumeClaim, key)
        # No pod starts on a node that is down, with the change or without it.
        return [pod for pod in pods if not (pod.pinned_to and pod.is_daemon and self._is_on_dead_node(pod))]

    def _cannot_begin(self, workload: Deployment, strategy: Strategy) -> Reason | None:
        cluster, namespace = self._cluster, workload.metadata.namespace
        for quota in cluster.quotas.of(namespace) if self._heeds_quotas else ():
            if _REPLICA_SETS in quota.terms.hard and not quota.terms.all_scopes:
                within = set(cluster.quotas.namespaces(quota))
                count = ONE * sum(each.metadata.namespace in within for each in cluster.all(ReplicaSet).values())
                used = {_REPLICA_SETS: max(count, quota.reported_usage.get(_REPLICA_SETS, 0))}
                if why := exceeded(quota, {_REPLICA_SETS: ONE}, used):
                    return replace(why, message=f"its new ReplicaSet is forbidden: {why.message}")
        return self._on_dead_node() if strategy.name == "Recreate" else None

    def _on_dead_node(self) -> Reason | None:
        for pod in members(self._cluster, self._workload):
            if not pod.finished and self._is_on_dead_node(pod):
                message = f"it waits for pod {pod.key} to end, which unreachable node {pod.node_name} never confirms"
                return Reason("waits-for-dead-node", message, pod.ref, OUT_OF_SERVICE_FIX)
        return None

    def _is_on_dead_node(self, pod: Pod) -> bool:
        node = self._cluster.get(Node, pod.node_name or pod.pinned_to)
        return node is not None and node.is_unreachable
