"""berth upgrade run, and the commands that watch and control a run."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli import upgrade_flags as flags
from berth.cli.options import Context, Format, Kubeconfig, Output, duration, written
from berth.cli.scale_flags import ManagementContext, ManagementKubeconfig, management_from
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile, scheduler_settings_from
from berth.cli.upgrade_flags import ProfileName
from berth.errors import InputError

if TYPE_CHECKING:
    from berth.upgrade.settings import Settings
    from berth.upgrade.state import RolloutState


class UpdaterName(StrEnum):
    EXEC = "exec"
    DRAIN = "drain"
    MCO = "mco"
    CLUSTER_API = "cluster-api"
    HYPERSHIFT = "hypershift"


def _valid_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?", name):
        raise typer.BadParameter("use up to 50 lower-case letters, digits and dashes")
    return name


Name = Annotated[
    str, typer.Option(parser=_valid_name, metavar="TEXT", help="The upgrade's name. Running it again continues it.")
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The namespace in which to store the progress. Defaults to the context's.",
    ),
]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask for confirmation.")]


def run(
    call: typer.Context,
    name: Name,
    updater: Annotated[UpdaterName, typer.Option(help="What to do with a node once it is empty.")],
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="CMD", help="The command that updates a node, run with $BERTH_NODE set."),
    ] = None,
    no_reboot: Annotated[bool, typer.Option("--no-reboot", help="Do not wait for a new bootID.")] = False,
    yes: Yes = False,
    output: Output = Format.TABLE,
    profile: Annotated[ProfileName, typer.Option(help="The strategy that orders the nodes.")] = ProfileName.FASTEST,
    pool: flags.Pools = None,
    selector: flags.NodeSelector = "",
    pool_label: flags.PoolLabel = None,
    control_plane: flags.ControlPlane = False,
    max_unavailable: flags.MaxUnavailable = None,
    max_surge: flags.MaxSurge = None,
    max_total: flags.MaxTotal = None,
    force: flags.Force = False,
    keep_emptydir: flags.KeepEmptyDir = False,
    start_first: flags.StartFirst = False,
    operators: flags.Operators = None,
    node_time: flags.NodeTime = written("5m"),
    ready_time: flags.ReadyTime = written("30s"),
    volume_time: flags.VolumeTime = written("1m"),
    drain_patience: flags.DrainTimeout = written("10m"),
    trial_cordon: Annotated[
        float,
        duration(
            "If every remaining node is blocked by a PodDisruptionBudget that allows no disruptions, "
            "cordon each for this long. Some operators relax their budget when they see a cordon."
        ),
    ] = written("0"),
    wait: Annotated[bool, typer.Option("--wait", help="Keep trying blocked nodes.")] = False,
    update_timeout: Annotated[
        float, duration("Fail a node that is not Ready again this long after its drain.")
    ] = written("1h"),
    max_failures: Annotated[int, typer.Option(min=1, help="Stop after this many failed updates.")] = 1,
    canary: flags.Canary = 0,
    soak: flags.Soak = written("10m"),
    window: flags.MaintenanceWindow = None,
    management_kubeconfig: ManagementKubeconfig = None,
    management_context: ManagementContext = None,
    namespace: Namespace = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Cordon, drain, update and uncordon nodes, respecting PodDisruptionBudgets. Exits 1 if any is not updated.

    Example: berth upgrade run --name june --updater exec --exec './patch.sh "$BERTH_NODE"'
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.operators.read import read_operators
    from berth.config.target import Target
    from berth.reason import some_of
    from berth.report.outage_table import print_last_warning
    from berth.report.progress_line import ProgressLine
    from berth.report.text import Page, print_warnings
    from berth.report.upgrade_table import print_run, print_upgrade_plan
    from berth.runtime.process import log_as_json, run_plainly
    from berth.upgrade.live.options import RunOptions
    from berth.upgrade.live.run import run_upgrade
    from berth.upgrade.plan import plan_upgrade
    from berth.upgrade.strategies.catalog import STRATEGIES

    settings, page, target = flags.settings_from(call.params), Page(sys.stderr), Target(kubeconfig, context)
    if (updater is UpdaterName.EXEC) != bool(command):
        raise InputError("--updater exec and --exec CMD go together.")
    if max_surge:
        raise InputError("--max-surge: no updater adds nodes. Make a new pool, and use --updater drain.")
    if profile is ProfileName.ZONE_AGE:
        raise InputError("zone-age is a baseline that stalls and never rolls back. skip-blocked runs the same order.")
    options = RunOptions(
        name=name,
        target=target,
        namespace=namespace,
        updater=updater.value,
        command=command,
        reboots=not no_reboot,
        management=management_from(target, management_kubeconfig, management_context, None, None).target or target,
    )
    log_as_json()
    source = Source(None, target, scheduler=scheduler_settings_from(call.params))
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
    cluster.operators = read_operators(operators or ())
    settings = replace(settings, start=datetime.now(UTC))

    def approve(context_name: str, narrowed: "Settings", earlier: "RolloutState | None") -> tuple[float | None, str]:
        page.line(f"Context: {context_name}. Updater: {updater.value}.", style="bold")
        seconds, order = None, profile.value
        if earlier:
            order = _order_to_resume(earlier.strategy, profile)
            page.line(f"Continuing {name}: {len(earlier.updated)} of {len(earlier.targets)} nodes are updated.")
            page.line(f"Left: {some_of(sorted(earlier.targets.keys() - set(earlier.updated)), 20) or 'none'}.")
        elif narrowed.only:
            with cluster.what_if():
                plan = plan_upgrade(cluster, narrowed, [STRATEGIES[profile]])
            print_warnings(warnings + plan.warnings)
            print_upgrade_plan(page, plan)
            print_last_warning(page, plan.profiles[0].workloads)
            seconds, order = plan.profiles[0].seconds, plan.profiles[0].order_of
        else:
            raise InputError("No node is selected, or every selected node is up to date.")
        confirm(yes)
        return seconds, order

    report = run_plainly(run_upgrade(cluster, settings, options, approve, page.line))
    report.input = source.describe(call)
    print_result(report, output, print_run)
    raise typer.Exit(0 if report.phase == "complete" else 1)


def confirm(yes: bool) -> None:
    if not (yes or (sys.stdin.isatty() and typer.confirm("Go ahead?", err=True))):
        raise InputError("Nothing was changed. Pass --yes to go ahead without being asked.")


def _order_to_resume(stored: str | None, asked: ProfileName) -> str:
    """A run keeps the order that its plan chose, unless --profile now names another than the default."""
    return stored if stored in list(ProfileName) and asked is ProfileName.FASTEST else asked.value


def control_command(word: str | None) -> Callable[..., None]:
    def command(
        name: Name,
        output: Output = Format.TABLE,
        namespace: Namespace = None,
        kubeconfig: Kubeconfig = None,
        context: Context = None,
    ) -> None:
        from berth.cli.output import print_result
        from berth.config.target import Target
        from berth.report.upgrade_table import print_run
        from berth.runtime.process import log_as_json, run_plainly
        from berth.upgrade.live.control import control_upgrade

        log_as_json()
        report = run_plainly(control_upgrade(Target(kubeconfig, context), namespace, name, word))
        print_result(report, output, print_run)
        raise typer.Exit(1 if report.blocked or report.unavailable_workloads else 0)

    return command


def abort(
    name: Name,
    kill_exec: Annotated[
        bool, typer.Option("--kill-exec", help="Send SIGTERM to the --exec commands that are running on this machine.")
    ] = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Roll back drains, let updates finish, and remove the taints and annotations.

    Example: berth upgrade abort --name june
    """
    from berth.cli.output import print_result
    from berth.config.target import Target
    from berth.report.text import Page
    from berth.report.upgrade_table import print_run
    from berth.runtime.process import log_as_json, run_plainly
    from berth.upgrade.live.control import abort_upgrade

    log_as_json()
    report = run_plainly(abort_upgrade(Target(kubeconfig, context), namespace, name, kill_exec, Page(sys.stderr).line))
    print_result(report, output, print_run)
    raise typer.Exit(1 if report.blocked or report.unavailable_workloads else 0)
