"""Empties one node, evicting each pod as soon as that is safe."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.disruption.pdb import PdbTracker
from berth.disruption.policy import must_leave
from berth.kube.objects.node import CORDON, untolerated
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment

_MOST_RETURNS = 2


@dataclass
class Drain:
    cluster: Cluster
    pdbs: PdbTracker
    node: str
    pinned: set[str]  # the keys of pods that will wait for this node to come back
    minds_budgets: bool = True  # of pods that keep coming back
    _first_seen: set[tuple[str, str]] = field(init=False)
    _returned: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # UIDs, by owner

    def __post_init__(self) -> None:
        self._first_seen = {(key, pod.metadata.uid) for key, pod in self.cluster.nodes.infos[self.node].pods.items()}

    def remaining(self) -> list[Pod]:
        info = self.cluster.nodes.infos.get(self.node)  # a node that is being replaced goes away
        return [pod for _, pod in sorted(info.pods.items()) if self.awaits(pod)] if info else []

    def awaits(self, pod: Pod) -> bool:
        """A pod that keeps coming back is left there so that the drain ends, unless that would get round a budget."""
        given_up = self._keeps_returning(pod) and not pod.terminating and not (self.minds_budgets and self.pdbs.of(pod))
        return must_leave(self.cluster, pod) and not given_up

    def staying(self) -> list[Pod]:
        """Those of the remaining pods that have not been evicted."""
        return [pod for pod in self.remaining() if not (pod.terminating or pod.key in self.pdbs.asked_to_leave)]

    def evict(self, is_spared: Callable[[Pod], bool]) -> list[Pod]:
        """The pods to evict now, entered in the book. One refusal holds up no other pod.

        Returning pods keep their budgets spent until the node is back. So they go last and all at once, and a drain
        never holds one budget while it waits for another.
        """
        staying = self.staying()
        movable = sorted((pod for pod in staying if pod.key not in self.pinned), key=lambda pod: pod.ready)
        going = []
        for pod in movable:
            if not (is_spared(pod) or self._keeps_returning(pod)) and self.pdbs.may_evict(pod):
                going.append(self.take(pod))
        last = [pod for pod in staying if pod.key in self.pinned]
        if (
            len(going) == len(movable)
            and not any(is_spared(pod) or self._keeps_returning(pod) for pod in last)
            and covers_all(self.pdbs, last)
        ):
            going += map(self.take, last)
        return going

    def take(self, pod: Pod) -> Pod:
        self.pdbs.evicting(pod)
        if self._came_back(pod):
            self._returned[_owner_name(pod)].add(pod.metadata.uid)
        return pod

    def _keeps_returning(self, pod: Pod) -> bool:
        earlier = self._returned.get(_owner_name(pod), set()) - {pod.metadata.uid}
        return len(earlier) >= _MOST_RETURNS and self._came_back(pod)

    def _came_back(self, pod: Pod) -> bool:
        return (pod.key, pod.metadata.uid) not in self._first_seen and ignores_cordons(self.cluster, pod)


def is_detached(cluster: Cluster, node: str) -> bool:
    """But for the volumes of pods that stay."""
    if (info := cluster.nodes.infos.get(node)) is None or not info.attachments:
        return True
    attached = (found for found in cluster.all(VolumeAttachment).values() if found.spec.node_name == node)
    return all(cluster.slots.mounted.holds(cluster.volumes.attachment_id(found), info.row) for found in attached)


def ignores_cordons(cluster: Cluster, pod: Pod) -> bool:
    owner = controller_of(cluster, pod)
    return not untolerated([CORDON], pod.shape.spec.tolerations) or bool(owner and owner.spec.template.spec.node_name)


def covers_all(pdbs: PdbTracker, pods: list[Pod]) -> bool:
    needed = Counter(key for pod in pods if pdbs.spends(pod) for key in pdbs.of(pod))
    return all(map(pdbs.may_evict, pods)) and all(pdbs.allowed(key) >= count for key, count in needed.items())


def _owner_name(pod: Pod) -> str:
    owner = pod.metadata.controller
    return f"{pod.metadata.namespace}/{owner.name}" if owner else ""


def grace(pod: Pod) -> int:
    return max(pod.shape.spec.termination_grace_period_seconds, 0)
