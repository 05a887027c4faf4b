"""Empties one node for an upgrade or for scale-down, evicting each pod as soon as that is safe."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from berth.cluster.operators.operator import Reaction
from berth.cluster.released_pods import RELEASED, release_of, releaser_of
from berth.cluster.state import Cluster
from berth.disruption.availability import Availability
from berth.disruption.drain_facts import facts_of
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import Fate, must_leave, pods_to_drain
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from berth.kube.well_known import drain_owner
from berth.reason import Reason

_MOST_RETURNS = 2


class DrainProgress(Struct, rename="camel", omit_defaults=True):
    """What a drain must remember that the cluster does not show."""

    together: set[str] = set()  # the keys of the pods to evict last, all at once
    first_seen: dict[str, str] = {}  # the UID of each pod that ignores cordons and was there at the start
    returned: dict[str, set[str]] = {}  # by controller, the UIDs of evicted pods that had come back to the node

    @classmethod
    def at_start(cls, cluster: Cluster, node: str, together: set[str]) -> "DrainProgress":
        pods = pods_to_drain(cluster, node)
        return cls(together, {pod.key: pod.metadata.uid for pod in pods if ignores_cordons(cluster, pod)})


@dataclass
class Drain:
    """One owner's drain of one node. It evicts only while the cluster shows the node cordoned by that owner."""

    simulator: DrainSimulator
    node: str
    owner: str
    fate: Fate
    progress: DrainProgress
    availability: Availability

    @property
    def keeps_workloads_up(self) -> bool:
        return self.simulator.policy.keeps_workloads_up

    @property
    def is_owned(self) -> bool:
        node = self.simulator.cluster.get(Node, self.node)
        return node is not None and drain_owner(node) == self.owner

    def remaining(self) -> list[Pod]:
        """The pods that the drain still waits for, terminating ones included."""
        pods = pods_to_drain(self.simulator.cluster, self.node)
        return [pod for pod in pods if self.awaits(pod)] if self.progress.returned else pods

    def awaits(self, pod: Pod) -> bool:
        """Whether the pod must go. One that keeps coming back may stay, unless that would get round a budget."""
        may_stay = self.progress.returned and self._keeps_returning(pod) and not pod.terminating
        if may_stay and not (self.keeps_workloads_up and self.simulator.pdbs.of(pod)):
            return False
        return facts_of(self.simulator.cluster, pod).must_leave

    def is_empty(self) -> bool:
        """Whether no pod remains."""
        info = self.simulator.cluster.nodes.infos.get(self.node)
        return not (info and any(map(self.awaits, reversed(info.pods.values()))))  # DaemonSets' pods tend to be first

    def not_evicted(self) -> list[Pod]:
        info, asked = self.simulator.cluster.nodes.infos.get(self.node), self.simulator.pdbs.asked_to_leave
        pods = info.pods if info else {}
        keys = [key for key, pod in pods.items() if pod.metadata.deletion_timestamp is None and key not in asked]
        return list(filter(self.awaits, map(pods.__getitem__, sorted(keys))))

    def evict(self, is_spared: Callable[[Pod], bool] = lambda _: False) -> list[Pod]:
        """Chooses the pods to evict now, and charges them to their budgets. One refusal holds up no other pod.

        Pods that must be down together keep their budgets spent for longest. They go last and all at once, so that
        a drain never uses up one budget while it waits for another.
        """
        pdbs, pods = self.simulator.pdbs, self.not_evicted()
        if not (pods and self.is_owned) or self.blockers():
            return []

        def may_go(pod: Pod) -> bool:
            if not self._can_spare(pod) or is_spared(pod):
                return False
            return not (self._keeps_returning(pod) or self._is_protected(pod) or self._is_held(pod))

        operators, together = self.simulator.operators, self.progress.together
        requested = set()
        if any(facts_of(self.simulator.cluster, pod).operator for pod in pods):
            # An operator that waits for the node's other pods to leave must not be waited for in turn.
            pods = [pod for pod in pods if not operators.awaits(pod, Reaction.DELETE_BUDGET_ON_CORDON)]
            # While a moved pod is being created again, the budget expects one pod fewer and so looks whole.
            requested = {pod.key for pod in operators.to_request(pods) if not self.availability.is_short(pod)}
        first = sorted([pod for pod in pods if pod.key not in together] if together else pods, key=attrgetter("ready"))
        going = [self.take(pod) for pod in first if (pdbs.may_evict(pod) or pod.key in requested) and may_go(pod)]
        if not together:
            return going
        last = [pod for pod in pods if pod.key in together]
        later = {pod.key for pod in operators.following(last)}
        last = [pod for pod in last if pod.key not in later]
        by_budgets = [pod for pod in last if pod.key not in requested]
        if len(going) == len(first) and all(map(may_go, last)) and pdbs.may_evict_all(by_budgets):
            going += map(self.take, last)
        return going

    def release(self, is_spared: Callable[[Pod], bool] = lambda _: False) -> list[tuple[Pod, Pod]]:
        """Chooses the pods whose replacements to start now, and counts them as released. Each has its released form."""
        simulator, start_first = self.simulator, self.simulator.start_first
        pods = [pod for pod in self.not_evicted() if start_first.applies(pod)] if start_first.in_use else []
        if not (pods and self.is_owned) or self.blockers():
            return []
        chosen = []
        for pod in pods:
            stays = is_spared(pod) or self._is_protected(pod)
            if not stays and start_first.may_release_now(pod) and self._can_spare(pod):
                start_first.releasing(pod)
                chosen.append((pod, start_first.released(pod, self.owner, simulator.now)))
        return chosen

    def to_give_back(self) -> list[tuple[Pod, str]]:
        """The pods that this owner has released, and that must go back though the drain goes on. Each has its cause."""
        cluster, asked = self.simulator.cluster, self.simulator.pdbs.asked_to_leave
        pods = info.pods if (info := cluster.nodes.infos.get(self.node)) else {}
        labelled = sorted(
            (key, pod) for key, pod in pods.items() if RELEASED in pod.metadata.labels and key not in asked
        )
        own = (
            pod
            for _, pod in labelled
            if releaser_of(pod) == self.owner and not pod.terminating and must_leave(cluster, pod)
        )
        return [(pod, why) for pod in own if (why := self.simulator.start_first.why_give_back(pod))]

    def start_first_blockers(self) -> list[Reason]:
        """Why the pods that are to have their replacements started first are still there."""
        pods, start_first = self.not_evicted(), self.simulator.start_first
        waiting = (pod for pod in pods if release_of(pod) and self._is_held(pod))
        last = (pod for pod in pods if start_first.is_last_ready(pod) and not start_first.applies(pod))
        return [*start_first.blockers(pods), *map(_replacement_not_ready, waiting), *map(_last_ready, last)]

    def take(self, pod: Pod) -> Pod:
        """Records that the pod's eviction is requested."""
        self.simulator.pdbs.evicting(pod)
        # --force has accepted that a pinned pod stays pending until the node is uncordoned.
        if not (self.simulator.policy.force and self.fate is Fate.CORDONED and pod.key in self.progress.together):
            self.availability.evicting(pod, self.simulator.now)
        if self._came_back(pod):
            self.progress.returned.setdefault(_controller_name(pod), set()).add(pod.metadata.uid)
        return pod

    def still_may_evict(self, pod: Pod) -> bool:
        """The last check before an eviction, on the pod and its node as the cluster shows them by then."""
        current = self.simulator.cluster.get(Pod, pod.key)
        if current is None or current.metadata.uid != pod.metadata.uid or not self.is_owned:
            return False
        # Its replacement may have stopped being ready, or been deleted because the pod was given back.
        if release_of(pod) and (release_of(current) is None or self._is_held(current)):
            return False
        return not (self._is_protected(current) or self.blockers())

    def blockers(self) -> list[Reason]:
        """A do-not-disrupt mark on the node, data on it, or an exceeded quota. Each may be new since it was picked."""
        simulator, node = self.simulator, self.simulator.cluster.all(Node)[self.node]
        own = [*simulator.policy.node_blockers(node), *simulator.deletion_blockers(self.node, self.fate)]
        return own + simulator.quota_blockers(self.node)

    def needed_by(self) -> list[Reason]:
        """The workloads that may have to fall back on a node that nothing is to replace."""
        return (
            self.availability.unplaced_from(self.node) if self.keeps_workloads_up and self.fate.ends_its_service else []
        )

    def is_finished(self) -> bool:
        """The last check before the node is updated or deleted: it is owned, empty, detached and holds no data."""
        is_vacated = self.is_owned and self.is_empty() and is_detached(self.simulator.cluster, self.node)
        return is_vacated and not self.blockers()

    def _can_spare(self, pod: Pod) -> bool:
        if self.keeps_workloads_up:
            return self.availability.may_evict(pod, self.simulator.now)
        return not self.availability.is_starting(pod)

    def _is_held(self, pod: Pod) -> bool:
        return self.simulator.start_first.holds(pod, self.simulator.now)

    def _is_protected(self, pod: Pod) -> bool:
        cluster, policy = self.simulator.cluster, self.simulator.policy
        may_block = policy.may_block(pod, facts_of(cluster, pod))
        return may_block and any(policy.pod_blockers(cluster, pod, self.simulator.now))

    def _keeps_returning(self, pod: Pod) -> bool:
        if not self.progress.returned:
            return False
        earlier = self.progress.returned.get(_controller_name(pod), set()) - {pod.metadata.uid}
        return len(earlier) >= _MOST_RETURNS and self._came_back(pod)

    def _came_back(self, pod: Pod) -> bool:
        could_return = facts_of(self.simulator.cluster, pod).ignores_cordons
        return could_return and self.progress.first_seen.get(pod.key) != pod.metadata.uid


def _replacement_not_ready(pod: Pod) -> Reason:
    message = f"the replacement that was started first for pod {pod.key} had not become ready"
    fix = "The pod is kept. See its Deployment's events, or allow more time."
    return Reason("replacement-not-ready", message, pod.ref, fix)


def _last_ready(pod: Pod) -> Reason:
    message = f"pod {pod.key} was its Deployment's last ready pod, and the others had not started"
    return Reason("replacement-not-ready", message, pod.ref, "The pod is kept. See the events of the others.")


def unused_attachments(cluster: Cluster, node: str) -> list[VolumeAttachment]:
    """The node's VolumeAttachments that no pod on it needs."""
    if (info := cluster.nodes.infos.get(node)) is None or not info.attachments:
        return []
    attached = (cluster.all(VolumeAttachment)[name] for name in sorted(info.attachments))
    return [each for each in attached if not cluster.slots.mounted.holds(cluster.volumes.attachment_id(each), info.row)]


def is_detached(cluster: Cluster, node: str) -> bool:
    return not unused_attachments(cluster, node)


def ignores_cordons(cluster: Cluster, pod: Pod) -> bool:
    """Whether the pod's replacement could come back to a cordoned node."""
    return facts_of(cluster, pod).ignores_cordons


def _controller_name(pod: Pod) -> str:
    owner = pod.metadata.controller
    return f"{pod.metadata.namespace}/{owner.name}" if owner else ""
