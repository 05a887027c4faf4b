"""What the parts of a rollout share: its settings and stored state, and the indexes that follow from the cluster."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import filterfalse

from berth.cluster.operators.operator import Reaction
from berth.cluster.state import Cluster
from berth.disruption.availability import Availability
from berth.disruption.drain import Drain
from berth.disruption.drain_simulator import DrainSimulator, PodsToEvict
from berth.disruption.pod_change import PodChange
from berth.disruption.policy import EvictionPolicy
from berth.disruption.postponed_reservations import PostponedReservations
from berth.disruption.simulate import Removal
from berth.disruption.start_first_rules import StartFirstFor
from berth.disruption.suitable_nodes import SuitableNodes
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import UPGRADE, drain_owner, is_virtual
from berth.nodegroups.headroom import Headroom
from berth.upgrade.budget_waits import BudgetWaits
from berth.upgrade.pools import Pool, cluster_cap, find_pools, is_down, pool_name
from berth.upgrade.refusals import Refusals
from berth.upgrade.settings import Settings
from berth.upgrade.slots import Slots, free_slots
from berth.upgrade.state import Phase, RolloutState
from berth.upgrade.strategies.strategy import Strategy

_AS_VENDORS_DRAIN = EvictionPolicy(force=True, heed_annotations=False, heed_quotas=False, keeps_workloads_up=False)


class RolloutContext:
    """All but `state` is worked out from the cluster and the state, so a restored rollout has the same."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        strategy: Strategy,
        state: RolloutState | None = None,
        pools: list[Pool] | None = None,
    ) -> None:
        """With no state, the upgrade is new, and begins at `settings.start`."""
        self.cluster, self.settings, self.strategy = cluster, settings, strategy
        self.owner = UPGRADE + settings.name
        self.pools = pools or find_pools(cluster, settings, vendor_defaults=strategy.vendor is not None)
        self.cluster_cap = len(cluster.nodes.names) if strategy.vendor else cluster_cap(self.pools, settings)
        nodes = cluster.all(Node)
        self.state = state = state or RolloutState(
            targets={name: nodes[name].metadata.uid for pool in self.pools for name in pool.targets},
            started_at=settings.start.timestamp(),
        )
        policy = _as_vendors_drain(settings.policy) if strategy.vendor else settings.policy
        self.simulator = DrainSimulator(cluster, policy, state.moment(0), state.evicting)
        self.availability = Availability(cluster, self.simulator.pdbs, state.shortages, settings.times.drain_timeout)
        self.headroom = Headroom(cluster)
        self.refusals, self.budget_waits = Refusals(cluster), BudgetWaits()
        self._suitable = SuitableNodes(cluster)
        self.pool_of = {name: pool for pool in self.pools for name in pool.members}
        started = {*state.updated, *state.in_progress}
        # The nodes that have yet to start.
        self.left = {name: pool for name, pool in self.pool_of.items() if name not in started and self.exists(name)}
        self.down = {name: pool_name(cluster, node, settings) for name, node in nodes.items() if self._is_down(node)}

    def exists(self, name: str) -> bool:
        """Whether the node to update is still there. One that was made anew under its name is another node."""
        node = self.cluster.get(Node, name)
        return node is not None and node.metadata.uid == self.state.targets.get(name)

    def notice_pod(self, change: PodChange) -> None:
        self.simulator.notice_pod(change)
        self.availability.notice(change)
        self.refusals.notice_pod(change)
        self.budget_waits.notice_pod(change)

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """For a change to anything but a pod."""
        self.simulator.notice(old, new)
        self.refusals.notice(old, new)
        self.budget_waits.notice(old, new)
        self.headroom.notice(old, new)
        if isinstance(found := new or old, Node):
            self.down.pop(found.name, None)
            if new and self._is_down(found):
                self.down[found.name] = pool_name(self.cluster, found, self.settings)
            if not self.exists(found.name):
                self.left.pop(found.name, None)

    def _is_down(self, node: Node) -> bool:
        """`berth drain` takes over an admin's cordon, but not that of another upgrade or of the autoscaler."""
        may_take_over = self.settings.only_drains and node.name in self.state.targets and not drain_owner(node)
        return (node.is_unready if may_take_over else is_down(node)) and not is_virtual(node)

    def drain(self, name: str) -> Drain:
        entry = self.state.in_progress[name]
        return Drain(self.simulator, name, self.owner, entry.fate, entry.drain, self.availability)

    def free_slots(self) -> Slots:
        return free_slots(self.state, self.pools, self.cluster_cap, self.down, self.settings.retire)

    def reserve(
        self, to_judge: Iterable[str] = (), on_reserved: Callable[[Removal], None] = lambda _: None
    ) -> PostponedReservations:
        """Keeps room for pending pods and for the pods of every drain under way. Call it inside a what-if."""
        draining = (name for name, entry in self.state.active.items() if entry.phase is not Phase.PROVISIONING)
        pending, add_node = self.cluster.pending.values(), self.headroom.add_node
        on_the_move = self.simulator.on_the_move(draining, (), set(to_judge), pending, add_node)
        return PostponedReservations(*on_the_move, self.simulator.start_first, self._suitable, on_reserved)

    def budgets_allow_start(self, name: str) -> bool:
        """Whether each of the node's budgets has a disruption to spare."""
        to_evict = self.simulator.to_evict(name)
        return self.may_get_past(to_evict, filterfalse(self.simulator.pdbs.allowed, to_evict.by_budget), Counter())

    def may_get_past(self, to_evict: PodsToEvict, spent: Iterable[str], promised: Counter[str]) -> bool:
        """Whether a drain can begin though these budgets allow no more than the disruptions `promised` to others.

        An operator that would release its pod provides one, and so does a replacement that is started first.
        """
        pdbs = self.simulator.pdbs
        released = (pod for pod in to_evict.of_operators if self.simulator.operators.releases_now(pod))
        by_operators = pdbs.ready_pods_by_budget(released) if to_evict.of_operators else ()
        return all(
            promised[key] <= 0 and (key in by_operators or self._replacements_can_start(to_evict.pods, key))
            for key in spent
        ) and all(map(pdbs.may_evict, to_evict.doubtful))

    def _replacements_can_start(self, pods: list[Pod], budget: str) -> bool:
        """Whether each of these pods under the budget can get past it by having its replacement started first."""
        start_first, pdbs = self.simulator.start_first, self.simulator.pdbs
        return start_first.in_use and all(
            start_first.applies(pod) and start_first.may_release_now(pod)
            for pod in pods
            if pod.ready and budget in pdbs.of(pod)
        )

    def awaits_switchover(self, name: str) -> bool:
        """Whether the node holds a primary that a cordon alone would make its operator move."""
        pods, operators = self.simulator.to_evict(name).of_operators, self.simulator.operators
        primaries = (pod for pod in pods if operators.awaits(pod, Reaction.SWITCHOVER_ON_CORDON))
        return not all(map(operators.shares_node_with_peer, primaries))

    def exclusive_instances(self, name: str) -> set[str]:
        return self.simulator.operators.exclusive_instances(self.simulator.to_evict(name).of_operators)

    def workloads_allow_start(self, name: str, promised: Counter[str]) -> bool:
        """Whether each of the node's workloads can spare a pod, beyond those that other drains still need."""
        now = self.simulator.now
        return all(self.availability.may_evict(pod, now, promised) for pod in self.simulator.to_evict(name).pods)


def _as_vendors_drain(policy: EvictionPolicy) -> EvictionPolicy:
    """Only --start-first says that the start-first controller will be there to help."""
    scope = StartFirstFor.ALL if policy.start_first is StartFirstFor.ALL else StartFirstFor.NONE
    return replace(_AS_VENDORS_DRAIN, start_first=scope)
