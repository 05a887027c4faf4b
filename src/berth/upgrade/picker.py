"""Chooses the nodes to drain next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from berth.cluster.index.arrays import NodeBits
from berth.disruption.drain_simulator import down_together
from berth.disruption.policy import Fate
from berth.disruption.postponed_reservations import PostponedReservations
from berth.kube.objects.node import ZONE, Node
from berth.upgrade.context import RolloutContext
from berth.upgrade.early_starts import EarlyStarts
from berth.upgrade.ranking import Ranking
from berth.upgrade.refusals import Refusal, destinations_lacking_room
from berth.upgrade.slow_pods import SlowPods
from berth.upgrade.state import Phase
from berth.upgrade.updated_room import UpdatedRoom
from berth.upgrade.vendor_starts import vendor_starts

# How many nodes that lack room on the same destinations one pick simulates again. Other destinations count apart.
_RETRIES_IN_ORDER = 3
_RETRIES_IN_ALL = 5  # the rest go to the nodes that were simulated longest ago


class Start(NamedTuple):
    node: str
    fate: Fate
    together: set[str]  # the keys of the pods to evict last, all at once


class Picker:
    """Chooses the nodes to drain next. Make a new one after each change to the cluster."""

    def __init__(self, context: RolloutContext, ranking: Ranking) -> None:
        self._context, self._simulator, self._strategy = context, context.simulator, context.strategy
        self._ranking, self._nodes = ranking, context.cluster.all(Node)
        self._slots = context.free_slots()
        active = context.state.active
        self._started = set(active)
        self._zones = {entry.zone for entry in active.values()}
        self._pools = set(context.left.values())
        draining = (name for name, entry in active.items() if entry.phase in (Phase.CORDONING, Phase.DRAINING))
        to_evict = [pod for name in draining if self._has_slots() for pod in context.drain(name).not_evicted()]
        # A slow pod could otherwise lose its budget to another for so long that its drain is rolled back.
        surging = (name for name, entry in active.items() if entry.phase is Phase.PROVISIONING)
        to_evict += filter(
            ranking.drains.is_slow, (pod for name in surging for pod in self._simulator.to_evict(name).pods)
        )
        self._early_starts = EarlyStarts(context, ranking.drains)
        self._promised = self._simulator.pdbs.ready_pods_by_budget(to_evict)  # disruptions that drains still need
        self._promised_pods = context.availability.ready_pods_by_workload(to_evict)
        self._exclusive = {each for entry in context.state.in_progress.values() for each in entry.exclusive_instances}
        self._refusals = context.refusals.by_node
        self._refused = Counter[NodeBits]()  # in this pick, by the destinations that lacked room
        self._put_off: set[str] = set()
        self._skipped: set[str] = set()  # nodes that are known not to be able to start
        self._allowed_nothing: set[str] = set()
        self._spent: set[str] = set()  # budgets that allow no more than is promised

    def pick(self, passed_over: set[str], now: float) -> list[Start]:
        if not self._has_slots():
            return []
        context, ranking = self._context, self._ranking
        if vendor := self._strategy.vendor:
            ordered = ranking.of(context.left.keys() - passed_over)
            return [Start(name, fate, set()) for name, fate in vendor_starts(context, vendor, ordered)]
        names = context.left.keys() - passed_over - context.down.keys()
        tiers = ranking.by_tier(names)
        self._simulator.read_before_moving(names)
        context.refusals.review(names)
        self._allowed_nothing = set(self._blocked_by_budgets(chain.from_iterable(tiers[:-1])))
        slow_pods = None
        if self._strategy.moves_slow_pods_once:
            room = UpdatedRoom(ranking.drains, context.left, context.state.active, now)
            slow_pods = SlowPods(ranking.drains, context.left, room, lambda: self._reservations)
        # The replacements that are starting will each give their budget a disruption back.
        starting = context.availability.starting() if self._strategy.fills_idle_slots else ()
        recovering = Counter(key for pod in starting for key in self._simulator.pdbs.of(pod))
        # A budget that the upgrade's end waits for must not stand idle for want of a slot.
        for key in ranking.work.bottlenecks.intersection(recovering) if recovering else ():
            self._promised[key] -= recovering.pop(key)
        self._spent = self._simulator.pdbs.spent()
        self._note_spent(self._promised)
        with context.cluster.what_if():
            starts = list(self._those_that_can_drain(tiers, slow_pods))
            if recovering:
                self._promised.subtract(recovering)
                self._note_spent(self._spent.intersection(recovering))
                starts += self._those_that_can_drain(tiers, slow_pods)
        return starts

    def _has_slots(self) -> bool:
        return any(map(self._slots.open, self._pools))

    def _blocked_by_budgets(self, names: Iterable[str]) -> Iterator[str]:
        """Those that have a budget that allows nothing. Call it outside any what-if."""
        simulator = self._simulator
        for name in names:
            is_spent = not all(map(simulator.pdbs.allowed, simulator.to_evict(name).by_budget))
            if is_spent and simulator.budget_blockers(name):
                yield name

    def _fate(self, name: str) -> Fate:
        pool = self._context.left[name]
        return self._context.settings.fate(pool.max_surge, self._slots.surge[pool.name] > 0)

    def _those_that_can_drain(self, tiers: list[list[str]], slow_pods: SlowPods | None) -> Iterator[Start]:
        """A node waits for those of an earlier berth.dev/upgrade-order, unless they are blocked."""
        self._skipped = self._started.union(*(pool.members for pool in self._pools if not self._slots.open(pool)))
        for number, names in enumerate(tiers):
            earlier = chain.from_iterable(tiers[:number])
            if not self._has_slots() or (self._started and not all(map(self._is_started_or_blocked, earlier))):
                return
            candidates = self._candidates(names, _RETRIES_IN_ORDER)
            if slow_pods:
                yield from self._moving_slow_pods_once(candidates, names, slow_pods)
            else:
                yield from filter(None, map(self._try, candidates))
            # Or the same few nodes at the head of the order would take every retry.
            put_off = sorted(self._put_off, key=lambda name: (self._refusals[name].serial, name))
            yield from self._in_turn(put_off, _RETRIES_IN_ALL)
            self._put_off.clear()

    def _moving_slow_pods_once(self, candidates: Iterator[str], names: list[str], pods: SlowPods) -> Iterator[Start]:
        """A node that would make a slow pod move twice gives way: to a node that could take the pod, then to any."""
        held_back, started = [], self._started
        for name in candidates:
            if must_wait := pods.would_move_twice(name, self._fate(name), started):
                for first in islice(self._in_turn(pods.to_update_first(name, names, started), _RETRIES_IN_ORDER), 1):
                    yield first
                    may_follow = any(self._candidates([name], _RETRIES_IN_ORDER))
                    must_wait = not may_follow or pods.would_move_twice(name, self._fate(name), started)
            if must_wait or pods.would_take_room(name, self._fate(name), started):
                held_back.append(name)
            elif start := self._try(name):
                yield start
        for name in self._candidates(pods.quickest_first(held_back), _RETRIES_IN_ORDER):
            if not pods.had_better_wait(name, self._started) and (start := self._try(name)):
                yield start

    def _in_turn(self, names: list[str], most_retries: int) -> Iterator[Start]:
        return filter(None, map(self._try, self._candidates(names, most_retries)))

    def _candidates(self, names: list[str], most_retries: int) -> Iterator[str]:
        """The nodes whose drains are worth simulating, each as things stand when it is asked for."""
        for name in filterfalse(self._skipped.__contains__, names):
            if not self._has_slots():
                return
            refusal = self._refusals.get(name) if self._started else None
            if (refusal and self._still_holds(name, refusal)) or not self._may_start(name):
                continue
            if refusal and self._refused[refusal.destinations] >= most_retries:
                self._put_off.add(name)
            else:
                yield name

    def _still_holds(self, name: str, refusal: Refusal) -> bool:
        is_same = refusal.is_current and refusal.fate is self._fate(name)
        return is_same and not (refusal.disruptions and self._budgets_allow(refusal.disruptions))

    def _is_started_or_blocked(self, name: str) -> bool:
        if name in self._started or ((refusal := self._refusals.get(name)) and refusal.while_idle):
            return True
        return self._is_forbidden(name) or name in self._allowed_nothing

    def _is_forbidden(self, name: str) -> bool:
        simulator = self._simulator
        if simulator.to_evict(name).blockers or any(simulator.policy.node_blockers(self._nodes[name])):
            return True
        if simulator.deletion_blockers(name, self._fate(name)) or simulator.quota_blockers(name):
            return True
        return bool(simulator.start_first.blockers(simulator.to_evict(name).pods))

    def _may_start(self, name: str) -> bool:
        """Makes every check but that of room, which needs a simulation."""
        context, to_evict = self._context, self._simulator.to_evict(name)
        spent = self._spent.intersection(to_evict.by_budget)
        can_wait = self._early_starts.can_wait_once(name, spent)
        awaited = {key for key in can_wait if self._early_starts.recovers_in_time(name, key, self._promised)}
        if not context.may_get_past(to_evict, spent - awaited, self._promised):
            self._skip_nodes_under(() if to_evict.of_operators else spent - can_wait, name)
            return False
        if workload := context.availability.backlogged_set(to_evict.of_stateful_sets, self._promised_pods):
            self._skipped |= context.budget_waits.add(workload, name)
            return False
        if self._strategy.one_zone_at_a_time and self._zones - {self._nodes[name].metadata.labels.get(ZONE)}:
            return False
        if self._exclusive and self._exclusive & context.exclusive_instances(name):
            return False
        return not self._is_forbidden(name) and context.workloads_allow_start(name, self._promised_pods)

    def _note_spent(self, budgets: Iterable[str]) -> None:
        allowed, promised = self._simulator.pdbs.allowed, self._promised
        for key in budgets:
            (self._spent.add if allowed(key) <= promised[key] else self._spent.discard)(key)

    def _skip_nodes_under(self, spent: Iterable[str], name: str) -> None:
        """Skips each node that is known to wait for these budgets, unless starting first may get a pod past one."""
        for key in spent:
            if self._promised[key] > 0 or not self._simulator.start_first.in_use:
                self._skipped |= self._context.budget_waits.add(key, name)

    def _try(self, name: str) -> Start | None:
        context, zone = self._context, self._nodes[name].metadata.labels.get(ZONE)
        pool, fate = context.left[name], self._fate(name)
        if (together := self._reserve_room(name, fate)) is None:
            return None
        self._slots.take(pool, fate)
        self._started.add(name)
        self._skipped.add(name)
        for each in filterfalse(self._slots.open, self._pools) if not self._slots.open(pool) else ():
            self._skipped.update(each.members)
        self._zones.add(zone)
        self._early_starts.down_together |= together
        self._exclusive |= context.exclusive_instances(name)
        self._promised.update(by_budget := self._simulator.to_evict(name).by_budget)
        self._note_spent(by_budget)
        self._promised_pods.update(context.availability.ready_pods_by_workload(self._simulator.to_evict(name).pods))
        return Start(name, fate, together)

    @cached_property
    def _reservations(self) -> PostponedReservations:
        return self._context.reserve(on_reserved=self._context.refusals.reserved)

    def _reserve_room(self, name: str, fate: Fate) -> set[str] | None:
        """The keys of the node's pods that must be down together, or None if the node should not start."""
        context, simulator = self._context, self._simulator
        only_updated = fate.ends_its_service or (self._strategy.waits_for_updated_room and self._started)
        avoid = context.left if only_updated else ()
        with self._reservations.trial(name, fate, avoid, stop_early=fate is not Fate.SURGED) as (trial, removal):
            if simulator.removal_blockers(removal, fate):
                destinations = destinations_lacking_room(context.cluster, simulator.to_evict(name).pods, removal)
                self._refuse(name, Refusal(fate, destinations, while_idle=not self._started))
                return None
            together = down_together(removal, fate)
            if not self._budgets_allow(needed := simulator.operators.disruptions_for(together)):
                self._refuse(name, Refusal(fate, 0, while_idle=False, disruptions=needed))
                return None
            if fate is not Fate.SURGED:  # a successor brings its own room
                trial.keep()
                context.refusals.reserved(removal)
        return {pod.key for pod in together}

    def _budgets_allow(self, needed: Counter[str]) -> bool:
        pdbs = self._simulator.pdbs
        return all(pdbs.allowed(key) - max(self._promised[key], 0) >= count for key, count in needed.items())

    def _refuse(self, name: str, refusal: Refusal) -> None:
        earlier = self._refusals.get(name)
        refusal.while_idle |= bool(earlier and earlier.while_idle)
        self._refusals[name] = refusal
        self._refused[refusal.destinations] += 1
