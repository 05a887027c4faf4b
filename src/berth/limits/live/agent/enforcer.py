"""Brings one pod's cgroup to its budget, as far as that is safe now."""

from dataclasses import dataclass, field

from berth.kube.quantity import format_amount
from berth.limits.cgroup_values import quota
from berth.limits.live.agent.cgroups import PodCgroup, same_pages
from berth.limits.live.agent.systemd import Systemd

_SECOND = 1_000_000
_PERCENT = 10_000  # of a CPU, in microseconds a second

Limits = dict[str, int | None]  # in millicores and bytes, where None lifts the limit


@dataclass
class Enforcement:
    written: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by cause


def enforce(cgroup: PodCgroup, limits: Limits, systemd: Systemd) -> Enforcement:
    """A failure with one resource does not stop the other."""
    outcome, properties = Enforcement(), Limits()
    for resource, limit in limits.items():
        try:
            properties |= (_limit_cpu if resource == "cpu" else _limit_memory)(cgroup, limit, outcome)
        except (OSError, ValueError) as error:
            outcome.problems[f"{resource}-write"] = f"the {resource} limit could not be written: {error}"
    try:
        if cgroup.unit and properties and systemd.keep_in_step(cgroup.unit, properties):
            outcome.written.append("systemd")
    except OSError as error:
        outcome.problems["systemd"] = f"systemd may undo the limits, since {cgroup.unit} could not be set: {error}"
    return outcome


def _limit_cpu(cgroup: PodCgroup, millicores: int | None, outcome: Enforcement) -> Limits:
    """Returns the unit's properties to match."""
    (current, period), wanted, per_second = cgroup.bandwidth(), None, None
    if millicores is not None:
        own, below = _for_driver(cgroup, quota(millicores, period), period), cgroup.largest_quota_below()
        if below > own:
            outcome.problems["child-quota"] = "the CPU limit is above the budget, since a container's own quota is"
        wanted = _for_driver(cgroup, max(own, below), period)
        per_second = -(-wanted * _SECOND // period)
    if current != wanted:
        cgroup.set_quota(wanted)
        outcome.written.append("cpu")
    return {"CPUQuotaPerSecUSec": per_second}


def _for_driver(cgroup: PodCgroup, micros: int, period: int) -> int:
    """systemd keeps whole percents, and rounding down would leave a container's quota above the pod's."""
    step = max(period * _PERCENT // _SECOND, 1) if cgroup.unit else 1
    return -(-micros // step) * step


def _limit_memory(cgroup: PodCgroup, limit: int | None, outcome: Enforcement) -> Limits:
    current = cgroup.memory_limit()
    if not same_pages(current, limit):
        if limit is not None and (current is None or limit < current) and cgroup.memory_in_use() > limit:
            budget = format_amount("memory", limit)
            outcome.problems["memory-in-use"] = (
                f"it uses more memory than its budget of {budget}, which is set once it uses less"
            )
            return {}
        cgroup.set_memory_limit(limit)
        outcome.written.append("memory")
    return {cgroup.memory_property: limit}
