"""Decides where every instance of every workload goes. What is decided stays so, unless its policy allows failover."""

from contextlib import ExitStack
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from berth.fleet.capacity import typed_manifests
from berth.fleet.cause import Cause, RefusedError
from berth.fleet.chooser import Chooser
from berth.fleet.geography import Geography
from berth.fleet.hub import Hub
from berth.fleet.locate import Located, Locator
from berth.fleet.members import Member
from berth.fleet.rules import DataRules, Fleet, PolicyRules
from berth.fleet.search import Search, WorkloadDecision
from berth.fleet.stack import Stack, look_up
from berth.kube.duration import parse_duration
from berth.kube.objects.fleet import Decision, FleetWorkload, LocationTable, Region
from berth.kube.objects.meta import KubeObject


def geography_of(hub: Hub) -> Geography:
    return Geography(entry for _, table in sorted(hub.all(LocationTable).items()) for entry in table.spec.regions)


def decide(
    hub: Hub, geography: Geography, members: dict[str, Member], now: datetime, hold: Cause | None = None
) -> list[WorkloadDecision]:
    """Oldest workload first. With `hold`, nothing new is decided. Leaves the members' states as they are."""
    fleet, locator = Fleet(list(members.values()), geography, hub.all(Region)), Locator(hub, geography, members)
    workloads = sorted(hub.all(FleetWorkload).values(), key=lambda each: (each.created, each.key))
    outcomes = [_as_it_stands(look_up(hub, geography, locator, workload)) for workload in workloads]
    with ExitStack() as undo:
        placer = _Placer(fleet, Chooser(fleet, undo), now, hold)
        for outcome in outcomes:
            for decision in outcome.decisions.values():
                placer.chooser.count(decision.cluster_name, partial(_promised, outcome.stack, decision))
        for outcome in outcomes:
            placer.place(outcome)
    return outcomes


def _as_it_stands(stack: Stack) -> WorkloadDecision:
    earlier = stack.hub.decisions.get(stack.workload.key)
    if earlier is None:
        return WorkloadDecision(stack, {}, [])
    kept = {
        each.ordinal: each
        for each in earlier.status.decisions
        if each.ordinal < stack.replicas and not each.leaving_since
    }
    return WorkloadDecision(stack, kept, [each for each in earlier.status.leaving if each.ordinal in kept])


def _promised(stack: Stack, decision: Decision) -> list[KubeObject]:
    try:
        return typed_manifests(stack.render(decision)[0])
    except RefusedError:
        return []


class _Placer:
    def __init__(self, fleet: Fleet, chooser: Chooser, now: datetime, hold: Cause | None) -> None:
        self._fleet, self.chooser, self._now, self._hold = fleet, chooser, now, hold
        self._policies: dict[str, PolicyRules] = {}
        self._data_rules: dict[tuple[str, tuple[Located, ...]], DataRules] = {}

    def place(self, outcome: WorkloadDecision) -> None:
        stack, missing = (
            outcome.stack,
            [each for each in range(outcome.stack.replicas) if each not in outcome.decisions],
        )
        if stack.policy is None:
            causes = [stack.refusal] if stack.refusal else []
            outcome.pending = dict.fromkeys(missing, causes)
            outcome.notes += [(None, cause._replace(code="rule-broken")) for cause in causes if outcome.decisions]
            return
        name, data = stack.workload.spec.policy_name, tuple(each for found in stack.findings for each in found.located)
        if (policy := self._policies.get(name)) is None:
            policy = self._policies[name] = PolicyRules(self._fleet, stack.policy)
        if (rules := self._data_rules.get((name, data))) is None:
            rules = self._data_rules[name, data] = DataRules(policy, data)
        waits = [found.cause for found in stack.findings if found.cause]
        outcome.notes += [(None, rules.narrowing)] if rules.narrowing and not waits else []
        waits = waits or [each for each in (rules.conflict, self._hold) if each]
        search = Search(self._fleet, self.chooser, outcome, policy, rules)
        for decision in list(outcome.decisions.values()):
            self._review(outcome, decision, search, waits)
        for ordinal in missing:
            if causes := waits or search.place(ordinal):
                outcome.pending[ordinal] = causes
        for ordinal, decision in outcome.decisions.items() if rules.is_preferred else ():
            if (row := self._fleet.row.get(decision.cluster_name)) is not None and not rules.beside[0][row]:
                public = "it is not beside its data, which its policy only prefers"
                outcome.notes.append(
                    (ordinal, Cause("placed-nearest", public, f"{public}: it is on {decision.cluster_name}"))
                )

    def _review(self, outcome: WorkloadDecision, decision: Decision, search: Search, waits: list[Cause]) -> None:
        ordinal, row = decision.ordinal, self._fleet.row.get(decision.cluster_name)
        member, failover = None if row is None else self._fleet.members[row], search.policy.spec.failover
        if row is not None and (broken := search.broken_rule(decision, row)):
            public = "it breaks a rule that has changed since it was placed"
            said = f"{public}: cluster {decision.cluster_name} is {broken.private}"
            outcome.notes.append((ordinal, Cause("rule-broken", public, said)))
        if member and not member.trouble:
            return
        trouble = member.trouble if member else "it is no longer a member"
        said = f"cluster {decision.cluster_name} is not available: {trouble}"
        since = member.down_since if member else outcome.stack.hub.absent_since.get(decision.cluster_name)
        if failover.enabled and since and (self._now - since).total_seconds() >= parse_duration(failover.after):
            if not (causes := waits or search.place(ordinal, decision)):
                successor = outcome.decisions[ordinal].cluster_name
                outcome.leaving = [
                    each for each in outcome.leaving if (each.ordinal, each.cluster_name) != (ordinal, successor)
                ]
                outcome.leaving.append(replace(decision, leaving_since=self._now))
                return
            said += f", and it cannot fail over: {causes[-1].message}"
        outcome.notes.append((ordinal, Cause("cluster-unavailable", "its cluster is not available", said)))
