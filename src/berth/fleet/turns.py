"""Chooses the FleetWorkloads for one pass of the placement controller, so that no namespace delays the others."""

from collections import defaultdict
from datetime import datetime

import msgspec

from berth.fleet.hub import Hub
from berth.fleet.resolved import pods_of_an_instance
from berth.kube.objects.fleet import FleetWorkload

# A unit of work is one instance, one object or one pod, which each take about as long as this much of a manifest.
_BYTES_A_UNIT = 1000
IN_EVERY_PASS = 2_000  # a namespace with no more work than this never waits
SHARED_BY_THE_REST = 10_000  # in one pass, which the last workload may overrun
_NEVER = float("-inf")


class Turns:
    """Lets the workloads of large namespaces take turns: the namespace, and then the workload, that waited longest."""

    def __init__(self) -> None:
        self._served: dict[str, tuple[float, int]] = {}  # by workload: when, and at which generation

    def defer(self, hub: Hub, now: float) -> set[str]:
        """The keys of the workloads to leave as they are in this pass. All others count as served."""
        workloads, by_namespace = hub.all(FleetWorkload), defaultdict(list)
        self._served = {key: entry for key, entry in self._served.items() if key in workloads}
        for workload in sorted(workloads.values(), key=self._place_in_queue):
            by_namespace[workload.metadata.namespace].append((workload, work_of(hub, workload)))
        deferred, left = set(), SHARED_BY_THE_REST
        for queue in sorted(by_namespace.values(), key=lambda queue: max(self._last(each.key) for each, _ in queue)):
            is_large = sum(work for _, work in queue) > IN_EVERY_PASS
            for workload, work in queue:
                if is_large and left <= 0:
                    deferred.add(workload.key)
                else:
                    left -= work * is_large
                    self._served[workload.key] = (now, workload.metadata.generation)
        return deferred

    def are_served(self, hub: Hub, since: float) -> bool:
        """Whether every workload has had a turn since that time, and since it last changed."""
        return all(self._last(key) >= since and self._is_seen(found) for key, found in hub.all(FleetWorkload).items())

    def _last(self, key: str) -> float:
        return self._served.get(key, (_NEVER,))[0]

    def _is_seen(self, workload: FleetWorkload) -> bool:
        return self._served.get(workload.key, (_NEVER, None))[1] == workload.metadata.generation

    def _place_in_queue(self, workload: FleetWorkload) -> tuple[bool, float, datetime, str]:
        return self._is_seen(workload), self._last(workload.key), workload.created, workload.key


def work_of(hub: Hub, workload: FleetWorkload) -> int:
    """An estimate of what a pass spends on the workload. It renders nothing, so it is quick for any size."""
    spec, earlier = workload.spec, hub.decisions.get(workload.key)
    each = 1 + len(spec.manifests) + len(spec.claims) + pods_of_an_instance(spec)
    each += len(msgspec.json.encode(spec)) // _BYTES_A_UNIT
    recorded = sum(len(entry.objects) for entry in earlier.status.delivered) if earlier else 0  # may be left to prune
    return max(max(spec.replicas, 1) * each + len(spec.uses), recorded)
