"""berth place"""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli.fleet_flags import FLEET_NAMESPACE, AllowExec, DecisionNamespace, FleetNamespace
from berth.cli.options import Context, Files, Kubeconfig, Namespace, Now, PageFormat, PageOutput, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile
from berth.errors import InputError
from berth.progress import Progress

if TYPE_CHECKING:
    from berth.config.scheduler import SchedulerSettings
    from berth.fleet.members import Member
    from berth.reason import Reason


def place(
    call: typer.Context,
    files: Files = None,
    member: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="A dump of a member cluster, to check that the pods fit there. Repeatable."
        ),
    ] = None,
    drain: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEMBER", help="Preview where instances go if this member cluster is drained. Repeatable."
        ),
    ] = None,
    lose: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEMBER", help="Preview which instances fail over if this member cluster is lost. Repeatable."
        ),
    ] = None,
    why_not: Annotated[
        list[str] | None,
        typer.Option(metavar="MEMBER", help="Say why each instance is not on this member cluster. Repeatable."),
    ] = None,
    output: PageOutput = PageFormat.TABLE,
    fleet_namespace: FleetNamespace = None,
    decision_namespace: DecisionNamespace = None,
    allow_member_exec: AllowExec = False,
    now: Now = None,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say which cluster each instance of each FleetWorkload goes to, and why any must wait.

    Changes nothing. Exits 1 if instances are left waiting, or cannot leave a member in --drain or --lose.

    Example: berth place -f hub.yaml --member fra-1=fra-1.json
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.fleet.placer import decide, geography_of
    from berth.fleet.preview import preview
    from berth.fleet.summary import summarize
    from berth.report.place_table import print_placement
    from berth.report.progress_line import ProgressLine

    if without and not files:
        raise InputError("--without needs the hub as files. Name them with -f.")
    source, dumps, members_in = Source.of(call), _dumps(member or []), fleet_namespace or FLEET_NAMESPACE
    namespaces = (members_in, decision_namespace or members_in)
    with ProgressLine() as progress:
        hub, members, warnings = source.read_hub(namespaces, allow_member_exec, set(dumps), progress)
        warnings += _load_dumps(dumps, members, source.scheduler_flags, progress)
        now = now or (hub.newest_timestamp() if files else datetime.now(UTC))
        drained, lost = _known("--drain", drain or [], members), _known("--lose", lose or [], members)
        explained = _known("--why-not", why_not or [], members)
        progress("Placing instances")
        if drained or lost:
            outcomes = preview(hub, members, now, drained=drained, lost=lost, explained=explained)
        else:
            outcomes = decide(hub, geography_of(hub), members, now, explained=explained)
        result = summarize(outcomes, members)
    del hub, outcomes  # the output can use their memory
    result.warnings[:0] = warnings
    result.input = source.describe(call)
    print_result(result, output, print_placement)
    is_left_behind = any(each.cluster in (*drained, *lost) for each in result.decisions)
    raise typer.Exit(1 if result.pending or is_left_behind else 0)


def _known(flag: str, names: Collection[str], members: dict[str, "Member"]) -> list[str]:
    from berth.reason import some_of

    for name in names:
        if name not in members:
            raise InputError(f"{flag}: there is no member {name}; there are: {some_of(list(members), 10) or 'none'}.")
    return list(dict.fromkeys(names))


def _dumps(written: list[str]) -> dict[str, list[str]]:
    dumps: dict[str, list[str]] = {}
    for entry in written:
        name, _, path = entry.partition("=")
        if not (name and path):
            raise InputError(f"--member: write it like fra-1=fra-1.json, not {entry[:60]!r}.")
        dumps.setdefault(name, []).append(path)
    return dumps


def _load_dumps(
    dumps: dict[str, list[str]], members: dict[str, "Member"], flags: "SchedulerSettings", progress: Progress
) -> list["Reason"]:
    from msgspec.structs import replace

    from berth.cli.source import Source
    from berth.cluster.input_gaps import for_no_evictions

    warnings = []
    for name in _known("--member", dumps, members):
        members[name].state, found = Source(dumps[name], scheduler=flags).read_cluster(progress)
        warnings += [replace(each, message=f"{name}: {each.message}") for each in for_no_evictions(found)]
    return warnings
