"""Writes a pod's shared limits to its cgroup, as far as that is safe now."""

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
    """Writes the limits, and reports what was written and what failed.

    One resource's failure does not stop the other.
    """
    result, properties = Enforcement(), Limits()
    for resource, limit in limits.items():
        try:
            properties |= (_limit_cpu if resource == "cpu" else _limit_memory)(cgroup, limit, result)
        except (OSError, ValueError) as error:
            result.problems[f"{resource}-write"] = f"the {resource} limit could not be written: {error}"
    try:
        if cgroup.unit and properties and systemd.set_properties(cgroup.unit, properties):
            result.written.append("systemd")
    except OSError as error:
        result.problems["systemd"] = f"systemd may undo the limits, since {cgroup.unit} could not be set: {error}"
    return result


def _limit_cpu(cgroup: PodCgroup, millicores: int | None, result: Enforcement) -> Limits:
    """Sets the CPU quota, and returns the matching properties for the systemd unit."""
    (current, period), wanted, per_second = cgroup.bandwidth(), None, None
    if millicores is not None:
        own, below = _for_driver(cgroup, quota(millicores, period), period), cgroup.largest_quota_below()
        if below > own:
            result.problems["child-quota"] = (
                "a container's own CPU quota is above the shared limit, so the pod's is too"
            )
        wanted = _for_driver(cgroup, max(own, below), period)
        per_second = -(-wanted * _SECOND // period)
    if current != wanted:
        cgroup.set_quota(wanted)
        result.written.append("cpu")
    return {"CPUQuotaPerSecUSec": per_second}


def _for_driver(cgroup: PodCgroup, micros: int, period: int) -> int:
    """Rounds a quota up to a whole percent under systemd. Rounding down would leave a container's above the pod's."""
    step = max(period * _PERCENT // _SECOND, 1) if cgroup.unit else 1
    return -(-micros // step) * step


def _limit_memory(cgroup: PodCgroup, limit: int | None, result: Enforcement) -> Limits:
    current = cgroup.memory_limit()
    if not same_pages(current, limit):
        if limit is not None and (current is None or limit < current) and cgroup.memory_in_use() > limit:
            shared = format_amount("memory", limit)
            result.problems["memory-in-use"] = (
                f"it uses more memory than its shared limit of {shared}, which is set once it uses less"
            )
            return {}
        cgroup.set_memory_limit(limit)
        result.written.append("memory")
    return {cgroup.memory_property: limit}
