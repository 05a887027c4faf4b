"""What stands between each node and its drain."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from berth.cluster.index.node_match import match_any_term
from berth.cluster.owners import owner_ref
from berth.cluster.state import Cluster
from berth.disruption.pdb import AFFECTS_PDB_STATUS, PdbTracker
from berth.disruption.policy import (
    DO_NOT_DISRUPT,
    DrainRules,
    budget_blockers,
    most_allowed,
    must_leave,
    pod_blockers,
)
from berth.disruption.simulate import Relocation, relocate
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import HOSTNAME, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.nodegroups.headroom import Headroom
from berth.reason import Reason
from berth.upgrade.pools import Pool, is_down
from berth.upgrade.settings import Settings


@dataclass(slots=True)
class PodsToEvict:
    """What a drain of one node would have to move."""

    pods: list[Pod]
    blockers: list[Reason]  # those that have nothing to do with budgets or room
    by_budget: Counter[str]  # of ready pods
    doubtful: list[Pod]  # not ready, or under several budgets: the counts do not settle whether they may go


class DrainSimulator:
    def __init__(self, cluster: Cluster, rules: DrainRules) -> None:
        self.cluster = cluster
        self.pdbs = PdbTracker(cluster)
        self.headroom = Headroom(cluster)
        self._rules = rules
        self._to_evict: dict[str, PodsToEvict] = {}
        self._read: set[str] = set()  # nodes whose loads, and the terms of their budgets, are cached
        self._replacements: set[str] = set()  # pods made since the start, until they are first ready
        self._ailing: set[str | None] = set()  # owners of pods that were not ready even before their eviction

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self.pdbs.notice(old, new)
        for found in (old, new):
            if isinstance(found, Pod):
                self._to_evict.pop(found.node_name, None)
                self._read.discard(found.node_name)
            elif isinstance(found, PodDisruptionBudget):
                self._to_evict.clear()
            if isinstance(found, AFFECTS_PDB_STATUS):
                self._read.clear()
        if isinstance(new, Pod) and not new.ready and (old is None or old.metadata.uid != new.metadata.uid):
            self._replacements.add(new.key)
        elif isinstance(old, Pod) and (not isinstance(new, Pod) or new.ready):
            self._replacements.discard(old.key)

    def evicted(self, pod: Pod) -> None:
        if pod.phase == "Running" and not pod.ready:
            self._ailing.add(owner_ref(self.cluster, pod))

    def is_young(self, pod: Pod) -> bool:
        """A replacement is not evicted before it is ready, unless what it replaces never was."""
        return pod.key in self._replacements and owner_ref(self.cluster, pod) not in self._ailing

    def is_spared(self, pod: Pod) -> bool:
        """Checked again at each eviction: a pod may arrive, or be annotated, after its node's drain began."""
        return self.is_young(pod) or any(pod_blockers(pod, self._rules))

    def to_move(self, node: str) -> list[Pod]:
        held = sorted(self.cluster.nodes.infos[node].pods.items())
        return [pod for _, pod in held if not pod.terminating and must_leave(self.cluster, pod)]

    def to_evict(self, node: str) -> PodsToEvict:
        if (to_evict := self._to_evict.get(node)) is None:
            pdbs, pods = self.pdbs, self.to_move(node)
            to_evict = self._to_evict[node] = PodsToEvict(
                pods,
                [reason for pod in pods for reason in pod_blockers(pod, self._rules)],
                Counter(key for pod in pods if pod.ready for key in pdbs.of(pod)),
                [pod for pod in pods if not pod.ready or len(pdbs.of(pod)) > 1],
            )
        return to_evict

    def read_before_moving(self, nodes: set[str]) -> None:
        """A load or a budget that was first read inside a what-if would remember the pods that it moved."""
        for node in nodes - self._read:
            for key in self.to_evict(node).by_budget:
                self.pdbs.status(key)
            self._read.add(node)

    def can_begin(self, node: str, promised: Counter[str]) -> bool:
        """Whether each of its budgets has a disruption to spare, beyond those that drains under way still need."""
        to_evict, pdbs = self.to_evict(node), self.pdbs
        return (
            not to_evict.blockers
            and all(pdbs.allowed(key) > promised[key] for key in to_evict.by_budget)
            and all(pdbs.may_evict(pod) and not self.is_young(pod) for pod in to_evict.doubtful)
        )

    def recovering(self) -> Counter[str]:
        """By budget, the replacements that have a node and will give a disruption back once they are ready."""
        pods = (self.cluster.all(Pod)[key] for key in self._replacements)
        return Counter(key for pod in pods if pod.node_name and self.is_young(pod) for key in self.pdbs.of(pod))

    def relocate(self, pods: list[Pod], closed: set[str]) -> Relocation:
        return relocate(self.cluster, pods, closed, lambda pod: self.headroom.grow(pod) is not None)

    def node_blockers(self, node: Node) -> list[Reason]:
        if is_down(node):
            fix = "Berth undoes only its own cordons. Repair or uncordon it, or update it by hand."
            state = "cordoned" if node.spec.unschedulable else "not ready"
            return [Reason("node-down", f"node {node.name} is already {state}", node.ref, fix)]
        if self._rules.heed_annotations and node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            return [Reason("do-not-disrupt", f"node {node.name} has {DO_NOT_DISRUPT}=true", node.ref, "Remove it.")]
        return []

    def stranded(self, node: str, pinned: list[Pod]) -> list[Reason]:
        """Pods that could not follow the node to its successor."""
        reasons, fix = [], "Update this node in place, or free the pod first. --force goes ahead."
        tied = {pod.key for pod in pinned}
        for pod in () if self._rules.force else self.to_evict(node).pods:
            if any(self._is_local(key, node) for key in pod.claim_keys):
                reasons.append(
                    Reason("local-data", f"pod {pod.key} has a volume that only this node reaches", pod.ref, fix)
                )
            elif pod.key in tied and _names_its_node(pod):
                reasons.append(Reason("names-its-node", f"pod {pod.key} asks for this node by name", pod.ref, fix))
        return reasons

    def blockers(self, node: str, settings: Settings, pool: Pool) -> list[Reason]:
        """Why it could not drain even with the cluster to itself."""
        cluster, to_evict, surges = self.cluster, self.to_evict(node), pool.max_surge > 0
        reasons = self.node_blockers(cluster.all(Node)[node]) + to_evict.blockers
        reasons += [reason for pod in to_evict.pods for reason in budget_blockers(cluster, self.pdbs, pod)]
        pinned, no_room = self.alone(node, pool.targets if settings.retire else [])
        reasons += [no_room] if no_room and not surges else []
        reasons += self.stranded(node, pinned) if settings.replace or surges else []
        for pod in pinned if settings.retire else ():
            message = f"pod {pod.key} can run on no node but those being emptied"
            reasons.append(Reason("no-room", message, pod.ref, "Give the new pool nodes that suit it."))
        if not (reasons or surges):
            reasons += self._too_many_pinned(pinned)
        return list(dict.fromkeys(reasons))

    def alone(self, node: str, also_closed: Iterable[str] = ()) -> Relocation:
        pods = self.to_evict(node).pods
        with self.cluster.what_if():
            return self.relocate(pods, {node, *also_closed})

    def awaits_replacements(self, nodes: Iterable[str]) -> bool:
        """Whether a pod that is still starting could change what these nodes may do."""
        to_evict, recovering = [self.to_evict(node) for node in nodes], self.recovering()
        return any(
            recovering.keys() & to_evict.by_budget or any(map(self.is_young, to_evict.doubtful))
            for to_evict in to_evict
        )

    def _too_many_pinned(self, pinned: list[Pod]) -> list[Reason]:
        reasons = []
        for key, count in Counter(key for pod in pinned if pod.ready for key in self.pdbs.of(pod)).items():
            budget = self.cluster.all(PodDisruptionBudget)[key]
            if count > (most := most_allowed(self.cluster, self.pdbs, budget)):
                message = f"{count} pods of budget {key} can run only on this node, and it lets {most} be down"
                reasons.append(Reason("pinned-past-budget", message, budget.ref, f"Let the budget allow {count}."))
        return reasons

    def _is_local(self, claim_key: str, node: str) -> bool:
        claim, nodes = self.cluster.get(PersistentVolumeClaim, claim_key), self.cluster.nodes
        volume = self.cluster.volumes.volume_of(claim) if claim else None
        if volume is None or volume.node_selector is None:
            return False
        status = volume.node_selector.node_selector_terms
        by_place = all("zone" in each.key or "region" in each.key for term in status for each in term.match_expressions)
        return not by_place and not (match_any_term(nodes, volume.node_selector) & ~nodes.named(node)).any()


def _names_its_node(pod: Pod) -> bool:
    shape, required = pod.shape, pod.shape.node_affinity.required
    status = required.node_selector_terms if required else ()
    requirements = [*shape.node_selector, *(each for term in status for each in term.match_expressions)]
    by_label = any(each.key == HOSTNAME and each.operator == "In" for each in requirements)
    return by_label or bool(pod.pinned_to or shape.named_nodes)
