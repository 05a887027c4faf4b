"""A rollout's state as JSON text, in today's version and in every earlier one that was released."""

import msgspec
from msgspec import Struct

from berth.disruption.policy import Fate
from berth.upgrade.result import Blocked
from berth.upgrade.state import VERSION, NodeInProgress, Phase, RolloutState, UpdateRecord, update_failure

_FATES = {"cluster-api": Fate.REPLACED, "hypershift": Fate.REPLACED, "drain": Fate.DELETED}


class _UpdatingV1(Struct):
    mark: str
    drivers: tuple[str, ...]


class _StateV1(Struct, rename="camel", kw_only=True):
    """Times are in Unix seconds."""

    updater: str
    targets: dict[str, str]
    started_at: float
    planned_seconds: float | None
    phase: str = "running"
    ended_at: float | None = None
    soak_until: float | None = None
    draining: list[str] = []
    updating: dict[str, _UpdatingV1] = {}
    updated: list[str] = []
    failed: list[str] = []
    blocked: list[Blocked] = []


def encode_state(state: RolloutState) -> str:
    return msgspec.json.encode(state).decode()


def decode_state(text: str) -> RolloutState:
    """Raises ValueError, LookupError or TypeError for text that is not a state of a known version."""
    version = msgspec.json.decode(text)["version"]
    if version == 1:
        return _from_version_1(msgspec.json.decode(text, type=_StateV1))
    if version != VERSION:
        raise ValueError(f"it has version {version}, and this Berth reads versions up to {VERSION}")
    return msgspec.json.decode(text, type=RolloutState)


def _from_version_1(old: _StateV1) -> RolloutState:
    """Version 1 has no pools, no successors and no strategy. The rollout finds the pools again."""
    fate = _FATES.get(old.updater, Fate.REBOOTED)
    # It did not say which cordons were trials, so none evicts a pod until all its budgets allow a disruption.
    nodes = {name: NodeInProgress("", fate, Phase.DRAINING, trial_until=0) for name in old.draining}
    reasons = {entry.node: entry.reasons[0] for entry in old.blocked if entry.reasons}
    for name in old.failed:
        failure = reasons.get(name) or update_failure(name, "see the output of the earlier run")
        nodes[name] = NodeInProgress("", fate, Phase.FAILED, update=UpdateRecord(), failure=failure)
    for name, before in old.updating.items():
        failure_before = nodes[name].failure if name in nodes else None
        update = UpdateRecord(before.mark, before.drivers)
        nodes[name] = NodeInProgress("", fate, Phase.UPDATING, update=update, failure=failure_before)
    return RolloutState(
        updater=old.updater,
        targets=old.targets,
        started_at=old.started_at,
        planned_seconds=old.planned_seconds,
        phase=old.phase,
        ended_after=old.ended_at and old.ended_at - old.started_at,
        soak_until=old.soak_until and old.soak_until - old.started_at,
        in_progress=nodes,
        updated=old.updated,
        blocked=old.blocked,
    )
