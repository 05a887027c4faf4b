"""The `berth drain` command."""

import hashlib
import sys
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli import upgrade_flags as flags
from berth.cli.options import Context, Files, Format, Kubeconfig, Output, written
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile, scheduler_settings_from
from berth.cli.upgrade_run import Namespace, Yes, confirm
from berth.errors import InputError

if TYPE_CHECKING:
    from berth.upgrade.result import UpgradePlan
    from berth.upgrade.settings import Settings
    from berth.upgrade.state import RolloutState


def drain(
    call: typer.Context,
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help="The nodes to empty.")],
    start_first: flags.StartFirst = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    yes: Yes = False,
    output: Output = Format.TABLE,
    force: Annotated[
        bool, typer.Option("--force", help="Also evict pods that have no controller, or can run on no other node.")
    ] = False,
    keep_emptydir: flags.KeepEmptyDir = False,
    operators: flags.Operators = None,
    ready_time: flags.ReadyTime = written("30s"),
    volume_time: flags.VolumeTime = written("1m"),
    drain_patience: flags.DrainTimeout = written("10m"),
    wait: Annotated[bool, typer.Option("--wait", help="Keep trying blocked nodes.")] = False,
    files: Files = None,
    namespace: Namespace = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what emptying these nodes would do, and then cordon and empty them. Exits 1 if any is not emptied.

    The nodes stay cordoned. One that cannot be emptied is left as it was.

    Example: berth drain node-1 node-2 --start-first
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.operators.read import read_operators
    from berth.config.target import Target
    from berth.report.drain_table import print_drain, print_drain_plan
    from berth.report.outage_table import print_last_warning
    from berth.report.progress_line import ProgressLine
    from berth.report.text import Page, print_warnings
    from berth.upgrade.drain_plan import named_nodes, plan_drain

    if files and not dry_run:
        raise InputError("-f needs --dry-run: a drain acts on the live cluster.")
    target, page = Target(kubeconfig, context), Page(sys.stderr)
    source = Source(files, target, scheduler=scheduler_settings_from(call.params))
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
    cluster.operators = read_operators(operators or ())
    start = source.time_of(cluster)
    settings = _settings(call, named_nodes(cluster, nodes), start)

    def plan() -> "UpgradePlan":
        with ProgressLine() as progress:
            progress("Planning the drain")
            result = plan_drain(cluster, settings, progress)
        result.warnings[:0] = warnings
        return result

    if dry_run:
        result = plan()
        result.input = source.describe(call)
        print_result(result, output, print_drain_plan)
        raise typer.Exit(1 if result.profiles[0].blocked or result.profiles[0].unavailable_workloads else 0)

    from berth.runtime.process import log_as_json, run_plainly
    from berth.upgrade.live.options import RunOptions
    from berth.upgrade.live.run import run_upgrade

    def approve(context_name: str, _: "Settings", earlier: "RolloutState | None") -> tuple[float | None, str]:
        page.line(f"Context: {context_name}.", style="bold")
        if earlier:
            page.line(f"Continuing: {len(earlier.updated)} of {len(earlier.targets)} nodes are drained.")
            confirm(yes)
            return None, earlier.strategy or flags.ProfileName.FASTEST
        print_warnings((result := plan()).warnings)
        print_drain_plan(page, result)
        print_last_warning(page, result.profiles[0].workloads)
        confirm(yes)
        return result.profiles[0].seconds, result.profiles[0].order_of

    log_as_json()
    options = RunOptions(settings.name, target, namespace, "drain", None, reboots=False, management=target)
    report = run_plainly(run_upgrade(cluster, settings, options, approve, page.line))
    report.input = source.describe(call)
    print_result(report, output, print_drain)
    raise typer.Exit(0 if report.phase == "complete" else 1)


def _settings(call: typer.Context, nodes: frozenset[str], start: datetime) -> "Settings":
    """Those of an upgrade that only drains. Its name follows from the nodes, so that the same command continues it."""
    name = "drain-" + hashlib.sha256("\n".join(sorted(nodes)).encode()).hexdigest()[:10]
    everything = {"name": name, "control_plane": True, "max_unavailable": ["100%"], "node_time": 0}
    return replace(
        flags.settings_from(call.params | everything), start=start, only=nodes, retire=True, only_drains=True
    )
