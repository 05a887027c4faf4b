"""Computes a duration that no order of the same nodes can beat, under the same caps, budgets and durations.

It is the longest of the times that the slots, one operator's instance, one budget, or one workload with no budget need.
It counts only the pods that are there before the upgrade, and assumes that a replacement has room at once. Waits for
room, for an earlier pod of a StatefulSet, for the soak or for the window only add to it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from berth.cluster.admission.workloads.replacement import is_replaced
from berth.cluster.owners import owner_ref, workload_named
from berth.cluster.pdb_status import pods_under
from berth.disruption.availability import spare_without_budget, wanted_replicas
from berth.disruption.drain_facts import facts_of
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.placeholders import is_placeholder
from berth.disruption.ready_times import ReadyTimes
from berth.disruption.start_first_rules import is_asked_for, lasting_refusal
from berth.disruption.workload_pods import PodsByWorkload
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.objects.workloads import Scalable
from berth.upgrade.destinations import possible_destinations
from berth.upgrade.drain_times import moves_disks
from berth.upgrade.pools import Pool
from berth.upgrade.settings import Times

_Queue = tuple[list[Pod], int]
"""Pods that take turns to be evicted, and how many of them may be down at once."""


def lower_bound(
    simulator: DrainSimulator,
    updated: dict[str, Pool],
    cluster_cap: int,
    times: Times,
    minds_budgets: bool,
    only_drains: bool,
) -> float:
    """The bound in seconds, for the cluster as it is before the upgrade. The simulator has the strategy's policy."""
    if not updated:
        return 0
    evictions = _Evictions(simulator, times)
    by_pool, by_instance, everywhere = defaultdict(list), defaultdict[str, float](float), []
    for node, pool in updated.items():
        to_evict = simulator.to_evict(node)
        takes_turns = minds_budgets and len(to_evict.by_budget) < to_evict.by_budget.total()
        own = evictions.under_budgets(to_evict.pods) if takes_turns else ()
        # A placeholder may be preempted before its node starts.
        stopping = [pod.shape.grace_seconds for pod in to_evict.pods if not is_placeholder(simulator.cluster, pod)]
        duration = times.node + max([*stopping, *map(evictions.seconds, own)], default=0)
        by_pool[pool].append(duration)
        for instance in simulator.operators.exclusive_instances(to_evict.of_operators):
            by_instance[instance] += duration
        everywhere += to_evict.pods
    surge = sum(pool.max_surge for pool in by_pool)
    bound = max(
        _through_slots([each for durations in by_pool.values() for each in durations], cluster_cap + surge),
        *(_through_slots(durations, pool.max_unavailable + pool.max_surge) for pool, durations in by_pool.items()),
    )
    queues = list(evictions.under_budgets(everywhere)) if minds_budgets else []
    if simulator.policy.keeps_workloads_up:  # other products' updaters know neither of these rules
        bound = max([bound, *by_instance.values()])
        if not (only_drains and simulator.policy.force):  # which waits for no pod that has nowhere else to go
            queues += evictions.without_budgets(everywhere)
    # After the last eviction its node is still to be updated, unless its successor came first.
    last_update = 0 if surge else times.node
    for seconds, (pods, _) in sorted(((evictions.seconds(each), each) for each in queues), key=lambda each: -each[0]):
        if seconds + last_update + times.node > bound:
            bound = max(bound, evictions.wait_for_first_node(pods, updated) + seconds + last_update)
    return bound


def _through_slots(durations: list[float], slots: int) -> float:
    """The least time for these updates: some slot gets its share of the time, and of the longest so many nodes."""
    sums = [0, *accumulate(sorted(durations, reverse=True))]
    shares = (sums[longest] - sums[longest - math.ceil(longest / slots)] for longest in range(1, len(sums)))
    return max(sums[-1] / slots, *shares)


class _Evictions:
    """The least times for pods that must take turns, each waiting for an earlier one's replacement to be ready."""

    def __init__(self, simulator: DrainSimulator, times: Times) -> None:
        self._simulator, self._cluster, self._times = simulator, simulator.cluster, times
        self._ready = ReadyTimes(self._cluster, times.ready)
        self._allowed: dict[str, int] = {}  # by budget, once all of its pods are ready

    def under_budgets(self, pods: list[Pod]) -> Iterator[_Queue]:
        """Those of which not all may be down at once."""
        cluster, pdbs, under = self._cluster, self._simulator.pdbs, defaultdict(list)
        for pod in pods:
            facts = facts_of(cluster, pod)
            for key in facts.budgets if pod.ready and not facts.operator else ():
                under[key].append(pod)
        for key, going in under.items():
            if key not in self._allowed:
                covered = len(pods_under(cluster, cluster.all(PodDisruptionBudget)[key]))
                self._allowed[key] = pdbs.status(key).allowed(covered)
            # Each workload may have one replacement starting first, on top of what the budget allows.
            starting_first = {owner_ref(cluster, pod) for pod in going if self._may_start_first(pod)}
            if len(going) > (at_once := max(self._allowed[key] + len(starting_first), 1)):
                yield going, at_once

    def without_budgets(self, pods: list[Pod]) -> Iterator[_Queue]:
        """Likewise, by workload. One with an unready pod is left out, since that pod may make up for another."""
        index, by_workload = PodsByWorkload(self._cluster), defaultdict(list)
        for pod in pods:
            if (facts := facts_of(self._cluster, pod)).workload and not facts.budgets:
                by_workload[facts.workload].append(pod)
        for workload, going in by_workload.items():
            own, owner = index.of(workload), workload_named(self._cluster, workload)
            wanted = min(len(own), wanted_replicas(owner)) if isinstance(owner, Scalable) else len(own)
            spare = len(own) - wanted + spare_without_budget(wanted)
            # Pods that cannot leave a node one by one go all at once.
            at_once = spare - 1 + max(Counter(pod.node_name for pod in going).values())
            if len(going) > at_once and len(own.ready) == len(own) and all(map(self._is_plainly_replaced, going)):
                yield going, at_once

    def seconds(self, queue: _Queue) -> float:
        """From the first eviction until the last of the pods is gone."""
        pods, at_once = queue
        rounds = math.ceil(len(pods) / at_once)
        return sum(sorted(map(self._recovery, pods))[: rounds - 1]) + min(pod.shape.grace_seconds for pod in pods)

    def wait_for_first_node(self, pods: list[Pod], updated: Iterable[str]) -> float:
        """How much longer the first round takes if the pods can go only to nodes that are to be updated.

        A pod that moves before any of those is back must move again, so only the evictions after that count.
        """
        wait = min(self._times.node + self._ready.of(pod) - self._recovery(pod) for pod in pods)
        if wait <= 0 or not all(map(self._is_plainly_replaced, pods)):
            return 0
        staying = self._cluster.nodes.present & ~self._cluster.nodes.named(*updated)
        may_stay = staying.any() and any((possible_destinations(self._cluster, pod) & staying).any() for pod in pods)
        return 0 if may_stay else wait

    def _recovery(self, pod: Pod) -> float:
        """From the pod's eviction until its replacement is ready. No disk moves if the pod waits for its node."""
        moves = moves_disks(self._cluster, pod) and self._is_plainly_replaced(pod)
        moving = min(self._times.volume_move, self._times.node) if moves else 0
        return (pod.shape.grace_seconds if pod.keeps_its_name else 0) + moving + self._ready.of(pod)

    def _is_plainly_replaced(self, pod: Pod) -> bool:
        """Whether its controller replaces it after its eviction, with a pod that the cordon keeps off the node."""
        facts = facts_of(self._cluster, pod)
        is_special = facts.operator or facts.ignores_cordons or self._may_start_first(pod)
        return not is_special and (facts.is_sure_to_replace(pod) or is_replaced(self._cluster, pod))

    def _may_start_first(self, pod: Pod) -> bool:
        simulator = self._simulator
        is_asked = simulator.start_first.in_use and is_asked_for(self._cluster, pod, simulator.policy.start_first)
        return is_asked and lasting_refusal(self._cluster, pod) is None
