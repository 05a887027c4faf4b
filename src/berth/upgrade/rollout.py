"""The state machine of an upgrade: events in, instructions out. It reads no clock and changes nothing itself."""

from collections import Counter

from berth.cluster.state import Cluster
from berth.disruption.drain import Drain, grace
from berth.disruption.policy import DrainRules
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.upgrade.drain_simulator import LookAhead
from berth.upgrade.instructions import Cordon, Evict, Instruction, Provision, RollBack, Steer, Update
from berth.upgrade.picker import Picker
from berth.upgrade.pools import Pool, cluster_cap, find_pools
from berth.upgrade.ranking import Ranking
from berth.upgrade.settings import Settings
from berth.upgrade.state import Flight, Phase, Standing
from berth.upgrade.strategies.strategy import Profile, Vendor

_MOST_TRIES = 2
_EVICTION_RETRY_SECONDS = 2
_AS_VENDORS_DRAIN = DrainRules(force=True, heed_annotations=False)


class Rollout:
    def __init__(self, cluster: Cluster, settings: Settings, profile: Profile, pools: list[Pool] | None = None) -> None:
        self.settings = settings
        self.profile = profile
        self.pools = pools or find_pools(cluster, settings, vendor_defaults=profile.vendor is not None)
        self.cluster_cap = len(cluster.nodes.names) if profile.vendor else cluster_cap(self.pools, settings)
        self.ahead = LookAhead(cluster, _AS_VENDORS_DRAIN if profile.vendor else settings.rules)
        self.standing = Standing(cluster, self.pools, self.cluster_cap, settings.retire)
        self._ranking = Ranking(self.ahead, profile)
        self.rolled_back: Counter[str] = Counter()
        self.stuck_on: dict[str, list[str]] = {}  # the pods that were left when a node was rolled back
        self.failed_pools: set[Pool] = set()
        self._resting: set[str] = set()  # rolled back since a node last finished
        self._refused_until: dict[str, float] = {}  # by pod
        self._tried: set[str] = set()
        self._steered = False

    def notice(self, old: KubeObject | None, new: KubeObject | None, now: float) -> None:
        """Takes every change to the cluster, after it is made."""
        for part in (self.ahead, self.standing, self._ranking):
            part.notice(old, new)
        flights = self.standing.flights
        if isinstance(old, Pod) and (flight := flights.get(old.node_name)):
            if not isinstance(new, Pod) or new.terminating != old.terminating:
                flight.last_progress = now
        elif isinstance(old, Node) and (new is None or new.metadata.uid != old.metadata.uid):
            self.standing.left.pop(old.name, None)
            if old.name in flights and flights[old.name].phase is not Phase.UPDATING:
                del flights[old.name]

    def adopt(self, node: str, updating: bool, now: float) -> None:
        """Takes up a node that an earlier process had cordoned."""
        flight = self.standing.take_off(node, False, now)
        if node in self.ahead.cluster.all(Node):
            self._cordon(flight, {pod.key for pod in self.ahead.alone(node).returning})
        if updating:
            flight.phase = Phase.UPDATING

    def eviction_refused(self, pod: Pod, now: float) -> None:
        self.ahead.book.not_evicted(pod.key)
        self._refused_until = {key: until for key, until in self._refused_until.items() if until > now}
        self._refused_until[pod.key] = now + _EVICTION_RETRY_SECONDS

    def not_empty(self, node: str) -> None:
        """Answers an Update: a pod has arrived that the cluster did not show yet."""
        self.standing.flights[node].phase = Phase.DRAINING

    def put_back(self, node: str) -> None:
        """The node goes back among those that are left, and rests until another has finished."""
        if flight := self.standing.flights.pop(node, None):
            if node in self.ahead.cluster.all(Node):
                self.standing.left[node] = flight.pool
            self._resting.add(node)

    def drop(self, node: str) -> None:
        """Its update failed, so it takes no further part, but keeps its slot."""
        self.standing.failed[node] = self.standing.flights.pop(node).pool

    def try_all_again(self) -> None:
        self._resting.clear()

    def provisioned(self, node: str, now: float) -> None:
        flight = self.standing.flights[node]
        flight.phase, flight.since, flight.last_progress = Phase.DRAINING, now, now

    def updated(self, node: str, successor: str | None = None) -> None:
        pool = self.standing.flights.pop(node).pool
        if successor and successor not in pool.members:
            pool.members.append(successor)
        self.standing.updated.append(node)
        self._resting = {name for name in self._resting if self.rolled_back[name] >= _MOST_TRIES}

    def step(self, now: float, most_starts: int | None = None) -> list[Instruction]:
        """Call it after any event, and again once its instructions are carried out, until it gives none."""
        standing = self.standing
        if not self._steered:
            self._steered = True
            return [Steer(name) for name in standing.left] or self.step(now, most_starts)
        draining = [flight for flight in standing.flights.values() if flight.phase is Phase.DRAINING]
        instructions = [each for flight in draining for each in self._advance(flight, now)]
        return instructions or (self._start_more(now, most_starts) if most_starts != 0 else [])

    def wake_at(self, now: float) -> float | None:
        """The next time at which a step could differ with no event before it."""
        draining = (flight for flight in self.standing.flights.values() if flight.phase is Phase.DRAINING)
        return min((time for flight in draining for time in self._deadlines(flight) if time > now), default=None)

    def _deadlines(self, flight: Flight) -> list[float]:
        if vendor := self.profile.vendor:
            waits = (vendor.degraded_after, vendor.forces_after, vendor.fails_after)
            return [flight.since + wait for wait in waits if wait is not None]
        pods = flight.drain.remaining() if flight.drain else ()
        stopping = max((grace(pod) for pod in pods if pod.terminating), default=0)
        return [flight.trial_until or flight.last_progress + stopping + self.settings.times.patience]

    def _start_more(self, now: float, most: int | None) -> list[Instruction]:
        stopped = {name for pool in self.failed_pools for name in pool.targets}
        picker = Picker(self.ahead, self.standing, self.profile, self.settings)
        instructions: list[Instruction] = []
        for start in picker.pick(self._ranking, self._resting | stopped)[:most]:
            flight = self.standing.take_off(start.node, start.surges, now)
            instructions.append(Provision(start.node) if start.surges else self._cordon(flight, start.returning))
        return instructions if self.standing.flights or not self.settings.times.trial_cordon else self._try_one(now)

    def _try_one(self, now: float) -> list[Instruction]:
        """Some operators release a budget only once the node is cordoned."""
        slots = self.standing.free_slots()
        for node, pool in sorted(self.standing.left.items()):
            if node not in self._tried and slots.open(pool):
                codes = {reason.code for reason in self.ahead.blockers(node, self.settings, pool)}
                if codes == {"budget-allows-nothing"}:
                    self._tried.add(node)
                    flight = self.standing.take_off(node, False, now)
                    flight.trial_until = now + self.settings.times.trial_cordon
                    return [self._cordon(flight, {pod.key for pod in self.ahead.alone(node).returning})]
        return []

    def _cordon(self, flight: Flight, returning: set[str]) -> Cordon:
        flight.drain = Drain(self.ahead.cluster, self.ahead.book, flight.node, returning, self.profile.vendor is None)
        return Cordon(flight.node)

    def _advance(self, flight: Flight, now: float) -> list[Instruction]:
        if flight.drain is None:
            return [self._cordon(flight, set())]
        if not flight.drain.remaining():
            flight.phase, flight.degraded = Phase.UPDATING, False
            return [Update(flight.node, flight.surges)]
        if flight.trial_until is not None:
            if not self.ahead.can_begin(flight.node, Counter()):
                return self._roll_back(flight.node) if now >= flight.trial_until else []
            flight.trial_until = None

        def is_spared(pod: Pod) -> bool:
            return self._refused_until.get(pod.key, now) > now or self.ahead.is_spared(pod)

        if flight.pool not in self.failed_pools and (going := flight.drain.evict(is_spared)):
            for pod in going:
                self.ahead.evicted(pod)
            return [Evict(pod) for pod in going]
        if self.profile.vendor:
            return self._as_vendor_would(flight, flight.drain, self.profile.vendor, now)
        return self._roll_back(flight.node) if now >= self._deadlines(flight)[0] else []

    def _roll_back(self, node: str) -> list[Instruction]:
        drain = self.standing.flights[node].drain
        staying = [pod.key for pod in drain.remaining()] if drain else []
        self.put_back(node)
        self.rolled_back[node] += 1
        self.stuck_on[node] = staying
        return [RollBack(node)]

    def _as_vendor_would(self, flight: Flight, drain: Drain, vendor: Vendor, now: float) -> list[Instruction]:
        def passed(wait: float | None) -> bool:
            return wait is not None and now >= flight.since + wait

        flight.degraded = passed(vendor.degraded_after)
        if passed(vendor.fails_after):
            self.failed_pools.add(flight.pool)
        return [Evict(drain.take(pod), forced=True) for pod in (drain.staying() if passed(vendor.forces_after) else ())]
