"""The planning flags, which `berth upgrade plan` and `run` share."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from berth.cli.options import duration
from berth.errors import InputError

if TYPE_CHECKING:
    from berth.upgrade.settings import Settings

A = TypeVar("A")
B = TypeVar("B")


class ProfileName(StrEnum):
    FASTEST = "fastest"
    SKIP_BLOCKED = "skip-blocked"
    LEAST_DISRUPTION = "least-disruption"
    ZONE_BY_ZONE = "zone-by-zone"
    ZONE_AGE = "zone-age"


def _amounts(meaning: str) -> object:
    return typer.Option(metavar="N|P%", help=f"{meaning} Also takes POOL=VALUE. Repeatable.")


Pools = Annotated[list[str] | None, typer.Option("--pool", metavar="NAME", help="Only this pool. Repeatable.")]
NodeSelector = Annotated[str, typer.Option("-l", "--selector", metavar="S", help="Only nodes with these labels.")]
PoolLabel = Annotated[str | None, typer.Option(metavar="KEY", help="The label that names a node's pool.")]
ControlPlane = Annotated[bool, typer.Option("--control-plane", help="Include those nodes, one at a time.")]
MaxUnavailable = Annotated[list[str] | None, _amounts("Nodes of a pool that may be out.")]
MaxSurge = Annotated[list[str] | None, _amounts("New nodes that a pool may start ahead of a drain.")]
MaxTotal = Annotated[str | None, typer.Option(metavar="N|P%", help="Nodes that may be out in all.")]
Force = Annotated[bool, typer.Option("--force", help="Lose bare pods, and local data on replaced nodes.")]
KeepEmptyDir = Annotated[bool, typer.Option("--keep-emptydir", help="Pods with emptyDir block their nodes.")]
NodeTime = Annotated[float, duration("From empty until the node is back.")]
ReadyTime = Annotated[float, duration("From placed until a pod is ready.")]
VolumeTime = Annotated[float, duration("What moving a volume adds to that.")]
Patience = Annotated[float, duration("How long a drain may make no progress.")]


def settings_from(flags: dict[str, Any]) -> "Settings":
    """Takes a command's parameters by name."""
    from berth.disruption.policy import DrainRules
    from berth.kube.selector_text import parse_selector
    from berth.upgrade.settings import Caps, Settings, Times

    total = parsed("--max-total", Caps.parse, [flags["max_total"]] if flags["max_total"] else [])
    if total.amounts.keys() - {""} or total.of("", 100) == 0:
        raise InputError("--max-total: give one amount above zero, for the whole cluster.")
    times = [
        flags.get(name, 0) for name in ("node_time", "ready_time", "volume_time", "drain_patience", "trial_cordon")
    ]
    return Settings(
        pools=tuple(flags["pool"] or ()),
        selector=parsed("--selector", parse_selector, flags["selector"]),
        pool_label=flags["pool_label"],
        control_plane=flags["control_plane"],
        max_unavailable=parsed("--max-unavailable", Caps.parse, list(flags["max_unavailable"] or ())),
        max_surge=parsed("--max-surge", Caps.parse, list(flags["max_surge"] or ())),
        max_total=total,
        replace=flags.get("replace", False),
        rules=DrainRules(flags["force"], flags["keep_emptydir"]),
        times=Times(*times),
    )


def parsed(flag: str, parse: Callable[[A], B], written: A) -> B:
    try:
        return parse(written)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
