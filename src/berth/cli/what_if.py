"""The `berth what-if` command."""

from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.options import CatalogFile, Context, Files, Kubeconfig, Namespace, Now, PageFormat, PageOutput, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile


class Domain(StrEnum):
    ZONE = "zone"
    POOL = "pool"
    NODE = "node"


def what_if(
    call: typer.Context,
    lose: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Lose node=NAME, zone=NAME, pool=NAME or LABEL=VALUE. Repeatable."),
    ] = None,
    lose_each: Annotated[Domain | None, typer.Option(help="Lose each of these in turn, and rank them.")] = None,
    out_of_service: Annotated[
        bool, typer.Option("--out-of-service", help="Assume that the dead nodes are then marked out of service.")
    ] = False,
    no_scale_up: Annotated[bool, typer.Option("--no-scale-up", help="Use only the nodes that are left.")] = False,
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
    """Say which workloads survive the sudden loss of nodes, which recover, and why the rest do not.

    Changes nothing. Exits 1 if a workload has no surviving pod, or does not recover in full.

    Example: berth what-if --lose zone=us-east-1a
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.input_gaps import for_no_evictions
    from berth.errors import InputError
    from berth.failures.scenarios import play_losses
    from berth.report.progress_line import ProgressLine
    from berth.report.what_if_table import print_what_if

    if bool(lose) == bool(lose_each):
        raise InputError("Give either --lose or --lose-each.")
    source = Source.of(call)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        now = now or source.time_of(cluster)
        result = play_losses(cluster, now, lose or (), lose_each, not no_scale_up, out_of_service, progress)
    result.warnings[:0] = for_no_evictions(warnings)
    result.input = source.describe(call)
    print_result(result, output, print_what_if)
    raise typer.Exit(1 if result.has_risks else 0)
