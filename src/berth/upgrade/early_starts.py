"""Lets a node with a very slow pod start while other drains still use the budgets of its quicker pods."""

from collections import Counter
from collections.abc import Iterable

from berth.disruption.drain_facts import facts_of
from berth.kube.objects.pod import Pod
from berth.upgrade.context import RolloutContext
from berth.upgrade.drain_times import DrainTimes


class EarlyStarts:
    """The wait must neither make the drain longer, nor last until it is rolled back. Make one for each pick."""

    def __init__(self, context: RolloutContext, drains: DrainTimes) -> None:
        self._context, self._simulator, self._drains = context, context.simulator, drains
        # The keys of pods that stay down until their node is back. The caller adds those of each node that it starts.
        self.down_together = {key for entry in context.state.in_progress.values() for key in entry.drain.together}

    def can_wait_once(self, node: str, budgets: set[str]) -> set[str]:
        """Those of the budgets at which the node could let one other pod go first."""
        drains = self._drains
        if not (budgets and self._context.strategy.fills_idle_slots and drains.stopping(node) > drains.times.node):
            return set()
        return {key for key in budgets if self._can_wait(node, key, ahead=1)}

    def recovers_in_time(self, node: str, budget: str, promised: Counter[str]) -> bool:
        """Whether only drains have spent the budget, and give it back soon enough. They still need the `promised`."""
        cluster, pdbs = self._simulator.cluster, self._simulator.pdbs
        pods = pdbs.pods_under(budget)
        is_one_workload = len({facts_of(cluster, pod).workload for pod in pods}) == 1
        if not is_one_workload or any(not pod.node_name or pod.key in self.down_together for pod in pods):
            return False
        if not ((allowed := pdbs.allowed(budget)) or self._context.availability.is_short(pods[0])):
            return False
        # A workload's pods may differ, as in their grace period, while the workload itself is being updated.
        one_of_each_shape = {pod.shape: pod for pod in pods if pod.occupies_node}.values()
        return self._can_wait(node, budget, max(promised[budget], 0) + (not allowed), one_of_each_shape)

    def _can_wait(self, node: str, budget: str, ahead: int, others: Iterable[Pod] = ()) -> bool:
        """Each of the pods ahead is taken to recover as slowly as the slowest of the node's own and the `others`."""
        drains, pdbs = self._drains, self._simulator.pdbs
        own = [pod for pod in self._simulator.to_evict(node).pods if budget in pdbs.of(pod)]
        wait = (ahead + len(own) - 1) * max(map(drains.recovery, (*own, *others)))
        is_gone_first = all(wait + pod.shape.grace_seconds <= drains.stopping(node) for pod in own)
        return is_gone_first and wait < drains.times.drain_timeout
