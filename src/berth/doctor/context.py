"""What every check is given."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from berth.cluster.owners import owner_ref
from berth.cluster.replica_runs import replica_runs
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.scheduling.batch import Schedule

if TYPE_CHECKING:
    from berth.fleet.search import WorkloadDecision


@dataclass
class CheckContext:
    cluster: Cluster
    now: datetime
    fleet: list["WorkloadDecision"] = field(default_factory=list)  # empty unless the cluster is a placement hub
    # `berth check` narrows the costly checks to these. None stands for all.
    namespaces: frozenset[str] | None = None
    nodes: frozenset[str] | None = None  # whose drains are simulated
    schedule: Schedule | None = None  # what became of the pending pods, if they have been placed already
    _runs: tuple[int, list[list[Pod]]] = field(init=False, repr=False, default_factory=lambda: (-1, []))

    def replica_runs(self) -> list[list[Pod]]:
        """The pods of `namespaces`, in order, as `replica_runs` groups them. Checks share it until a pod changes."""
        cluster = self.cluster
        if self._runs[0] != (revision := cluster.revision[Pod]):
            if self.namespaces is None:
                pods = cluster.in_order(Pod)
            else:
                pods = _in_order(pod for name in self.namespaces for pod in cluster.pods.in_namespace(name, ()))
            self._runs = revision, list(replica_runs(pods))
        return self._runs[1]

    def pods_with_volumes(self) -> list[Pod]:
        """Of every namespace, in order."""
        return _in_order(pod for pod in self.cluster.all(Pod).values() if pod.volumes)

    def pods_by_workload(self, wanted: Callable[[Pod], bool]) -> dict[str, list[Pod]]:
        """The wanted pods of `namespaces`, in order, by their workload. A pod with no controller stands for itself."""
        found: defaultdict[str, list[Pod]] = defaultdict(list)
        for run in filter(None, (list(filter(wanted, run)) for run in self.replica_runs())):
            if owner := owner_ref(self.cluster, run[0]):
                found[owner] += run
            else:
                found.update({pod.ref: [pod] for pod in run})
        return found

    def budgets(self) -> list[PodDisruptionBudget]:
        """The budgets of `namespaces`, in order."""
        budgets = self.cluster.in_order(PodDisruptionBudget)
        return [each for each in budgets if self.namespaces is None or each.metadata.namespace in self.namespaces]


def _in_order(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.key)
