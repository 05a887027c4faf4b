"""The state machine of an upgrade: events in, instructions out. It reads no clock and changes nothing itself."""

from collections import Counter

from berth.cluster.state import Cluster
from berth.disruption.drain import Drain, grace
from berth.disruption.policy import DrainRules
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.upgrade.drain_simulator import DrainSimulator
from berth.upgrade.instructions import Cordon, Evict, Instruction, Provision, RollBack, SoftTaint, Update
from berth.upgrade.picker import Picker
from berth.upgrade.pools import Pool, cluster_cap, find_pools
from berth.upgrade.ranking import Ranking
from berth.upgrade.settings import Settings
from berth.upgrade.state import NodeInProgress, Phase, RolloutState
from berth.upgrade.strategies.strategy import Strategy, Vendor

_MOST_TRIES = 2
_EVICTION_RETRY_SECONDS = 2
_AS_VENDORS_DRAIN = DrainRules(force=True, heed_annotations=False)


class Rollout:
    def __init__(
        self, cluster: Cluster, settings: Settings, profile: Strategy, pools: list[Pool] | None = None
    ) -> None:
        self.settings = settings
        self.profile = profile
        self.pools = pools or find_pools(cluster, settings, vendor_defaults=profile.vendor is not None)
        self.cluster_cap = len(cluster.nodes.names) if profile.vendor else cluster_cap(self.pools, settings)
        self.simulator = DrainSimulator(cluster, _AS_VENDORS_DRAIN if profile.vendor else settings.rules)
        self.state = RolloutState(cluster, self.pools, self.cluster_cap, settings.retire)
        self._ranking = Ranking(self.simulator, profile)
        self.rolled_back: Counter[str] = Counter()
        self.stuck_on: dict[str, list[str]] = {}  # the pods that were left when a node was rolled back
        self.failed_pools: set[Pool] = set()
        self._backed_off: set[str] = set()  # rolled back since a node last finished
        self._refused_until: dict[str, float] = {}  # by pod
        self._tried: set[str] = set()
        self._steered = False

    def notice(self, old: KubeObject | None, new: KubeObject | None, now: float) -> None:
        """Takes every change to the cluster, after it is made."""
        for part in (self.simulator, self.state, self._ranking):
            part.notice(old, new)
        in_progress = self.state.in_progress
        if isinstance(old, Pod) and (entry := in_progress.get(old.node_name)):
            if not isinstance(new, Pod) or new.terminating != old.terminating:
                entry.last_progress = now
        elif isinstance(old, Node) and (new is None or new.metadata.uid != old.metadata.uid):
            self.state.left.pop(old.name, None)
            if old.name in in_progress and in_progress[old.name].phase is not Phase.UPDATING:
                del in_progress[old.name]

    def adopt(self, node: str, updating: bool, now: float) -> None:
        """Takes up a node that an earlier process had cordoned."""
        entry = self.state.start(node, False, now)
        if node in self.simulator.cluster.all(Node):
            self._cordon(entry, {pod.key for pod in self.simulator.alone(node).pinned})
        if updating:
            entry.phase = Phase.UPDATING

    def eviction_refused(self, pod: Pod, now: float) -> None:
        self.simulator.pdbs.not_evicted(pod.key)
        self._refused_until = {key: until for key, until in self._refused_until.items() if until > now}
        self._refused_until[pod.key] = now + _EVICTION_RETRY_SECONDS

    def not_empty(self, node: str) -> None:
        """Answers an Update: a pod has arrived that the cluster did not show yet."""
        self.state.in_progress[node].phase = Phase.DRAINING

    def put_back(self, node: str) -> None:
        """The node goes back among those that are left, and rests until another has finished."""
        if entry := self.state.in_progress.pop(node, None):
            if node in self.simulator.cluster.all(Node):
                self.state.left[node] = entry.pool
            self._backed_off.add(node)

    def drop(self, node: str) -> None:
        """Its update failed, so it takes no further part, but keeps its slot."""
        self.state.failed[node] = self.state.in_progress.pop(node).pool

    def try_all_again(self) -> None:
        self._backed_off.clear()

    def provisioned(self, node: str, now: float) -> None:
        entry = self.state.in_progress[node]
        entry.phase, entry.since, entry.last_progress = Phase.DRAINING, now, now

    def updated(self, node: str, successor: str | None = None) -> None:
        pool = self.state.in_progress.pop(node).pool
        if successor and successor not in pool.members:
            pool.members.append(successor)
        self.state.updated.append(node)
        self._backed_off = {name for name in self._backed_off if self.rolled_back[name] >= _MOST_TRIES}

    def step(self, now: float, most_starts: int | None = None) -> list[Instruction]:
        """Call it after any event, and again once its instructions are carried out, until it gives none."""
        state = self.state
        if not self._steered:
            self._steered = True
            return [SoftTaint(name) for name in state.left] or self.step(now, most_starts)
        draining = [entry for entry in state.in_progress.values() if entry.phase is Phase.DRAINING]
        instructions = [each for entry in draining for each in self._advance(entry, now)]
        return instructions or (self._start_more(now, most_starts) if most_starts != 0 else [])

    def wake_at(self, now: float) -> float | None:
        """The next time at which a step could differ with no event before it."""
        draining = (entry for entry in self.state.in_progress.values() if entry.phase is Phase.DRAINING)
        return min((time for entry in draining for time in self._deadlines(entry) if time > now), default=None)

    def _deadlines(self, entry: NodeInProgress) -> list[float]:
        if vendor := self.profile.vendor:
            waits = (vendor.degraded_after, vendor.forces_after, vendor.fails_after)
            return [entry.since + wait for wait in waits if wait is not None]
        pods = entry.drain.remaining() if entry.drain else ()
        stopping = max((grace(pod) for pod in pods if pod.terminating), default=0)
        return [entry.trial_until or entry.last_progress + stopping + self.settings.times.drain_timeout]

    def _start_more(self, now: float, most: int | None) -> list[Instruction]:
        stopped = {name for pool in self.failed_pools for name in pool.targets}
        picker = Picker(self.simulator, self.state, self.profile, self.settings)
        instructions: list[Instruction] = []
        for start in picker.pick(self._ranking, self._backed_off | stopped)[:most]:
            entry = self.state.start(start.node, start.surges, now)
            instructions.append(Provision(start.node) if start.surges else self._cordon(entry, start.pinned))
        return instructions if self.state.in_progress or not self.settings.times.trial_cordon else self._try_one(now)

    def _try_one(self, now: float) -> list[Instruction]:
        """Some operators release a budget only once the node is cordoned."""
        slots = self.state.free_slots()
        for node, pool in sorted(self.state.left.items()):
            if node not in self._tried and slots.open(pool):
                codes = {reason.code for reason in self.simulator.blockers(node, self.settings, pool)}
                if codes == {"budget-allows-nothing"}:
                    self._tried.add(node)
                    entry = self.state.start(node, False, now)
                    entry.trial_until = now + self.settings.times.trial_cordon
                    return [self._cordon(entry, {pod.key for pod in self.simulator.alone(node).pinned})]
        return []

    def _cordon(self, entry: NodeInProgress, pinned: set[str]) -> Cordon:
        entry.drain = Drain(
            self.simulator.cluster, self.simulator.pdbs, entry.node, pinned, self.profile.vendor is None
        )
        return Cordon(entry.node)

    def _advance(self, entry: NodeInProgress, now: float) -> list[Instruction]:
        if entry.drain is None:
            return [self._cordon(entry, set())]
        if not entry.drain.remaining():
            entry.phase, entry.degraded = Phase.UPDATING, False
            return [Update(entry.node, entry.surges)]
        if entry.trial_until is not None:
            if not self.simulator.can_begin(entry.node, Counter()):
                return self._roll_back(entry.node) if now >= entry.trial_until else []
            entry.trial_until = None

        def is_spared(pod: Pod) -> bool:
            return self._refused_until.get(pod.key, now) > now or self.simulator.is_spared(pod)

        if entry.pool not in self.failed_pools and (going := entry.drain.evict(is_spared)):
            for pod in going:
                self.simulator.evicted(pod)
            return [Evict(pod) for pod in going]
        if self.profile.vendor:
            return self._as_vendor_would(entry, entry.drain, self.profile.vendor, now)
        return self._roll_back(entry.node) if now >= self._deadlines(entry)[0] else []

    def _roll_back(self, node: str) -> list[Instruction]:
        drain = self.state.in_progress[node].drain
        staying = [pod.key for pod in drain.remaining()] if drain else []
        self.put_back(node)
        self.rolled_back[node] += 1
        self.stuck_on[node] = staying
        return [RollBack(node)]

    def _as_vendor_would(self, entry: NodeInProgress, drain: Drain, vendor: Vendor, now: float) -> list[Instruction]:
        def passed(wait: float | None) -> bool:
            return wait is not None and now >= entry.since + wait

        entry.degraded = passed(vendor.degraded_after)
        if passed(vendor.fails_after):
            self.failed_pools.add(entry.pool)
        return [Evict(drain.take(pod), forced=True) for pod in (drain.staying() if passed(vendor.forces_after) else ())]
