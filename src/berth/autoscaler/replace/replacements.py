"""Takes one replacement from the request for a node to the drain of the old one. An annotation on that holds it all."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from berth.autoscaler.orders import EndReplacement, Increase, NodeRequest, Orders, StartReplacement
from berth.autoscaler.replace.cheaper import Cheaper, CheaperNodes, replaceable
from berth.autoscaler.scale_down.result import ScaleDownPlan
from berth.autoscaler.timers import Timers
from berth.cluster.state import Cluster
from berth.config.autoscaler import AutoscalerSettings
from berth.disruption.policy import EvictionPolicy
from berth.kube.duration import format_duration
from berth.kube.objects.meta import Timestamp
from berth.kube.objects.node import Node
from berth.kube.well_known import REPLACING, is_owned_by_autoscaler
from berth.nodegroups.group import Group
from berth.nodegroups.template import Template
from berth.reason import Reason

_SEARCH_SECONDS = 60
_NODES_A_SEARCH = 10
_WRITE_SECONDS = 60  # the longest that an API server works on one
_BACK_OFF = 3  # times the unneeded time, doubling with each failure
_MOST_DOUBLINGS = 6


class _Record(msgspec.Struct):
    group: str  # of the new node
    since: Timestamp
    after: Timestamp | None = None  # when the group's newest node was created then, by the API server's clock


class _InProgress(NamedTuple):
    old: Node
    new: list[Node]  # any of these may be the one that was requested
    is_ready: bool


class Replacements:
    """Call `review` at the start of each step, and `begin` at its end, both outside any what-if."""

    def __init__(self, cluster: Cluster, settings: AutoscalerSettings, policy: EvictionPolicy) -> None:
        self._cluster, self._settings, self._policy = cluster, settings, policy
        self._current: _InProgress | None = None
        self._is_busy = False
        self._undrained_for, self._cheaper_for = Timers(), Timers()
        self._next_search: datetime | None = None
        self._searched: set[str] = set()
        self._failures: Counter[str] = Counter()  # by node
        self._backoff_until: dict[str, datetime] = {}

    @property
    def due(self) -> list[str]:
        """The old node, once its replacement is ready. It has waited already, so scale-down drains it first."""
        return [self._current.old.name] if self._current and self._current.is_ready else []

    @property
    def needed(self) -> dict[str, Reason]:
        """The new node until the old one has gone, and the old one until the new one is ready."""
        if (current := self._current) is None:
            return {}
        reason = Reason("node-needed", f"node {current.old.name} is being replaced", current.old.ref)
        return {node.name: reason for node in (*current.new, *[current.old] * (not current.is_ready))}

    def review(
        self, groups: list[Group], booting: Collection[str], given_up: Collection[str], now: datetime, orders: Orders
    ) -> None:
        """Reads how the replacement stands, and ends it if it has failed. `given_up` are nodes whose drain was."""
        self._forget_gone_nodes()
        marked = [node for node in self._cluster.all(Node).values() if REPLACING in node.metadata.annotations]
        self._current, self._is_busy = None, bool(marked)
        staying = [
            node for node in marked if not (node.name in orders.being_deleted or node.metadata.deletion_timestamp)
        ]
        for node in sorted(staying, key=lambda node: node.name):
            why = "another node is being replaced" if self._current else self._follow(node, groups, booting, now)
            if why := why or ("its drain was given up" if node.name in given_up else None):
                self._give_up(node, why, now, orders)
        undrained = [name for name in self.due if not is_owned_by_autoscaler(self._cluster.all(Node)[name])]
        longest = max(self._settings.unneeded_time, _WRITE_SECONDS)
        for name, age in self._undrained_for.ages(undrained, now).items():
            if age >= longest:
                why = f"it could not be drained within {format_duration(longest)} of the new node"
                self._give_up(self._cluster.all(Node)[name], why, now, orders)

    def begin(
        self,
        groups: list[Group],
        templates: list[Template],
        scale_down_plan: ScaleDownPlan,
        is_at_rest: bool,
        now: datetime,
        orders: Orders,
    ) -> None:
        """Requests a cheaper node for one that could have been replaced all through the unneeded time.

        `templates` are those of the groups that may grow. `is_at_rest` says that no node is coming or going.
        """
        if self._is_busy or not is_at_rest:
            self._cheaper_for.ages((), now)
            return
        if self._next_search and now < self._next_search:
            return
        found, wait = self._search(groups, templates, scale_down_plan, now), float(_SEARCH_SECONDS)
        for age in self._cheaper_for.ages([found.node] if found else (), now).values():
            wait = min(wait, self._settings.unneeded_time - age)
        self._next_search = now + timedelta(seconds=max(wait, 0))
        if found and wait <= 0:
            self._cheaper_for.ages((), now)
            orders.start_replacement = self._start(found, now)
        elif found:
            orders.wake_by(self._next_search)

    def _forget_gone_nodes(self) -> None:
        nodes = self._cluster.all(Node)
        self._searched = {name for name in self._searched if name in nodes}
        for name in [name for name in self._failures if name not in nodes]:
            del self._failures[name], self._backoff_until[name]

    def _search(
        self, groups: list[Group], templates: list[Template], scale_down_plan: ScaleDownPlan, now: datetime
    ) -> Cheaper | None:
        """Tries the node that is being timed, and then a few that have not had their turn."""
        prices = replaceable(self._cluster, scale_down_plan)
        names = [name for name in prices if self._backoff_until.get(name, now) <= now]
        if self._searched.issuperset(names):
            self._searched.clear()
        timed = [name for name in names if name in self._cheaper_for.since]
        names = [*timed, *(name for name in names if name not in self._searched and name not in timed)]
        if not names:
            return None
        cheaper = CheaperNodes(self._cluster, groups, templates, self._settings.caps, self._policy, now)
        for name in names[:_NODES_A_SEARCH]:
            self._searched.add(name)
            for found in cheaper.of(name, scale_down_plan.groups[name], prices[name], self._settings.least_saving):
                return found
        return None

    def _start(self, found: Cheaper, now: datetime) -> StartReplacement:
        template, group = found.template, found.template.group
        record = _Record(group.name, now, max((node.created for node in group.members), default=None))
        why = f"To replace node {found.node}, for {template.price_per_hour:g} an hour instead of {found.price:g}."
        increase = Increase(group, [NodeRequest(template.offering, [])], why)
        return StartReplacement(self._cluster.all(Node)[found.node], msgspec.json.encode(record).decode(), increase)

    def _follow(self, old: Node, groups: list[Group], booting: Collection[str], now: datetime) -> str | None:
        """Makes this the replacement in progress, or returns why it cannot go on."""
        settings = self._settings
        try:
            record = msgspec.json.decode(old.metadata.annotations[REPLACING], type=_Record)
        except msgspec.DecodeError:
            return f"its annotation {REPLACING} cannot be read"
        if not (settings.replaces and settings.shrinks):
            return "replacing nodes is turned off"
        if (group := next((each for each in groups if each.name == record.group), None)) is None:
            return f"group {record.group} is gone"
        new = [node for node in group.staying if record.after is None or node.created > record.after]
        is_ready = any(not (node.name in booting or node.is_unready or node.spec.unschedulable) for node in new)
        age, own = (now - record.since).total_seconds(), group.options.provision_timeout
        timeout = settings.provision_timeout if own is None else own
        if not (new or group.upcoming) and age >= _WRITE_SECONDS:
            return f"group {group.name} has no node on its way"
        if not is_ready and abs(age) >= timeout:
            return f"no new node of group {group.name} was ready within {format_duration(timeout)}"
        # A group that chooses the type may deliver another than the one that was priced.
        price = next((each.price_of(old) for each in groups if old.name in each.instances), None)
        if is_ready and price and all((group.price_of(node) or 0) >= price for node in new):
            return f"the new node of group {group.name} costs no less"
        self._current = _InProgress(old, new, is_ready)
        return None

    def _give_up(self, node: Node, why: str, now: datetime, orders: Orders) -> None:
        """The old node stays. Scale-down removes the new one, if that came and is not needed."""
        if self._current and self._current.old is node:
            self._current = None
        if self._backoff_until.get(node.name, now) <= now:
            seconds = max(self._settings.unneeded_time, _WRITE_SECONDS) * _BACK_OFF
            seconds *= 2 ** min(self._failures[node.name], _MOST_DOUBLINGS)
            self._backoff_until[node.name] = now + timedelta(seconds=seconds)
            self._failures[node.name] += 1
        orders.end_replacement.append(EndReplacement(node, why))
