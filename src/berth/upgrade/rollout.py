"""The state machine of an upgrade: events in, instructions out. It reads no clock and changes nothing itself."""

import math
from collections import deque

from berth.cluster.pdb_status import pods_under
from berth.cluster.released_pods import release_of
from berth.disruption.pdb_blockers import is_starting
from berth.disruption.pod_change import PodChange, as_pod_change
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import LONGEST_BOOT_SECONDS, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.well_known import HELD_BY
from berth.nodegroups.upcoming import has_upcoming_nodes
from berth.upgrade import events
from berth.upgrade.context import RolloutContext
from berth.upgrade.drain_times import DrainTimes
from berth.upgrade.gate import Gate
from berth.upgrade.instructions import Evict, Finish, Instruction, Release, SoftTaint
from berth.upgrade.node_steps import NodeSteps
from berth.upgrade.not_updated import not_updated
from berth.upgrade.operator_reasons import recovering
from berth.upgrade.outages import OutageTracker
from berth.upgrade.picker import Picker
from berth.upgrade.ranking import Ranking
from berth.upgrade.result import Blocked
from berth.upgrade.state import RUNNING, Phase, update_failure
from berth.upgrade.stored_gaps import fill_gaps
from berth.upgrade.vendor_starts import vendor_wake_times
from berth.upgrade.verdicts import blockers_of, judge_started

_LOG_LENGTH = 200
_RETRY_SECONDS = 30  # between tries of blocked nodes, with --wait


class Rollout:
    """Decides every step of an upgrade. The plan's simulation and the live run both drive it.

    All that it remembers is in `state`. A rollout made from that state and the same cluster goes on in the same way.
    """

    def __init__(self, context: RolloutContext) -> None:
        self.context, self.state = context, context.state
        self._gate = Gate(context.cluster, context.settings, context.state)
        self.log: deque[tuple[events.Event, list[Instruction]]] = deque(maxlen=_LOG_LENGTH)
        self.outages = OutageTracker(context.simulator, context.state)
        self._steps = NodeSteps(context)
        self._fewest_missing = 0  # pods, since `state.idle_since`, which a new process resets too
        self._ranking = Ranking(
            DrainTimes(context.simulator, context.settings.times, context.pool_of), context.strategy
        )

    def handle(self, event: events.Event) -> list[Instruction]:
        if isinstance(event, events.Changed):
            self.notice(event.old, event.new, event.now)
            return []
        self.context.simulator.now = self.state.moment(event.now)
        instructions = self._dispatch(event)
        if evicted := [each.pod for each in instructions if isinstance(each, Evict)]:
            self.outages.expect(evicted, event.now)
        if instructions or not isinstance(event, events.Tick):
            self.log.append((event, instructions))
        return instructions

    def wake_at(self, now: float, next_event: float = math.inf) -> float | None:
        """The next time at which a Tick could give instructions with no other event before it.

        A caller that knows when its `next_event` comes may be told any later time in place of one that is after that.
        """
        steps, times = self._steps, []
        for name in [name for name, entry in self.state.in_progress.items() if entry.phase is Phase.DRAINING]:
            times += steps.available_times(name)
            if steps.no_deadline_before(name) < next_event:
                times += steps.deadlines(name)
        if self.context.left and (opens := self._gate.wake_at(now)) is not None:
            times.append(opens)
        if vendor := self.context.strategy.vendor:
            times += vendor_wake_times(self.context, vendor)
        return min((time for time in times if time > now), default=None)

    def notice(self, old: KubeObject | None, new: KubeObject | None, now: float) -> None:
        """Handles a Changed event."""
        if change := as_pod_change(self.context.cluster, old, new):
            self.notice_pod(change, now)
            return
        self.outages.notice(old, new, now)
        self.context.notice(old, new)
        if isinstance(new, Node):
            self._ranking.notice(old, new)
            entry = self.state.in_progress.get(new.name)
            # Seen here, and not at the next Tick, so that an uncordon just after it is not taken for a slow watch.
            if entry and entry.phase is Phase.CORDONING and self.context.drain(new.name).is_owned:
                entry.phase = Phase.DRAINING

    def notice_pod(self, change: PodChange, now: float) -> None:
        """As `notice`, for a caller that has the change already."""
        self.outages.notice_pod(change, now)
        self.context.notice_pod(change)
        entry = (old := change.old) and self.state.in_progress.get(old.node_name)
        if old and entry and (not change.new or _has_moved_on(old, change.new)):
            entry.last_progress = now

    def _dispatch(self, event: events.Event) -> list[Instruction]:
        match event:
            case events.Tick(now):
                return self._tick(now) if self.state.phase == RUNNING else []
            case events.Started(now, control):
                return self._start_process(now, control)
            case events.ControlChanged(_, control):
                self.state.control = control
            case events.EvictionRefused(now, pod):
                self.state.evictions_unseen.pop(pod.key, None)
                self._steps.eviction_refused(pod, now)
            case _ if not isinstance(event, events.Changed) and (entry := self.state.in_progress.get(event.node)):
                return self._take_answer(event, entry.phase)
        return []

    def _take_answer(self, event: events.Event, phase: Phase) -> list[Instruction]:
        """An answer that comes after its node has moved on is ignored."""
        steps = self._steps
        match event, phase:
            case events.Provisioned(now, node), Phase.PROVISIONING:
                return steps.cordon(node, now)
            case events.CordonRefused(_, node), Phase.CORDONING if self.context.exists(node):
                return steps.give_up(node)
            case events.Checked() as checked, Phase.CHECKING:
                return steps.checked(checked, stopping=bool(self._gate.stopped()))
            case events.CheckFailed(_, node), Phase.CHECKING:
                self.state.in_progress[node].phase = Phase.DRAINING
            case events.SuccessorFound(_, node, successor), Phase.UPDATING:
                if update := self.state.in_progress[node].update:
                    update.successor = successor
            case events.Updated(now, node), Phase.UPDATING:
                instructions = steps.updated(node)
                self._gate.node_updated(now)
                return instructions
            case events.UpdateFailed(_, node, cause), Phase.CHECKING | Phase.UPDATING:
                return steps.fail(node, update_failure(node, cause))
        return []

    def _start_process(self, now: float, control: str) -> list[Instruction]:
        """Makes up for what an earlier process left undone. Nodes that it gave up on get another chance."""
        context, state = self.context, self.state
        if state.unavailable_workloads:  # the user has been told of them
            context.availability.forget_uncertain()
        state.phase, state.control, state.ended_after, state.idle_since = RUNNING, control, None, None
        state.unavailable_workloads = []
        state.blocked, state.failed_canaries, state.rollbacks, state.rollback_reasons = [], [], {}, {}
        state.backed_off, state.uncordoned, state.tried_cordon = set(), set(), set()
        fill_gaps(context)
        self.outages.catch_up(now)
        for key in sorted(state.evicting):
            if (pod := context.cluster.get(Pod, key)) and not pod.terminating and pod.node_name in state.in_progress:
                self._steps.eviction_refused(pod, now)
        state.evicting.clear()
        context.availability.review(context.simulator.now)
        instructions: list[Instruction] = [
            Release(name, name in state.updated, keep_cordon=name in state.updated and context.settings.retire)
            for name, node in sorted(context.cluster.all(Node).items())
            if node.metadata.annotations.get(HELD_BY) == context.owner and name not in state.in_progress
        ]
        for name, entry in list(state.in_progress.items()):
            if entry.phase in (Phase.FAILED, Phase.RETRY):
                entry.phase = Phase.RETRY
            else:
                instructions += self._steps.resume(name, now)
        return [*instructions, SoftTaint((*context.left, *filter(context.exists, state.in_progress)))]

    def _tick(self, now: float) -> list[Instruction]:
        state, gate = self.state, self._gate
        gate.judge_canaries(now)
        self.context.availability.review(self.context.simulator.now)
        stopped = gate.stopped()
        instructions = [
            each for name in list(state.in_progress) for each in self._steps.advance(name, now, bool(stopped))
        ]
        most = 0 if stopped else gate.most_starts(now)
        if not (instructions or stopped):
            instructions = self._retry_failed(now) or (self._start_more(now, most) if most != 0 else [])
        is_at_work = any(entry.phase is not Phase.FAILED for entry in state.in_progress.values())
        if instructions or is_at_work or (most == 0 and self.context.left and not stopped):
            state.idle_since = None
            return instructions
        is_done = not (self.context.left or state.shortages)
        return self._finish(now, stopped) if stopped or is_done or self._waited_enough(now) else []

    def _retry_failed(self, now: float) -> list[Instruction]:
        names = [name for name, entry in self.state.in_progress.items() if entry.phase is Phase.RETRY]
        return [each for name in names if self._gate.is_open(now) for each in self._steps.resume(name, now)]

    def _start_more(self, now: float, most: int | None) -> list[Instruction]:
        context, state = self.context, self.state
        in_failed_pools = (name for pool in context.pools if pool.name in state.failed_pools for name in pool.targets)
        starts = Picker(context, self._ranking).pick(state.backed_off.union(state.uncordoned, in_failed_pools), now)
        instructions = [each for start in starts[:most] for each in self._steps.start(*start, now)]
        return instructions if not context.settings.times.trial_cordon or state.active else self._cordon_on_trial(now)

    def _cordon_on_trial(self, now: float) -> list[Instruction]:
        """Cordons one node that only a budget blocks, because some operators relax theirs when they see a cordon."""
        context, state, slots = self.context, self.state, self.context.free_slots()
        for name, pool in sorted(context.left.items()):
            is_candidate = name not in state.tried_cordon and name not in state.uncordoned and slots.open(pool)
            if is_candidate and context.simulator.budget_blockers(name):
                codes = {reason.code for reason in blockers_of(context, [name])[name]}
                if codes == {"budget-allows-nothing"}:
                    state.tried_cordon.add(name)
                    fate = context.settings.fate(pool.max_surge, surges=False)
                    _, together = judge_started(context, name, fate)
                    return self._steps.start(name, fate, together, now, context.settings.times.trial_cordon)
        return []

    def _waited_enough(self, now: float) -> bool:
        """Whether to give up on the nodes that cannot start, and on the workloads that have not recovered."""
        state, settings = self.state, self.context.settings
        waits = settings.wait and not self.context.left.keys() <= state.uncordoned
        # An OrderedReady StatefulSet may need far longer than the timeout for all its pods, so each starts it again.
        # Only a new low counts, or a pod that keeps losing its readiness would keep the run going for ever.
        missing = self.context.availability.missing_pods()
        if state.idle_since is None or (0 < missing < self._fewest_missing and not waits):
            state.idle_since, self._fewest_missing = now, missing
        idle = now - state.idle_since
        if waits and idle > _RETRY_SECONDS:
            state.backed_off, state.idle_since = set(), now
        if waits or idle < settings.times.quiet:
            return False
        timeout = settings.times.drain_timeout + self.context.availability.longest_start_allowance()
        if idle <= timeout and self._awaits_pods():
            return False
        return idle > LONGEST_BOOT_SECONDS or not has_upcoming_nodes(self.context.cluster, self.context.simulator.now)

    def _awaits_pods(self) -> bool:
        """Whether a replacement is on its way, or a starting pod or an operator could let another node start."""
        context = self.context
        cluster, availability = context.cluster, context.availability
        if not all(availability.is_refused(each, context.simulator.now) for each in self.state.shortages.values()):
            return True
        to_evict = [context.simulator.to_evict(name) for name in context.left]
        if any(availability.awaits_earlier_pod(pod) for each in to_evict for pod in each.of_stateful_sets):
            return True
        if self.state.updated and recovering(
            context.simulator, (pod for each in to_evict for pod in each.of_operators)
        ):
            return True
        budgets = (
            cluster.all(PodDisruptionBudget)[key] for key in {key for each in to_evict for key in each.by_budget}
        )
        under_budgets = (pod for budget in budgets for pod in pods_under(cluster, budget))
        return any(pod.node_name and not pod.ready and is_starting(pod) for pod in under_budgets)

    def _finish(self, now: float, stopped: str | None) -> list[Instruction]:
        state = self.state
        failed = [Blocked(name, [entry.failure]) for name, entry in state.in_progress.items() if entry.failure]
        state.blocked = failed + state.failed_canaries + ([] if stopped else not_updated(self.context))
        state.unavailable_workloads = self.context.availability.reasons()
        is_complete = not (state.blocked or state.unavailable_workloads)
        state.phase, state.ended_after = stopped or ("complete" if is_complete else "incomplete"), now
        return [Finish(tuple(filter(self.context.exists, sorted(state.targets.keys() - set(state.updated)))))]


def _has_moved_on(old: Pod, new: Pod) -> bool:
    return new.terminating != old.terminating or (release_of(new) is not None and release_of(old) is None)
