"""Answers whether a node can be drained, and if not, why. Upgrades, scale-down and the doctor share this verdict."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from berth.cluster.admission.quota_replacement import replacement_blocker
from berth.cluster.released_pods import release_of
from berth.cluster.state import Cluster
from berth.disruption.departures import Departures
from berth.disruption.drain_facts import facts_of
from berth.disruption.local_volumes import LocalVolumes
from berth.disruption.operators import Operators
from berth.disruption.pdb import AFFECTS_PDB_STATUS, PdbTracker
from berth.disruption.pdb_blockers import budget_blockers, down_together_blockers
from berth.disruption.placeholders import is_placeholder
from berth.disruption.pod_change import PodChange, as_pod_change
from berth.disruption.policy import KEEP_NODE_FIX, EvictionPolicy, Fate, must_leave, protection_ends
from berth.disruption.reservations import Reservations
from berth.disruption.simulate import AddNode, Destinations, Removal
from berth.disruption.start_first import StartFirst
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import HOSTNAME, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.storage import PersistentVolume
from berth.kube.objects.workloads import DaemonSet
from berth.reason import Reason

_ADD_NODE_FIX = "Add a node that suits it."
_START_FIRST_FIX = "Or, if two copies may run at once, use --start-first."


@dataclass(slots=True)
class PodsToEvict:
    """The pods that a drain of one node would evict, and what the policy and their budgets say of them."""

    pods: list[Pod]
    blockers: list[Reason]  # the eviction policy's, whatever becomes of the node
    by_budget: Counter[str]  # ready pods
    doubtful: list[Pod]  # unready, or under several budgets, so that the counts do not settle whether they may go
    expires: datetime | None  # when a do-not-disrupt duration runs out
    of_operators: list[Pod]  # those that the table of operators knows
    of_stateful_sets: list[Pod]
    grace_seconds: int = 0  # the longest


class DrainSimulator:
    """Judges drains on one cluster. Tell `notice` of each change made outside a what-if, and keep `now` current."""

    def __init__(
        self, cluster: Cluster, policy: EvictionPolicy, now: datetime, asked_to_leave: set[str] | None = None
    ) -> None:
        self.cluster, self.policy, self.now = cluster, policy, now
        self._depth = cluster.open_what_ifs
        self.pdbs = PdbTracker(cluster, asked_to_leave)
        self.operators = Operators(cluster, self.pdbs)
        self.start_first = StartFirst(cluster, self.pdbs, policy.start_first, not policy.keeps_workloads_up)
        self._to_evict: dict[str, PodsToEvict] = {}
        self._read: set[str] = set()  # nodes whose pods to evict, and the status of their budgets, are cached
        self._local_volumes: LocalVolumes | None = None
        self._departures: Departures | None = None

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if change := as_pod_change(self.cluster, old, new):
            self.notice_pod(change)
            return
        self.pdbs.notice(old, new)
        self.start_first.notice(old, new)
        match found := new or old:
            case Node():
                if self._departures:
                    self._departures.notice_node(found.name, found if new else None)
                if not new:
                    self._forget_pods_of(found.name)
            case PersistentVolume():
                self._local_volumes = None
            case _ if isinstance(found, AFFECTS_PDB_STATUS):
                self._read.clear()
                # A DaemonSet's pods stay only while it exists.
                if isinstance(found, PodDisruptionBudget) or (isinstance(found, DaemonSet) and not (old and new)):
                    self._to_evict.clear()

    def notice_pod(self, change: PodChange) -> None:
        """As `notice`, for a caller that has the change already."""
        self.pdbs.notice_pod(change)
        self.start_first.notice_pod(change)
        if self._departures:
            self._departures.notice_pod(change)
        for pod in (change.old, change.new):
            if pod and pod.node_name in self._to_evict:
                self._forget_pods_of(pod.node_name)

    def _forget_pods_of(self, node: str) -> None:
        self._to_evict.pop(node, None)
        self._read.discard(node)

    def to_evict(self, node: str) -> PodsToEvict:
        """Like a budget's status, it leaves out the moves of a what-if that began after the simulator was made."""
        known = self._to_evict.get(node)
        if known is None:
            known = self._to_evict[node] = self._read_pods(node)
        elif known.expires and known.expires <= self.now:
            self._find_blockers(known, known.pods)
        return known

    def _read_pods(self, node: str) -> PodsToEvict:
        cluster, may_block = self.cluster, self.policy.may_block
        here = info.pods if (info := cluster.nodes.infos.get(node)) else {}
        if earlier := cluster.earlier_versions(self._depth):
            here = {
                key: pod for key, pod in (here | earlier).items() if pod and pod.node_name == node and pod.occupies_node
            }
        found, budgets, may_stay = PodsToEvict([], [], Counter(), [], None, [], []), list[str](), []
        for key in sorted(here):
            if (facts := facts_of(cluster, pod := here[key])).must_leave and not pod.terminating:
                found.pods.append(pod)
                if pod.shape.grace_seconds > found.grace_seconds:
                    found.grace_seconds = pod.shape.grace_seconds
                if pod.ready:
                    budgets += facts.budgets
                if not pod.ready or len(facts.budgets) > 1:
                    found.doubtful.append(pod)
                if facts.operator:
                    found.of_operators.append(pod)
                if facts.keeps_its_name:
                    found.of_stateful_sets.append(pod)
                if may_block(pod, facts):
                    may_stay.append(pod)
        found.by_budget.update(budgets)
        if may_stay:
            self._find_blockers(found, may_stay)
        return found

    def _find_blockers(self, found: PodsToEvict, among: list[Pod]) -> None:
        found.blockers = [each for pod in among for each in self.policy.pod_blockers(self.cluster, pod, self.now)]
        ends = (protection_ends(pod, self.now) for pod in among) if found.blockers else ()
        found.expires = min(filter(None, ends), default=None)

    def read_before_moving(self, nodes: set[str]) -> None:
        """Caches the nodes' pods and budgets. Inside a what-if, each would need a search of its moves."""
        for node in nodes - self._read:
            to_evict = self.to_evict(node)
            for key in (*to_evict.by_budget, *(key for pod in to_evict.doubtful for key in self.pdbs.of(pod))):
                self.pdbs.status(key)
            self._read.add(node)
        self.start_first.read()
        if self._local_volumes is None:
            self._local_volumes = LocalVolumes(self.cluster)

    def reserve(
        self,
        leaving: Iterable[str] = (),
        *,
        closed: Iterable[str] = (),
        to_judge: Collection[str] = (),
        pending: Iterable[Pod] = (),
        add_node: AddNode | None = None,
        exact: bool = False,
    ) -> Reservations:
        """Keeps room for every pod that is on the move. It changes the cluster, so call it inside a what-if.

        `leaving` adds to the nodes that the cluster shows as leaving, and `to_judge` are those of them that the caller
        will try itself. `closed` nodes take no pods, nor do unready ones.
        """
        on_the_move = self.on_the_move(leaving, closed, to_judge, pending, add_node, exact)
        return Reservations(*on_the_move, self.start_first.applies)

    def on_the_move(
        self,
        leaving: Iterable[str],
        closed: Iterable[str] = (),
        to_judge: Collection[str] = (),
        pending: Iterable[Pod] = (),
        add_node: AddNode | None = None,
        exact: bool = False,
    ) -> tuple[Destinations, list[str], list[Pod]]:
        """What `reserve` keeps room for: where pods may go, the nodes that are leaving, and the pods that wait."""
        cluster = self.cluster
        departures = self._departures = self._departures or Departures(cluster)
        unusable, below = cluster.nodes.named(*closed, *departures.unready), self.policy.placeholders_below
        destinations = Destinations(cluster, unusable, (), add_node, exact=exact, placeholders_below=below)
        terminating = (pod for pod in departures.terminating.values() if pod.node_name not in to_judge)
        waiting = [*pending, *(pod for pod in terminating if must_leave(cluster, pod))]
        return destinations, sorted(departures.leaving.union(leaving).difference(to_judge)), waiting

    def policy_blockers(self, node: str, fate: Fate) -> list[Reason]:
        """Why the eviction policy forbids the drain, whatever the budgets and the other nodes are like."""
        own = self.policy.node_blockers(self.cluster.all(Node)[node])
        to_evict = self.to_evict(node)
        of_replacements = self.quota_blockers(node) or self.start_first.blockers(to_evict.pods)
        return [*own, *to_evict.blockers, *self.deletion_blockers(node, fate), *of_replacements]

    def nodes_in_doubt(self, runs: list[list[Pod]], fate: Fate) -> set[str]:
        """The nodes that may have `policy_blockers`, or a pod that needs and asks for its replacement to start first.

        `runs` are the cluster's `eviction_runs`. Call it before any pod is moved.
        """
        cluster, policy, start_first = self.cluster, self.policy, self.start_first
        doubted = {name for name, node in cluster.all(Node).items() if any(policy.node_blockers(node))}
        if not fate.keeps_disks:
            volumes = self._local_volumes = self._local_volumes or LocalVolumes(cluster)
            doubted.update(name for name, node in cluster.all(Node).items() if any(volumes.blockers(node, [])))
        for run in runs:
            if (
                any(policy.pod_blockers(cluster, run[0], self.now))
                or (not fate.keeps_disks and any(policy.deletion_blockers(cluster, run[0])))
                or (cluster.quotas and any(replacement_blocker(cluster, pod) for pod in run))
                or (start_first.in_use and any(start_first.applies(pod) or start_first.refusal(pod) for pod in run))
            ):
                doubted.update(pod.node_name for pod in run)
        return doubted

    def quota_blockers(self, node: str) -> list[Reason]:
        """The node's pods whose replacements a quota would never let be created."""
        pods = self.to_evict(node).pods if self.cluster.quotas and self.policy.heed_quotas else ()
        refused = ((pod, reason) for pod in pods if (reason := replacement_blocker(self.cluster, pod)))
        return [
            reason for pod, reason in refused if not is_placeholder(self.cluster, pod, self.policy.placeholders_below)
        ]

    def deletion_blockers(self, node: str, fate: Fate) -> list[Reason]:
        """The data that would be lost with the node, and the pods whose templates name it."""
        if fate.keeps_disks or self.policy.force:
            return []
        cluster, pods = self.cluster, self.to_evict(node).pods
        volumes = self._local_volumes = self._local_volumes or LocalVolumes(cluster)
        of_pods = (reason for pod in pods for reason in self.policy.deletion_blockers(cluster, pod))
        return [*volumes.blockers(cluster.all(Node)[node], pods), *of_pods]

    def budget_blockers(self, node: str) -> list[Reason]:
        to_evict = self.to_evict(node)
        pods = to_evict.doubtful if all(map(self.pdbs.allowed, to_evict.by_budget)) else to_evict.pods
        return [reason for pod in pods for reason in self._budget_blockers_of(pod)]

    def _budget_blockers_of(self, pod: Pod) -> list[Reason]:
        reasons, start_first = list(budget_blockers(self.cluster, self.pdbs, pod)), self.start_first
        if not reasons or start_first.applies(pod) or release_of(pod):
            return []
        if refusal := start_first.refusal(pod):
            return [*reasons, refusal]
        if start_first.would_help(pod):
            return [replace(each, fix=f"{each.fix} {_START_FIRST_FIX}") for each in reasons]
        return reasons

    def removal_blockers(self, removal: Removal, fate: Fate) -> list[Reason]:
        """What the simulated removal of one node shows to be in its way."""
        # A successor that has joined already has the node's room, and takes its place in every rule.
        reasons = [] if fate is Fate.SURGED else removal.unplaced[:1] + removal.unknown[:1]
        if fate.ends_its_service:  # there is no surge to advise
            reasons = [replace(each, fix=_ADD_NODE_FIX) if each.code == "no-room" else each for each in reasons]
        for pod in removal.pinned if fate is Fate.DELETED else ():
            message = f"pod {pod.key} can run on no node that stays"
            reasons.append(Reason("no-room", message, pod.ref, _ADD_NODE_FIX))
        for pod in removal.pinned if fate is Fate.CORDONED and not self.policy.force else ():
            message = f"pod {pod.key} can run on no other node, and would be down until this one is uncordoned"
            reasons.append(Reason("no-room", message, pod.ref, "If it may be down that long, pass --force."))
        reasons += () if fate.keeps_disks else self.selecting_blockers(removal)
        return reasons or list(down_together_blockers(self.cluster, self.pdbs, down_together(removal, fate)))

    def selecting_blockers(self, removal: Removal) -> Iterator[Reason]:
        """The pods that select their node by name, and so could not follow it to a successor."""
        for pod in () if self.policy.force else filter(selects_node_by_name, removal.pinned):
            yield Reason("names-its-node", f"pod {pod.key} asks for this node by name", pod.ref, KEEP_NODE_FIX)


def down_together(removal: Removal, fate: Fate) -> list[Pod]:
    """The pods whose replacements cannot start until all of them have been evicted."""
    return removal.together if fate is Fate.SURGED else removal.together + removal.pinned


def selects_node_by_name(pod: Pod) -> bool:
    shape, required = pod.shape, pod.shape.node_affinity.required
    terms = required.node_selector_terms if required else ()
    requirements = [*shape.node_selector, *(each for term in terms for each in term.match_expressions)]
    by_label = any(each.key == HOSTNAME and each.operator == "In" for each in requirements)
    return by_label or bool(pod.pinned_to or shape.named_nodes)
