"""One step of the placeholders controller: the cluster, the placeholders and the time in, orders out."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from berth.autoscaler.batch import Batch
from berth.autoscaler.decider import is_considered
from berth.cluster.state import Cluster
from berth.config.placeholders import PlaceholderSettings
from berth.disruption.placeholders import is_expendable
from berth.kube.objects.pod import Pod
from berth.nodegroups.group import find_groups
from berth.placeholders.demand import Demand, find_demand
from berth.placeholders.orders import Cause, Orders
from berth.placeholders.spec import PlaceholderSpec
from berth.reason import Reason

_MOST_DOUBLINGS = 3


def waits_with_volumes(pod: Pod) -> bool:
    """Whether the pod could call for placeholders. One that the guard refuses does too: it shows SchedulerError."""
    return bool(pod.volumes and pod.unscheduled) and pod.needs_node and not is_expendable(pod)


class PlaceholderDecider:
    """Decides which placeholders there should be. Between steps it keeps only timers and backoffs."""

    def __init__(self, cluster: Cluster, settings: PlaceholderSettings) -> None:
        self._cluster, self._settings = cluster, settings
        cluster.startup_taints = settings.startup_taints
        self._batch = Batch(cluster, settings.batch_window)
        self._failures: Counter[str] = Counter()  # by group, in a row
        self._backed_off_until: dict[str, datetime] = {}

    def step(self, placeholders: list[Pod], now: datetime, may_create: bool = True) -> Orders:
        """Decides what to write. `placeholders` are those that exist now, whichever leader made them."""
        existing: defaultdict[PlaceholderSpec, list[Pod]] = defaultdict(list)
        for pod in sorted(placeholders, key=lambda pod: (pod.created, pod.name)):
            existing[PlaceholderSpec.of(pod)].append(pod)
        waiting = [pod for pod in self._cluster.pending.values() if pod.volumes and is_considered(pod, now)]
        closes_at = self._batch.closes_at(waiting, now)
        if not existing and (closes_at or not any(map(waits_with_volumes, waiting))):
            return Orders(wake_at=closes_at)
        demand = self._demand(list(existing), now) if waiting else Demand()
        # Nodes that have reported go on taking these placeholders. More nodes need new ones, which are kept off them.
        done = {spec for spec, pods in existing.items() if not demand.pods or demand.booted[spec] >= len(pods)}
        for spec in done:
            del self._failures[spec.group]
        if existing and done == existing.keys():
            return Orders(withdraw=Cause.NOT_NEEDED, wake_at=now if demand.pods else None)
        if not (existing or demand.would_lose_node or (demand.lacks_slots and demand.new)):
            return Orders()
        timeout = timedelta(seconds=self._settings.timeout)
        ends_at = min((pod.created for pod in placeholders), default=now) + timeout
        if now >= ends_at:
            unmet_since = {spec: existing[spec][demand.booted[spec]].created for spec in existing.keys() - done}
            late = {spec.group for spec, since in unmet_since.items() if now >= since + timeout}
            self.back_off(late, now)
            return Orders(withdraw=Cause.TIMED_OUT if late else Cause.RENEWED, pods=demand.pods, wake_at=now)

        counts = Counter({spec: len(pods) for spec, pods in existing.items()})
        outstanding = counts + Counter({spec: demand.at_pod_limit[spec] for spec in existing}) - demand.supplied
        wanted = demand.supplied + demand.other + _steadied(demand.new, outstanding) - demand.at_pod_limit
        for spec in done:
            del wanted[spec]
        wake_at = now if done else min(closes_at or ends_at, ends_at)
        orders = Orders(new_nodes=demand.new.total() + demand.other.total(), pods=demand.pods, wake_at=wake_at)
        # The oldest stay, since the timeout runs from their creation.
        orders.delete = [pod for spec, pods in existing.items() for pod in pods[wanted[spec] :]]
        if may_create and not closes_at:
            room = self._settings.most - len(placeholders) + len(orders.delete)
            orders.create = _shared_out(wanted - counts, room)
        return orders

    def back_off(self, groups: set[str], now: datetime) -> None:
        """Asks for no node of these groups for a while, which doubles with each failure in a row."""
        for name in groups:
            seconds = self._settings.back_off * 2 ** min(self._failures[name], _MOST_DOUBLINGS)
            self._backed_off_until[name] = now + timedelta(seconds=seconds)
            self._failures[name] += 1

    def _demand(self, asked: list[PlaceholderSpec], now: datetime) -> Demand:
        cluster = self._cluster
        backed_off = Reason("group-backed-off", "its last placeholders failed")
        groups = [
            group.blocked_by(backed_off if now < self._backed_off_until.get(group.name, now) else None)
            for group in find_groups(cluster, None, now)
        ]
        for name in self._backed_off_until.keys() - {group.name for group in groups}:
            if self._backed_off_until[name] <= now:
                del self._backed_off_until[name], self._failures[name]
        with cluster.what_if():
            for pod in [pod for pod in cluster.pending.values() if not is_considered(pod, now)]:
                cluster.delete(Pod, pod.key)
            return find_demand(cluster, groups, asked, now)


def _steadied(planned: Counter[PlaceholderSpec], outstanding: Counter[PlaceholderSpec]) -> Counter[PlaceholderSpec]:
    """As many nodes as are planned, of the kinds that are outstanding as far as possible.

    The outstanding ones may have been bought already. Following each new plan would buy the difference on top.
    """
    more = planned.total() - outstanding.total()
    if more >= 0:
        return outstanding + _shared_out(planned - outstanding, more)
    return outstanding - _shared_out(outstanding - planned, -more)


def _shared_out(counts: Counter[PlaceholderSpec], most: int) -> Counter[PlaceholderSpec]:
    """At most so many of the counted placeholders, taken from each spec in turn."""
    turns = [(turn, spec) for spec, count in counts.items() for turn in range(count)]
    turns.sort(key=lambda each: (each[0], each[1].group, each[1].selector))
    return Counter(spec for _, spec in turns[: max(most, 0)])
