"""Remembers which nodes have had to wait for which PodDisruptionBudget, so that one check answers for all of them."""

from collections import defaultdict

from berth.disruption.pod_change import PodChange
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.policy import PodDisruptionBudget


class BudgetWaits:
    """Tell it of each change outside a what-if. It only saves work: a node that it lacks is checked itself."""

    def __init__(self) -> None:
        self._nodes = defaultdict[str, set[str]](set)  # by budget
        self._budgets = defaultdict[str, set[str]](set)  # by node

    def notice_pod(self, change: PodChange) -> None:
        """A pod that arrives counts too, since it may be one that an operator gets past a budget."""
        for pod in (change.old, change.new):
            if pod and pod.node_name in self._budgets:
                for key in self._budgets.pop(pod.node_name):
                    self._nodes[key].discard(pod.node_name)

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        """For a change to anything but a pod."""
        if isinstance(old, PodDisruptionBudget) and not (isinstance(new, PodDisruptionBudget) and old.spec == new.spec):
            self._nodes.pop(old.key, None)

    def add(self, budget: str, node: str) -> set[str]:
        """Notes that the node has a ready pod under the budget, and returns all the nodes that are known to.

        The reference of a StatefulSet that must catch up serves as a budget too.
        """
        self._nodes[budget].add(node)
        self._budgets[node].add(budget)
        return self._nodes[budget]
