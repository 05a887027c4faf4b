"""berth upgrade plan"""

import dataclasses
from enum import StrEnum
from typing import Annotated

import typer

from berth.cli import upgrade_flags as flags
from berth.cli.options import (
    CatalogFile,
    Context,
    Files,
    Kubeconfig,
    Namespace,
    Now,
    PageFormat,
    PageOutput,
    Without,
    duration,
    written,
)
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile
from berth.cli.upgrade_flags import ProfileName


class PlatformName(StrEnum):
    ROSA_HCP = "rosa-hcp"
    EKS = "eks"
    GKE = "gke"
    AKS = "aks"
    EKS_AUTO = "eks-auto"
    KARPENTER = "karpenter"
    MCO = "mco"
    NONE = "none"


def plan(
    call: typer.Context,
    files: Files = None,
    output: PageOutput = PageFormat.TABLE,
    profile: Annotated[
        list[ProfileName] | None, typer.Option(help="A strategy that orders the nodes. Repeatable. Defaults to all.")
    ] = None,
    platform: Annotated[
        PlatformName | None, typer.Option(help="Whose updater the pools have. Defaults to what their node labels show.")
    ] = None,
    pool_platform: Annotated[
        list[str] | None, typer.Option(metavar="POOL=NAME", help="As --platform, for one pool. Repeatable.")
    ] = None,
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
    replace: Annotated[
        bool, typer.Option("--replace", help="Assume that nodes are deleted and recreated, not updated in place.")
    ] = False,
    node_drain_grace_period: Annotated[
        float, duration("After this, ROSA HCP and GKE force pods out, and AKS fails. 0 is the pool's own setting.")
    ] = written("0"),
    canary: flags.Canary = 0,
    soak: flags.Soak = written("10m"),
    window: flags.MaintenanceWindow = None,
    assume_fixed: flags.AssumeFixed = False,
    deadline: flags.Deadline = None,
    owner_label: flags.OwnerLabel = None,
    now: Now = None,
    catalog: CatalogFile = None,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say which nodes can be drained, how long each --profile would take, and which settings to use.

    Changes nothing. Exits 1 if the pools' own updaters, or else the first profile, leave nodes behind.

    Example: berth upgrade plan -f cluster.json --max-unavailable 10%
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.operators.read import read_operators
    from berth.report.progress_line import ProgressLine
    from berth.report.upgrade_table import print_upgrade_plan
    from berth.upgrade.assume_fixed import mend_blockers
    from berth.upgrade.deadline import meet_deadline
    from berth.upgrade.owners import group_by_owner
    from berth.upgrade.plan import plan_upgrade
    from berth.upgrade.platforms.table import parse_pool_platforms
    from berth.upgrade.strategies.catalog import STRATEGIES

    settings = flags.settings_from(call.params)
    profiles = [STRATEGIES[name] for name in dict.fromkeys(profile or ProfileName)]
    platforms = parse_pool_platforms(pool_platform or []) | ({"": platform.value} if platform else {})
    source = Source.of(call)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        cluster.operators = read_operators(operators or ())
        settings = dataclasses.replace(settings, start=now or source.time_of(cluster))
        own = (platforms, node_drain_grace_period)
        settings, assumed = mend_blockers(cluster, settings, *own, progress) if assume_fixed else (settings, [])
        result = plan_upgrade(cluster, settings, profiles, platforms, node_drain_grace_period, progress, may_fork=True)
        if deadline is not None:
            result.deadline = meet_deadline(cluster, settings, result, deadline, profiles[0], *own, progress)
    result.assumed, result.owners = assumed, group_by_owner(cluster, result, owner_label) if owner_label else []
    result.warnings[:0] = warnings
    result.input = source.describe(call)
    print_result(result, output, print_upgrade_plan)
    raise typer.Exit(1 if result.falls_short or (result.deadline and not result.deadline.met) else 0)
