"""Waits until pods stop becoming unschedulable, so that their nodes are chosen together."""

from datetime import datetime, timedelta

from berth.cluster.admission.workloads.members import members
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.kube.objects.workloads import Scalable

_WHILE_PODS_ARE_DUE = 5  # times the window
_AT_MOST = 30


class Batch:
    def __init__(self, cluster: Cluster, window: float) -> None:
        self._cluster = cluster
        self._window = timedelta(seconds=window)
        self._seen: set[tuple[str, str]] = set()
        self._first_and_latest: tuple[datetime, datetime] | None = None  # when new pods were seen

    def closes_at(self, waiting: list[Pod], now: datetime) -> datetime | None:
        """When to look again, or None once no new pod has become unschedulable for long enough to add nodes."""
        known, self._seen = self._seen, {(pod.key, pod.metadata.uid) for pod in waiting}
        if self._seen - known:
            self._first_and_latest = (self._first_and_latest[0] if self._first_and_latest else now, now)
        if self._first_and_latest:
            first, latest = self._first_and_latest
            quiet = self._window * (_WHILE_PODS_ARE_DUE if self._more_are_due(waiting) else 1)
            if now < (end := min(latest + quiet, first + self._window * _AT_MOST)):
                return min(end, now + self._window)
        self._first_and_latest = None
        return None

    def _more_are_due(self, waiting: list[Pod]) -> bool:
        """Whether a workload is still short of pods. No node is added for those: a quota may never admit them."""
        owners = {owner.ref: owner for pod in waiting if (owner := controller_of(self._cluster, pod))}
        return any(
            isinstance(owner, Scalable) and len(list(members(self._cluster, owner))) < owner.spec.replicas
            for owner in owners.values()
        )
