"""The `berth plan` command."""

from typing import Annotated

import typer

from berth.cli.options import (
    CatalogFile,
    Context,
    Files,
    Kubeconfig,
    Namespace,
    Now,
    PageFormat,
    PageOutput,
    Score,
    ScoringName,
    Without,
)
from berth.cli.scale_flags import (
    Below,
    Caps,
    ClusterName,
    DeleteEmptyDir,
    MachineNamespaces,
    ManagementContext,
    ManagementKubeconfig,
    StartupTaints,
    caps_from,
    management_from,
    refuse_with_files,
    startup_taints_from,
)
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile
from berth.cli.upgrade_flags import StartFirst
from berth.errors import InputError


def plan(
    call: typer.Context,
    files: Files = None,
    output: PageOutput = PageFormat.TABLE,
    scoring: Score = ScoringName.SPREAD,
    no_scale_up: Annotated[bool, typer.Option("--no-scale-up", help="Use only the nodes that exist.")] = False,
    scale_down: Annotated[bool, typer.Option("--scale-down", help="Also say which nodes can go.")] = False,
    below: Below = 100,
    delete_empty_dir: DeleteEmptyDir = False,
    start_first: StartFirst = False,
    caps: Caps = None,
    startup_taints: StartupTaints = None,
    catalog: CatalogFile = None,
    now: Now = None,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    management_kubeconfig: ManagementKubeconfig = None,
    management_context: ManagementContext = None,
    machine_namespaces: MachineNamespaces = None,
    cluster_name: ClusterName = None,
) -> None:
    """Say where each pending pod goes, which nodes to add, and why any pod stays pending.

    Changes nothing. Exits 1 if any pod stays pending.

    Example: berth plan -f cluster.json -f new-app.yaml
    """
    from msgspec.structs import replace

    from berth.autoscaler.plan import make_plan
    from berth.autoscaler.usage import node_changes, usage_by_node
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.input_gaps import for_no_evictions
    from berth.cluster.scheduler_config import Scoring
    from berth.config.target import Target
    from berth.disruption.unreachable import unreachable_warnings
    from berth.report.plan_table import print_plan
    from berth.report.progress_line import ProgressLine

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, cluster_name)
    refuse_with_files(files, management)
    most, shrink_below = caps_from(caps), below / 100 if scale_down else None
    if (delete_empty_dir or start_first) and not scale_down:
        raise InputError(f"{'--start-first' if start_first else '--delete-emptydir-data'} needs --scale-down.")
    startup_keys = startup_taints_from(startup_taints)
    source = Source.of(call, management)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        cluster.scheduler_config = replace(cluster.scheduler_config, scoring=Scoring(scoring))
        cluster.startup_taints = startup_keys
        now = now or source.time_of(cluster)
        warnings += unreachable_warnings(cluster)
        before = usage_by_node(cluster) if output is PageFormat.HTML else None
        result = make_plan(
            cluster,
            now,
            grow=not no_scale_up,
            progress=progress,
            caps=most,
            shrink_below=shrink_below,
            delete_empty_dir=delete_empty_dir,
            start_first=start_first,
            is_last_use=before is None,
        )
    result.warnings[:0] = warnings if scale_down or result.preemptions else for_no_evictions(warnings)
    result.input = source.describe(call)
    print_result(result, output, print_plan, nodes=() if before is None else node_changes(before, cluster, result))
    raise typer.Exit(1 if result.pending else 0)
