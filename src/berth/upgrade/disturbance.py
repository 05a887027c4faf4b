"""What a rollout stores about the workloads that it has disturbed. Times are seconds since it began."""

from msgspec import Struct

from berth.disruption.eviction_harm import Harm
from berth.upgrade.result import DisturbedWorkload


class Eviction(Struct, rename="camel", omit_defaults=True, gc=False):
    """All that counting an eviction needs, since the pod may be gone before a process sees it go."""

    workload: str
    harm: Harm
    uid: str
    at: float
    replicas: int
    ready_before: int
    ready_after: int
    job: str = ""
    job_failures: int = 0
    fails_job: bool | None = False
    fix: str | None = None


class Disturbance(Struct, rename="camel", omit_defaults=True):
    replicas: int
    ready: int  # before its first eviction
    fewest: int
    wanted: int = 0  # the ready pods with which it has recovered; 0 once it has
    missing: int = 0  # of those
    went_down: bool = False
    down_seconds: float = 0  # of the outages that have ended
    down_since: float | None = None
    lost: int = 0
    killed: int = 0
    job_failures: dict[str, int] = {}  # by Job, since a CronJob has several
    fails_job: bool | None = False
    fix: str | None = None


def disturbed_workloads(disturbed: dict[str, Disturbance], now: float, is_over: bool) -> list[DisturbedWorkload]:
    """Outages come first. Once the upgrade `is_over`, a pod that is still missing counts as lost."""
    found = [_as_result(workload, each, now, is_over) for workload, each in disturbed.items()]
    return sorted(found, key=_worst_first)


def worst(disturbed: dict[str, Disturbance], count: int) -> dict[str, Disturbance]:
    disturbed = disturbed.copy()  # the state is encoded in a thread, while watches change it
    return {each.object: disturbed[each.object] for each in disturbed_workloads(disturbed, 0, False)[:count]}


def _as_result(workload: str, own: Disturbance, now: float, is_over: bool) -> DisturbedWorkload:
    since, missing = own.down_since, own.missing if is_over else 0
    result = DisturbedWorkload(
        workload,
        own.replicas,
        own.fewest,
        round(own.down_seconds + (0 if since is None else max(now - since, 0)), 1),
        own.lost + own.killed + missing,
        ready_before=own.ready,
        went_down=own.went_down,
        still_down=since is not None,
        killed_job_pods=own.killed,
        fails_job=own.fails_job,
    )
    if missing:
        result.fix = "See why its replacements do not become ready."
    elif result.is_outage:
        result.fix = own.fix
    return result


def _worst_first(each: DisturbedWorkload) -> tuple[bool, bool, bool, float, int, str]:
    is_lasting = each.still_down or bool(each.fails_job)
    return not each.is_outage, not is_lasting, not each.went_down, -each.down_seconds, -each.lost, each.object
