"""Watches requested nodes. A group that fails to deliver has the request taken back, and is rested."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from berth.autoscaler.orders import Orders, Retire
from berth.autoscaler.timers import Timers
from berth.config.autoscaler import AutoscalerSettings
from berth.kube.duration import format_duration
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.node_group import BackOff
from berth.nodegroups.group import Group
from berth.nodegroups.providers.pool import MachinePool
from berth.reason import Reason

_LONGEST_BACK_OFF = 6  # times the first
_UNMADE = "Machines that are yet to be made"


class ProvisioningTracker:
    def __init__(self, settings: AutoscalerSettings) -> None:
        self._settings = settings
        self._timers: defaultdict[str, Timers] = defaultdict(Timers)  # by group
        self._failures: defaultdict[str, set[str]] = defaultdict(set)  # by group, those already counted
        self.back_offs: dict[str, BackOff | None] = {}

    def review(self, group: Group, booting: Collection[str], now: datetime, orders: Orders) -> None:
        """Takes what is overdue out of the group's `coming`, and fills its `given_up`."""
        pool, own = group.pool, group.options.provision_timeout
        timeout = self._settings.provision_timeout if own is None else own
        registered = {machine.key for machine in group.machines.values()}
        absent = [machine for machine in pool.standing if machine.key not in registered] if pool else []
        starting = [node for node in group.staying if node.name in booting]
        unmade = max(len(group.coming) - sum(not machine.failure for machine in absent), 0)
        # Each further Machine that is missing has its own timer.
        subjects = [each.ref for each in (*absent, *starting)] + [f"{_UNMADE} {number}" for number in range(unmade)]
        late = {subject for subject, age in self._timers[group.name].ages(subjects, now).items() if age >= timeout}
        group.given_up = {node.name for node in starting if node.ref in late}
        failed = [machine for machine in absent if machine.failure or machine.ref in late]
        never_made = sum(subject.startswith(_UNMADE) for subject in late)
        del group.coming[: never_made + sum(not machine.failure for machine in failed)]
        # One that has ever had a node may be at work, here under another ID or in another cluster.
        failed = [machine for machine in failed if not machine.status.node_ref.name]
        if group.hold or pool is None:
            return
        in_time = f"within {format_duration(timeout)}"
        causes = {each.ref: f"{each.ref}: {each.failure or f'it had no node {in_time}'}" for each in failed}
        causes |= {name: f"node {name} did not finish booting {in_time}" for name in sorted(group.given_up)}
        causes |= {_UNMADE: f"no Machine was made {in_time}"} if never_made else {}
        if new := [cause for subject, cause in causes.items() if subject not in self._failures[group.name]]:
            self.back_off(group.name, new[0], now)
        self._failures[group.name] = set(causes)
        if causes and pool.machines_are_known and not pool.marked:
            self._take_back(group, pool, failed, never_made, next(iter(causes.values())), orders)

    def back_off(self, group: str, cause: str, now: datetime) -> None:
        last = self.back_offs.get(group)
        if last is None or last.until <= now:
            failures = last.failures + 1 if last else 1
            seconds = self._settings.back_off * min(2 ** min(failures - 1, 10), _LONGEST_BACK_OFF)
            self.back_offs[group] = BackOff(now + timedelta(seconds=seconds), failures, cause[:500])

    def hold(self, group: Group, now: datetime) -> Reason | None:
        last, longest = self.back_offs.get(group.name), self._settings.back_off * _LONGEST_BACK_OFF
        if last and (now - last.until).total_seconds() > longest + self._settings.provision_timeout:
            self.back_offs[group.name] = None
        elif last and now < last.until:
            message = f"group {group.name} is backed off until {last.until:%H:%M:%S} UTC: {last.cause}"
            return Reason("group-backed-off", message, group.ref)
        return None

    def _take_back(
        self, group: Group, pool: MachinePool, failed: list[BaseMachine], never_made: int, why: str, orders: Orders
    ) -> None:
        # With Machines missing, fewer replicas would delete none of the failed ones; those follow in a later step.
        missing, spare = (
            pool.replicas - len(pool.standing),
            pool.replicas - max(group.spec.min_size, len(group.staying)),
        )
        if missing > 0 and (count := min(never_made, missing, spare)) > 0:
            orders.retire.append(Retire(pool, [], pool.replicas - count, why))
        elif failed and spare > 0 and pool.is_steady:
            orders.retire.append(Retire(pool, failed[:spare], pool.replicas - len(failed[:spare]), why))
