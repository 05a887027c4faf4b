"""Decides whether more nodes may start, from the pause, the window, the canaries and the failure limit."""

from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.reason import Reason
from berth.upgrade.result import Blocked
from berth.upgrade.settings import Settings
from berth.upgrade.state import ABORT, RUN, Phase, RolloutState


class Gate:
    def __init__(self, cluster: Cluster, settings: Settings, state: RolloutState) -> None:
        self._cluster, self._state = cluster, state
        self._safeguards, self._retire = settings.safeguards, settings.retire

    def is_open(self, now: float) -> bool:
        """False while the run is paused or outside its window. A control word that is not known pauses it too."""
        window = self._safeguards.window
        return self._state.control == RUN and (window is None or window.is_open(self._state.moment(now)))

    def most_starts(self, now: float) -> int | None:
        """How many more nodes may start now, where None leaves it to the caps."""
        state = self._state
        # Failures count until their nodes are repaired, so a rerun starts no other node before that.
        failures = sum(entry.failure is not None for entry in state.in_progress.values())
        if not self.is_open(now) or state.soak_until is not None or failures >= self._failure_limit():
            return 0
        missing = self._safeguards.canaries - len(state.updated)
        return max(missing - len(state.in_progress), 0) if missing > 0 else None

    def stopped(self) -> str | None:
        """The phase in which the run must end, if it must."""
        state = self._state
        if state.control == ABORT:
            return "aborted"
        failures = sum(entry.phase is Phase.FAILED for entry in state.in_progress.values())
        return "failed" if state.failed_canaries or failures >= self._failure_limit() else None

    def wake_at(self, now: float) -> float | None:
        """When the soak ends, or the window next opens."""
        window = self._safeguards.window
        if self._state.soak_until is not None and self._state.soak_until > now:
            return self._state.soak_until
        if window and not window.is_open(moment := self._state.moment(now)):
            return (window.next_opening(moment) - self._state.moment(0)).total_seconds()
        return None

    def node_updated(self, now: float) -> None:
        if len(self._state.updated) == self._safeguards.canaries:
            self._state.soak_until = now + self._safeguards.soak

    def judge_canaries(self, now: float) -> None:
        """Ends the soak when its time is up, if every canary or its successor is ready."""
        state = self._state
        if state.soak_until is None or now < state.soak_until:
            return
        faults = ((name, self._fault(name)) for name in (() if self._retire else state.updated))
        state.failed_canaries = [Blocked(name, [fault]) for name, fault in faults if fault]
        if not state.failed_canaries:
            state.soak_until = None

    def _fault(self, canary: str) -> Reason | None:
        name = self._state.successors.get(canary, canary)
        subject, node = "it" if name == canary else f"its successor {name}", self._cluster.get(Node, name)
        if node and not node.is_unready:
            return None
        message = f"{subject} is {'not ready' if node else 'gone'} at the end of the soak"
        fix = "Repair it, and run the same command again." if node else "Find out why, and go on under a new --name."
        return Reason("canary-failed", message, f"Node/{canary}", fix)

    def _failure_limit(self) -> int:
        """One failure among the canaries is enough."""
        state = self._state
        among_canaries = len(state.updated) < self._safeguards.canaries or state.soak_until is not None
        return 1 if among_canaries else self._safeguards.most_failures
