"""Takes each node of a rollout from its cordon to the end of its update, or back."""

import math

from msgspec.structs import replace

from berth.cluster.released_pods import release_of
from berth.disruption.drain import Drain, DrainProgress
from berth.disruption.policy import Fate
from berth.disruption.ready_times import start_allowance
from berth.kube.objects.node import LONGEST_BOOT_SECONDS, ZONE, Node
from berth.kube.objects.pod import Pod
from berth.nodegroups.upcoming import has_upcoming_nodes
from berth.reason import Reason, some_of
from berth.upgrade.context import RolloutContext
from berth.upgrade.events import Checked
from berth.upgrade.instructions import (
    Check,
    Cordon,
    Evict,
    GiveBack,
    Instruction,
    LeaveCordoned,
    Provision,
    Release,
    StartReplacement,
    Update,
)
from berth.upgrade.operator_reasons import unanswered
from berth.upgrade.state import NodeInProgress, Phase, UpdateRecord, unfinished_update, update_failure
from berth.upgrade.vendor import Vendor
from berth.upgrade.verdicts import judge_started

_MOST_TRIES = 2
_EVICTION_RETRY_SECONDS = 2


class NodeSteps:
    """The transitions of one node's phase. It keeps nothing itself: each node's record is in the rollout's state."""

    def __init__(self, context: RolloutContext) -> None:
        self._context, self._state, self._times = context, context.state, context.settings.times
        self._vendor = context.strategy.vendor

    def start(self, name: str, fate: Fate, together: set[str], now: float, trial: float = 0) -> list[Instruction]:
        """Gives the node a slot. With `trial`, it is cordoned that long to see whether its budgets relax."""
        context = self._context
        zone = context.cluster.all(Node)[name].metadata.labels.get(ZONE)
        entry = NodeInProgress(context.left.pop(name).name, fate, Phase.PROVISIONING, zone)
        entry.exclusive_instances = context.exclusive_instances(name)
        if not self._vendor and fate is not Fate.SURGED and context.awaits_switchover(name):
            trial = max(self._times.trial_cordon, self._times.drain_timeout)
        entry.drain.together, entry.trial_until = together, now + trial if trial else None
        self._state.in_progress[name] = entry
        return [Provision(name)] if fate is Fate.SURGED else self.cordon(name, now)

    def cordon(self, name: str, now: float) -> list[Instruction]:
        entry = self._state.in_progress[name]
        entry.phase, entry.since, entry.last_progress, entry.empty_since = Phase.CORDONING, now, now, None
        entry.drain = DrainProgress.at_start(self._context.cluster, name, entry.drain.together)
        return [Cordon(name, on_trial=entry.trial_until is not None)]

    def resume(self, name: str, now: float) -> list[Instruction]:
        """Takes up a node that an earlier process left part-way, or whose update failed."""
        context, entry = self._context, self._state.in_progress[name]
        update, replaced = entry.update, entry.fate is Fate.REPLACED
        entry.empty_since = None
        if update and entry.failure and entry.phase is Phase.RETRY:
            # A Machine's deletion is only waited for again. Any other update is repeated, from a new mark.
            update.successor, update.mark = None, update.mark if replaced or not context.exists(name) else None
        if not context.exists(name):
            return self._node_is_gone(name, now)
        if update and update.successor:
            return self._update(name, now)
        is_owned = context.drain(name).is_owned
        if not (is_owned or (update and replaced)):
            self._put_back(name)  # someone has put it back to work, so it starts over
            return [Release(name)]
        if entry.trial_until == 0:  # a drain from a state of version 1, which has no deadline
            entry.trial_until = now + self._times.drain_timeout
        blockers, entry.drain.together = judge_started(context, name, entry.fate)
        if blockers and not is_owned:  # its Machine may have been deleted, so it keeps its slot
            return self.fail(name, blockers[0])
        return self.cordon(name, now)

    def advance(self, name: str, now: float, stopping: bool) -> list[Instruction]:
        entry = self._state.in_progress[name]
        if entry.phase in (Phase.UPDATING, Phase.FAILED) or entry.pool in self._state.failed_pools:
            return []
        if stopping:
            return self.give_up(name)
        if entry.phase in (Phase.PROVISIONING, Phase.RETRY):
            return []
        if not self._context.exists(name):
            return self._node_is_gone(name, now)
        drain = self._context.drain(name)
        if not drain.is_owned:
            if entry.phase is Phase.CORDONING:
                return self.give_up(name) if now >= entry.since + self._times.drain_timeout else []
            self._state.uncordoned.add(name)
            return self.give_up(name, _uncordoned(name))
        if entry.phase is Phase.CORDONING:
            entry.phase = Phase.DRAINING
        if not drain.is_empty():
            entry.phase, entry.empty_since = Phase.DRAINING, None
            return self._evict_more(entry, drain, now)
        return self._await_update(entry, drain, now)

    def deadlines(self, name: str) -> list[float]:
        """The times at which `advance` would act on a draining node though nothing had changed."""
        entry = self._state.in_progress[name]
        if entry.empty_since is not None:
            return [entry.empty_since + self._times.update_timeout]
        if vendor := self._vendor and self._vendor.of(entry.pool):
            waits = (vendor.degraded_after, vendor.forces_after, vendor.fails_after)
            return [entry.since + wait for wait in waits if wait is not None]
        if entry.trial_until:
            return [entry.trial_until]
        pods = self._context.drain(name).remaining()
        stopping = max((pod.shape.grace_seconds for pod in pods if pod.terminating), default=0)
        min_ready = self._context.simulator.start_first.min_ready_seconds
        starting = max((start_allowance(pod) + min_ready(pod) for pod in pods if not pod.terminating), default=0)
        since = entry.last_progress + stopping + max(starting, self._context.availability.longest_start_allowance(name))
        return [since + wait for wait in (self._times.drain_timeout, LONGEST_BOOT_SECONDS)]

    def no_deadline_before(self, name: str) -> float:
        """A time that none of the node's `deadlines` is earlier than. Unlike them, it needs no look at any pod."""
        entry = self._state.in_progress[name]
        if entry.empty_since is not None or self._vendor or entry.trial_until:
            return min(self.deadlines(name), default=math.inf)
        return entry.last_progress + min(self._times.drain_timeout, LONGEST_BOOT_SECONDS)

    def available_times(self, name: str) -> list[float]:
        """The times at which the replacements of the node's released pods will have been ready for long enough."""
        if not (simulator := self._context.simulator).start_first.in_use:
            return []
        pods, start = filter(release_of, simulator.to_evict(name).pods), self._state.moment(0)
        return [math.ceil((at - start).total_seconds()) for at in map(simulator.start_first.available_at, pods) if at]

    def _has_timed_out(self, name: str, now: float) -> bool:
        """A replacement that has no node is given longer while a node is on its way."""
        if now < self.no_deadline_before(name):
            return False
        context, (usual, *longer) = self._context, self.deadlines(name)
        if now < usual:
            return False
        lacks_node = any(each.code == "replacement-not-placed" for each in context.availability.reasons())
        return not (
            lacks_node and now < max(longer, default=0) and has_upcoming_nodes(context.cluster, context.simulator.now)
        )

    def eviction_refused(self, pod: Pod, now: float) -> None:
        state = self._state
        self._context.simulator.pdbs.not_evicted(pod.key)
        self._context.simulator.start_first.not_released(pod.key)
        state.refused_until = {key: until for key, until in state.refused_until.items() if until > now}
        state.refused_until[pod.key] = now + _EVICTION_RETRY_SECONDS

    def checked(self, event: Checked, stopping: bool) -> list[Instruction]:
        """Begins the update, unless something has changed while the node was being checked."""
        entry = self._state.in_progress[event.node]
        if stopping or not self._context.drain(event.node).is_finished():
            entry.phase = Phase.DRAINING
            return []
        if entry.update is None or entry.update.mark is None:
            before = entry.update or UpdateRecord()
            dra_drivers = event.dra_drivers or before.dra_drivers
            entry.update = UpdateRecord(event.mark, event.drivers or before.drivers, dra_drivers=dra_drivers)
        return self._update(event.node, event.now)

    def updated(self, name: str) -> list[Instruction]:
        state = self._state
        entry = state.in_progress.pop(name)
        state.updated.append(name)
        if entry.update and entry.update.successor not in (None, name):
            state.successors[name] = entry.update.successor or name
        state.rollback_reasons.pop(name, None)
        state.backed_off = {each for each in state.backed_off if state.rollbacks.get(each, 0) >= _MOST_TRIES}
        return [Release(name, updated=True, keep_cordon=entry.fate.ends_its_service)]

    def fail(self, name: str, reason: Reason) -> list[Instruction]:
        """The node stays cordoned and keeps its slot."""
        entry = self._state.in_progress[name]
        entry.phase, entry.failure, entry.trial_until = Phase.FAILED, reason, None
        return [LeaveCordoned(name, reason)]

    def give_up(self, name: str, why: Reason | None = None) -> list[Instruction]:
        """Rolls the node back, unless an update of it may have begun."""
        state, entry = self._state, self._state.in_progress[name]
        if entry.failure or entry.update:
            return self.fail(name, entry.failure or unfinished_update(name))
        self._put_back(name)
        state.backed_off.add(name)
        if why:
            state.rollback_reasons[name] = why
        return [Release(name)]

    def _put_back(self, name: str) -> None:
        del self._state.in_progress[name]
        if self._context.exists(name):
            self._context.left[name] = self._context.pool_of[name]

    def _node_is_gone(self, name: str, now: float) -> list[Instruction]:
        """A node that vanishes before its update needs none. Afterwards it keeps its slot until a node is back."""
        entry = self._state.in_progress[name]
        if entry.update is None:
            self._put_back(name)
            return []
        if entry.fate is Fate.REBOOTED:
            entry.update.successor = name
        elif entry.fate is Fate.REPLACED and entry.update.mark is None:
            return self.give_up(name)  # nothing is left by which to find its successor
        return self._update(name, now)

    def _update(self, name: str, now: float) -> list[Instruction]:
        entry = self._state.in_progress[name]
        update = entry.update or UpdateRecord()
        timeout = self._times.update_timeout - (0 if entry.empty_since is None else now - entry.empty_since)
        entry.phase, entry.degraded, entry.trial_until = Phase.UPDATING, False, None
        return [Update(name, update.mark or "", update.drivers, update.successor, timeout, update.dra_drivers)]

    def _await_update(self, entry: NodeInProgress, drain: Drain, now: float) -> list[Instruction]:
        # The volume of an evicted pod's ephemeral claim is there for a moment after the pod, so that is waited for too.
        if reasons := drain.blockers() or drain.needed_by():
            entry.phase, entry.empty_since = Phase.DRAINING, None
            return self.give_up(drain.node, reasons[0]) if self._has_timed_out(drain.node, now) else []
        entry.empty_since = now if entry.empty_since is None else entry.empty_since
        if now >= entry.empty_since + self._times.update_timeout:
            return self.fail(drain.node, update_failure(drain.node, "it timed out waiting for its volumes to detach"))
        if entry.phase is Phase.CHECKING or not drain.is_finished():
            return []
        entry.phase = Phase.CHECKING
        return [Check(drain.node, needs_mark=entry.update is None or entry.update.mark is None)]

    def _evict_more(self, entry: NodeInProgress, drain: Drain, now: float) -> list[Instruction]:
        context, name = self._context, drain.node
        if entry.trial_until is not None:
            is_held = context.simulator.to_evict(name).blockers or context.awaits_switchover(name)
            if is_held or not context.budgets_allow_start(name):
                return self._roll_back(drain) if now >= entry.trial_until else []
            entry.trial_until, entry.last_progress = None, now

        def is_spared(pod: Pod) -> bool:
            by_vendor = self._vendor is not None and self._vendor.of(entry.pool).spares(pod, drain.simulator.now)
            return by_vendor or self._state.refused_until.get(pod.key, now) > now

        # A write that is asked for again and again is no progress.
        may_write = context.simulator.start_first.in_use and (self._vendor or not self._has_timed_out(name, now))
        starting = [StartReplacement(*each) for each in drain.release(is_spared)] if may_write else []
        going = [Evict(pod) for pod in drain.evict(is_spared)]
        if starting or going:
            return [*starting, *going]
        back = [GiveBack(pod, why) for pod, why in drain.to_give_back() if not is_spared(pod)]
        if back and not self._has_timed_out(name, now):
            self._state.refused_until |= {each.pod.key: now + _EVICTION_RETRY_SECONDS for each in back}
            return [*back]
        if self._vendor:
            return self._as_vendor_would(entry, drain, self._vendor.of(entry.pool), now)
        return self._roll_back(drain) if self._has_timed_out(name, now) else []

    def _roll_back(self, drain: Drain) -> list[Instruction]:
        self._state.rollbacks[drain.node] = self._state.rollbacks.get(drain.node, 0) + 1
        short = self._context.availability.blockers(drain.not_evicted(), drain.simulator.now)
        if reasons := drain.blockers() or short or drain.start_first_blockers():
            message = f"its drain was rolled back: at that time {reasons[0].message}"
            return self.give_up(drain.node, replace(reasons[0], message=message))
        if reason := unanswered(drain.simulator, drain.not_evicted()):
            return self.give_up(drain.node, reason)
        pods = [pod.key for pod in drain.remaining()]
        message = f"its drain made no progress and was rolled back; these pods would not leave: {some_of(pods)}"
        fix = "See what keeps them there: a webhook, a finalizer, or a toleration of the cordon."
        return self.give_up(drain.node, Reason("drain-rolled-back", message, f"Pod/{pods[0]}", fix))

    def _as_vendor_would(self, entry: NodeInProgress, drain: Drain, vendor: Vendor, now: float) -> list[Instruction]:
        def passed(wait: float | None) -> bool:
            return wait is not None and now >= entry.since + wait

        entry.degraded = passed(vendor.degraded_after)
        if passed(vendor.fails_after):
            self._state.failed_pools.add(entry.pool)
        forced = drain.not_evicted() if passed(vendor.forces_after) else []
        return [Evict(drain.take(pod), forced=True) for pod in forced]


def _uncordoned(name: str) -> Reason:
    message = "someone uncordoned it during its drain, so this run leaves it alone"
    return Reason("node-uncordoned", message, f"Node/{name}", "Run the same command again once it may be drained.")
