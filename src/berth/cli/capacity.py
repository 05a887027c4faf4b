"""The `berth capacity` command."""

from typing import Annotated

import typer

from berth.cli.options import CatalogFile, Context, Files, Kubeconfig, Namespace, Now, PageFormat, PageOutput, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile


def capacity(
    call: typer.Context,
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KIND/[NAMESPACE/]NAME]...", help="With none, every workload that has an HPA or a ScaledObject."
        ),
    ] = None,
    files: Files = None,
    output: PageOutput = PageFormat.TABLE,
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
    """Say how many more replicas of a workload fit, now and after scale-up, and what runs out first.

    Changes nothing. Exits 1 if a workload cannot reach the maximum of its HPA or ScaledObject.

    Example: berth capacity deploy/web -n shop
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.input_gaps import for_no_evictions
    from berth.replica_capacity.report import count_capacity
    from berth.report.capacity_table import print_capacity
    from berth.report.progress_line import ProgressLine

    source = Source.of(call)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        now = now or source.time_of(cluster)
        result = count_capacity(cluster, now, workloads or (), namespace, progress)
    result.warnings = list(dict.fromkeys(for_no_evictions(warnings) + result.warnings))
    result.input = source.describe(call)
    print_result(result, output, print_capacity)
    raise typer.Exit(1 if result.out_of_reach else 0)
