"""The `berth explain` command."""

from typing import Annotated

import typer

from berth.cli.options import Context, Files, Format, Kubeconfig, Namespace, Now, Output, Score, ScoringName, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile


def explain(
    call: typer.Context,
    pod: Annotated[str, typer.Argument(metavar="POD", help="namespace/name, or a name in the namespace of -n.")],
    files: Files = None,
    output: Output = Format.TABLE,
    scoring: Score = ScoringName.SPREAD,
    now: Now = None,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say whether one pod fits on each node, with the node's score or the reasons against it.

    For a bound pod that is stuck on a volume, say why. Exits 1 if the pod is stuck, or fits on no node.

    Example: berth explain shop/db-3 -f cluster.json
    """
    from msgspec.structs import replace

    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.input_gaps import for_no_evictions
    from berth.cluster.scheduler_config import Scoring
    from berth.doctor.explain import explain_pod
    from berth.report.explain_table import print_explanation
    from berth.report.progress_line import ProgressLine

    source = Source.of(call)
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress)
        progress(f"Explaining {pod}")
        cluster.scheduler_config = replace(cluster.scheduler_config, scoring=Scoring(scoring))
        now = now or source.time_of(cluster)
        key = f"{namespace}/{pod}" if namespace and "/" not in pod else pod
        result = explain_pod(cluster, key, None, for_no_evictions(warnings), now)
    result.input = source.describe(call)
    print_result(result, output, print_explanation)
    raise typer.Exit(0 if any(verdict.fits for verdict in result.nodes) and not result.stuck else 1)
