"""The `berth cost` command."""

from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.options import CatalogFile, Context, Files, Kubeconfig, Namespace, Now, PageFormat, PageOutput, Without
from berth.cli.scale_flags import DeleteEmptyDir
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile


class Survive(StrEnum):
    ZONE = "zone"


def cost(
    call: typer.Context,
    survive: Annotated[Survive | None, typer.Option(help="Keep room for the pods of any one of these.")] = None,
    delete_empty_dir: DeleteEmptyDir = False,
    start_first: Annotated[
        bool, typer.Option("--start-first", help="Assume drains that start a Deployment's replacement pod first.")
    ] = False,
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
    """Say what the nodes cost, the cheapest nodes that would hold the same pods, and the steps to get there.

    Changes nothing.

    Example: berth cost --survive zone
    """
    from berth.autoscaler.scale_down.blockers import scale_down_policy
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.costs.assess import assess_cost
    from berth.report.cost_table import print_cost
    from berth.report.progress_line import ProgressLine

    source = Source.of(call)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        now = now or source.time_of(cluster)
        result = assess_cost(cluster, now, bool(survive), scale_down_policy(delete_empty_dir, start_first), progress)
    result.warnings[:0] = warnings
    result.input = source.describe(call)
    print_result(result, output, print_cost)
