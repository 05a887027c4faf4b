"""Remembers which nodes have had to wait for which PodDisruptionBudget, so that one check answers for all of them."""

from collections import defaultdict

from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget


class BudgetWaits:
    """Tell `notice` of each change outside a what-if. It only saves work: a node that it lacks is checked itself."""

    def __init__(self) -> None:
        self._nodes = defaultdict[str, set[str]](set)  # by budget
        self._budgets = defaultdict[str, set[str]](set)  # by node

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, Pod):
            for key in self._budgets.pop(old.node_name, ()):
                self._nodes[key].discard(old.node_name)
        elif isinstance(old, PodDisruptionBudget) and not (
            isinstance(new, PodDisruptionBudget) and old.spec == new.spec
        ):
            self._nodes.pop(old.key, None)

    def add(self, budget: str, node: str) -> set[str]:
        """Notes that the node has a ready pod under the budget, and returns all the nodes that are known to.

        The reference of a StatefulSet that must catch up serves as a budget too.
        """
        self._nodes[budget].add(node)
        self._budgets[node].add(budget)
        return self._nodes[budget]
