"""Tracks requested nodes. If one fails or is late, its request is cancelled and its group is backed off."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from berth.autoscaler.orders import CancelRequests, Orders
from berth.autoscaler.timers import Timers
from berth.config.autoscaler import AutoscalerSettings
from berth.kube.duration import format_duration
from berth.kube.objects.node import Node
from berth.kube.objects.node_group import BackOff
from berth.nodegroups.group import Group
from berth.nodegroups.provider import Instance, ProvidedGroup
from berth.reason import Reason

_LONGEST_BACK_OFF = 6  # times the first
_UNCREATED = "request with no instance"


class ProvisioningTracker:
    def __init__(self, settings: AutoscalerSettings) -> None:
        self._settings = settings
        self._timers: defaultdict[str, Timers] = defaultdict(Timers)  # by group
        self._failures: defaultdict[str, set[str]] = defaultdict(set)  # by group, those already counted
        self.back_offs: dict[str, BackOff | None] = {}

    def review(self, group: Group, booting: Collection[str], now: datetime, orders: Orders) -> Group:
        """Returns the group without the upcoming nodes that are overdue, and orders their requests cancelled."""
        provided, own = group.provided, group.options.provision_timeout
        timeout = self._settings.provision_timeout if own is None else own
        unregistered = provided.unregistered_instances if provided else []
        starting = [node for node in group.staying if node.name in booting or self._died_booting(group, node)]
        uncreated = max(len(group.upcoming) - sum(not each.failure for each in unregistered), 0)
        # Each request that has no instance yet has its own timer.
        subjects = [each.ref for each in unregistered] + [node.ref for node in starting]
        subjects += [f"{_UNCREATED} {number}" for number in range(uncreated)]
        late = {subject for subject, age in self._timers[group.name].ages(subjects, now).items() if age >= timeout}
        failed = [each for each in unregistered if each.failure or each.ref in late]
        never_created = sum(subject.startswith(_UNCREATED) for subject in late)
        group = group.without_overdue(failed, never_created, (node.name for node in starting if node.ref in late))
        if group.scaling_blocker or provided is None:
            return group
        # An instance that has ever had a node may be running pods, here under another ID or in another cluster.
        failed = [each for each in failed if not each.has_had_node]
        in_time = f"within {format_duration(timeout)}"
        causes = {each.ref: f"{each.ref}: {each.failure or f'it had no node {in_time}'}" for each in failed}
        causes |= {name: f"node {name} did not finish booting {in_time}" for name in sorted(group.boot_timed_out)}
        causes |= {_UNCREATED: f"no {provided.instance_kind} was made {in_time}"} if never_created else {}
        if new := [cause for subject, cause in causes.items() if subject not in self._failures[group.name]]:
            self.back_off(group.name, new[0], now)
        self._failures[group.name] = set(causes)
        if causes and provided.lists_instances and not provided.has_requested_deletions:
            _cancel(group, provided, failed, never_created, next(iter(causes.values())), orders)
        return group

    def keep_only(self, groups: set[str]) -> None:
        """Forgets the other groups. One that comes back has its backoff in its NodeGroup's status."""
        for by_group in (self._timers, self._failures, self.back_offs):
            for name in by_group.keys() - groups:
                del by_group[name]

    def _died_booting(self, group: Group, node: Node) -> bool:
        """Such a node takes no pods, but its timer runs on, so that it is removed and its group backed off."""
        since = self._timers[group.name].since.get(node.ref)
        return node.is_unreachable and since is not None and node.is_young(since)

    def back_off(self, group: str, cause: str, now: datetime) -> None:
        last = self.back_offs.get(group)
        if last is None or last.until <= now:
            failures = last.failures + 1 if last else 1
            seconds = self._settings.back_off * min(2 ** min(failures - 1, 10), _LONGEST_BACK_OFF)
            self.back_offs[group] = BackOff(now + timedelta(seconds=seconds), failures, cause[:500])

    def back_off_reason(self, group: Group, now: datetime) -> Reason | None:
        """Why the group may not grow, while it is backed off. A backoff that ended long ago is forgotten."""
        last, longest = self.back_offs.get(group.name), self._settings.back_off * _LONGEST_BACK_OFF
        if last and (now - last.until).total_seconds() > longest + self._settings.provision_timeout:
            self.back_offs[group.name] = None
        elif last and now < last.until:
            message = f"group {group.name} is backed off until {last.until:%H:%M:%S} UTC: {last.cause}"
            return Reason("group-backed-off", message, group.ref)
        return None


def _cancel(
    group: Group, provided: ProvidedGroup, failed: list[Instance], never_created: int, why: str, orders: Orders
) -> None:
    """Requests with no instance go first, and failed instances in a later step. The group keeps its minimum size."""
    uncreated = provided.target_size - len(provided.counted_instances)
    spare = provided.target_size - max(group.spec.min_size, len(group.staying))
    if (count := min(never_created, uncreated, spare)) > 0:
        orders.cancel_requests.append(CancelRequests(group, [], count, why))
    elif failed and spare > 0 and provided.is_steady and provided.would_delete_only(provided.unregistered_instances):
        orders.cancel_requests.append(CancelRequests(group, failed[:spare], 0, why))
