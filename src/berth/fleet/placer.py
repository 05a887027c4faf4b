"""Chooses a cluster for every instance of every FleetWorkload.

A decision stands until `berth.fleet.moves` finds a reason to change it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import ExitStack
from datetime import datetime
from functools import cache, partial

from berth.cluster.index.memo import Memo
from berth.fleet.capacity import may_use_capacity, typed_manifests
from berth.fleet.cause import Cause, RefusedError
from berth.fleet.chooser import Chooser
from berth.fleet.geography import Geography
from berth.fleet.hub import Hub
from berth.fleet.locate import Locator
from berth.fleet.members import Member
from berth.fleet.moves import MoveLimit, Mover, planned_starts
from berth.fleet.resolved import ResolvedWorkload, resolve_workload
from berth.fleet.rules import DataRules, Fleet, PolicyRules
from berth.fleet.search import Search, WorkloadDecision
from berth.kube.objects.fleet import Decision, FleetWorkload, LocationTable, Region
from berth.kube.objects.meta import KubeObject
from berth.kube.unreadable import not_understood


def geography_of(hub: Hub) -> Geography:
    return Geography(entry for _, table in sorted(hub.all(LocationTable).items()) for entry in table.spec.regions)


def decide(
    hub: Hub,
    geography: Geography,
    members: dict[str, Member],
    now: datetime,
    pause_cause: Cause | None = None,
    *,
    limits_moves: bool = True,
    explained: Collection[str] = (),
) -> list[WorkloadDecision]:
    """Places the instances, oldest workload first, and leaves the members' states unchanged.

    With `pause_cause`, it makes no new decision, and gives that as the reason. The hub's deferred workloads have no
    outcome, but their earlier decisions count against the members. Each outcome says why the members in `explained`
    were not chosen.
    """
    fleet, locator = Fleet(list(members.values()), geography, hub.all(Region)), Locator(hub, geography, members)
    workloads = sorted(hub.all(FleetWorkload).values(), key=lambda each: (each.created, each.key))
    outcomes = []
    for table in (*hub.all(Region).values(), *hub.all(LocationTable).values()):
        if reason := not_understood(table):  # a decision is final, so none is made on a guess
            pause_cause = Cause(reason.code, "Berth does not understand the hub's locations", reason.message)
    with ExitStack() as undo:
        placer = _Placer(fleet, Chooser(fleet, undo), now, pause_cause, limits_moves)
        for workload in workloads:
            kept, resolved = (
                _kept_decisions(hub, workload),
                cache(partial(resolve_workload, hub, geography, locator, workload)),
            )
            _count(placer.chooser, workload, kept, resolved)
            placer.instances[workload.spec.policy_name].update(each.region for each in kept.values())
            stored = hub.decisions[workload.key].status.leaving if kept else ()
            leaving = [each for each in stored if each.ordinal in kept]
            placer.move_starts[workload.spec.policy_name] += planned_starts(leaving).values()
            if workload.key not in hub.deferred:
                outcomes.append(WorkloadDecision(resolved(), kept, leaving, explained=tuple(explained)))
        for outcome in outcomes:
            placer.place(outcome)
    return outcomes


def _kept_decisions(hub: Hub, workload: FleetWorkload) -> dict[int, Decision]:
    earlier, replicas = hub.decisions.get(workload.key), workload.wanted_instances
    decisions = earlier.status.decisions if earlier else ()
    return {each.ordinal: each for each in decisions if each.ordinal < replicas and not each.leaving_since}


def _count(
    chooser: Chooser, workload: FleetWorkload, kept: dict[int, Decision], resolved: Callable[[], ResolvedWorkload]
) -> None:
    by_cluster, uses_capacity = defaultdict(list), may_use_capacity(workload.spec.manifests)
    for decision in kept.values():
        by_cluster[decision.cluster_name].append(decision)
    for cluster, decisions in by_cluster.items():
        objects = (_objects_of(resolved(), each) for each in (decisions if uses_capacity else ()))
        chooser.count(cluster, len(decisions), objects)


def _objects_of(resolved: ResolvedWorkload, decision: Decision) -> list[KubeObject]:
    try:
        return typed_manifests(resolved.render(decision)[0])
    except RefusedError:
        return []


class _Placer:
    def __init__(
        self, fleet: Fleet, chooser: Chooser, now: datetime, pause_cause: Cause | None, limits_moves: bool
    ) -> None:
        self._fleet, self.chooser, self._now, self._pause_cause = fleet, chooser, now, pause_cause
        self._policies: dict[str, PolicyRules] = {}
        self._data_rules = Memo(256)  # each has arrays as long as the fleet, and few workloads share their data
        self.instances: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by policy, and then by Region
        self.move_starts: defaultdict[str, list[datetime]] = defaultdict(list)  # by policy
        self._limits_moves, self._limits = limits_moves, dict[str, MoveLimit]()

    def place(self, outcome: WorkloadDecision) -> None:
        resolved, missing = (
            outcome.resolved,
            [each for each in range(outcome.resolved.replicas) if each not in outcome.decisions],
        )
        if resolved.policy is None:
            causes = [resolved.refusal] if resolved.refusal else []
            outcome.pending = dict.fromkeys(missing, causes)
            outcome.notes += [(None, cause._replace(code="rule-broken")) for cause in causes if outcome.decisions]
            return
        name, data = (
            resolved.workload.spec.policy_name,
            tuple(each for found in resolved.findings for each in found.located),
        )
        if (policy := self._policies.get(name)) is None:
            policy = self._policies[name] = PolicyRules(self._fleet, resolved.policy, self.instances[name])
            limit = MoveLimit.of(resolved.policy, self.move_starts[name], self._now)
            self._limits[name] = limit if self._limits_moves else MoveLimit(math.inf)
        providers = resolved.claim_providers
        rules = self._data_rules((name, data, providers), lambda: DataRules(policy, data, providers))
        waits = [found.cause for found in resolved.findings if found.cause]
        outcome.notes += [(None, rules.narrowing)] if rules.narrowing and not waits else []
        waits = waits or [each for each in (rules.conflict, self._pause_cause) if each]
        search = Search(self._fleet, self.chooser, outcome, policy, rules)
        breach = policy.data_outside_residency(resolved.findings)
        Mover(search, outcome, self._limits[name], waits, self._now).review(breach)
        for decision in outcome.decisions.values():
            search.explain_placed(decision)
        # Data that breaks the residency rule stops new instances. Those that run may still fail over.
        if breach:
            waits = [breach]
            outcome.notes += [(None, breach._replace(code="rule-broken"))] if outcome.decisions else []
        for ordinal in missing:
            if causes := waits or search.place(ordinal):
                outcome.pending[ordinal] = causes
        for ordinal, decision in outcome.decisions.items() if rules.is_preferred else ():
            if (row := self._fleet.row.get(decision.cluster_name)) is not None and not rules.beside[0][row]:
                public = "it is not colocated with its data, which its policy only prefers"
                outcome.notes.append(
                    (ordinal, Cause("placed-nearest", public, f"{public}: it is on {decision.cluster_name}"))
                )
