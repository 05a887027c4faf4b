"""Runs the filters once for a workload's replicas, for as long as their verdicts cannot have changed."""

from copy import copy
from typing import Generic, TypeVar

from berth.cluster.replica_runs import are_replicas
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.scheduling.choice import place
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.engine import Fit, evaluate
from berth.scheduling.framework import Filters

T = TypeVar("T")


class ByReplicas(Generic[T]):
    """Keeps what the filters showed of one pod for those of its replicas that they cannot tell from it.

    It does not follow the cluster. Make a new one after a change that bears on the values.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[Shape, tuple[Pod, T]] = {}

    def get(self, pod: Pod) -> T | None:
        known = self._known.get(pod.shape)
        return known[1] if known and are_replicas(known[0], pod) and _is_interchangeable(self._cluster, pod) else None

    def put(self, pod: Pod, value: T) -> T:
        if _is_interchangeable(self._cluster, pod):
            self._known[pod.shape] = pod, value
        return value


class ReplicaSeries:
    """Gives what `evaluate` and `place` give, and is faster where one replica follows another."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._last: Fit | None = None
        self._revision = 0  # of the cluster, at which the last fit holds

    def evaluate(self, pod: Pod) -> Fit:
        if not _is_interchangeable(cluster := self._cluster, pod):
            return evaluate(cluster, pod)
        if (last := self._current()) and are_replicas(last.state.pod, pod):
            fit = copy(last)
            fit.state = CycleState(cluster, pod)
        else:
            fit = evaluate(cluster, pod)
        self._last, self._revision = fit, cluster.revision.total()
        return fit

    def place(self, fit: Fit, row: int) -> str:
        """Keeps the fit for the next replica if the pod took only resources, and its node has room for another."""
        state, revision = fit.state, self._cluster.revision
        may_hold = fit is self._current() and not _affects_replicas(fit)
        node = place(fit, row)
        reserved_nothing = revision.total() == self._revision + 1  # binding the pod was the only change
        if may_hold and reserved_nothing and state.nodes.at(row).has_room(state.requests):
            self._revision += 1
        return node

    def _current(self) -> Fit | None:
        """The last fit, if it still holds."""
        last, cluster = self._last, self._cluster
        is_unchanged = self._revision == cluster.revision.total()
        return last if last and is_unchanged and last.state.config is cluster.scheduler_config else None


def _is_interchangeable(cluster: Cluster, pod: Pod) -> bool:
    """Whether the filters read nothing of the pod but what `are_replicas` compares."""
    shape = pod.shape
    has_devices = pod.own_claims or shape.spec.resource_claims or cluster.devices.extended
    names_node = pod.pinned_to or pod.requested_node or cluster.nominees
    return not (pod.volumes or pod.refusal or shape.pod_group or has_devices or names_node)


def _affects_replicas(fit: Fit) -> bool:
    """Whether the pod, once bound, could change a filter's verdict on its replicas other than by its requests."""
    tests = (plugin.relevant_pods(fit.state) for plugin in fit.plugins.filters[Filters.BESIDES_REQUESTS])
    return any(is_relevant(fit.state.pod) for is_relevant in tests if is_relevant)
