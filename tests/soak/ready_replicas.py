"""Counts, for each workload with no PodDisruptionBudget, the ready pods that evictions have cost it."""

from collections import Counter

from tests.soak.resources import is_healthy, matches, was_evicted


class ReadyReplicas:
    """Any pod that becomes ready makes up for an evicted one, and so does scaling the workload down."""

    def __init__(self, state):
        self._state, self._lacking = state, Counter()

    def scaled(self, key, workload):
        self._lacking[key] = min(self._lacking[key], max(workload["spec"]["replicas"] - self._ready(workload), 0))

    def readiness_changed(self, old, new):
        """Yields a message if the change is an eviction that leaves the workload short of more than a quarter."""
        pod = new or old
        if any(matches(each["spec"]["selector"], pod) for each in self._state["PodDisruptionBudget"].values()):
            return
        for key, workload in (self._state["Deployment"] | self._state["StatefulSet"]).items():
            if not matches(workload["spec"]["selector"], pod):
                continue
            if is_healthy(new):
                self._lacking[key] = max(self._lacking[key] - 1, 0)
            elif was_evicted(pod):
                self._lacking[key] += 1
                self.scaled(key, workload)
                ready, lacking = self._ready(workload), self._lacking[key]
                if lacking > max((ready + lacking) // 4, 1):
                    yield f"evictions took {key} from {ready + lacking} ready pods to {ready}"

    def _ready(self, workload):
        return sum(
            is_healthy(pod) and matches(workload["spec"]["selector"], pod) for pod in self._state["Pod"].values()
        )
