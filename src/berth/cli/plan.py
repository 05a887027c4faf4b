"""berth plan"""

from datetime import UTC, datetime
from typing import Annotated

import typer

from berth.cli.options import Context, Files, Format, Kubeconfig, Now, Output, Score, ScoringName


def plan(
    files: Files = None,
    output: Output = Format.TABLE,
    scoring: Score = ScoringName.SPREAD,
    no_scale_up: Annotated[bool, typer.Option("--no-scale-up", help="Use only the nodes that exist.")] = False,
    now: Now = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say where each pending pod goes, which nodes to add, and why anything is left.

    Changes nothing. Exits 1 if pods are left waiting.

    Example: berth plan -f cluster.json -f new-app.yaml
    """
    from berth.cli.output import print_result
    from berth.cli.source import read_cluster
    from berth.cluster.load import newest_timestamp
    from berth.fit.resources import Scoring
    from berth.live.target import Target
    from berth.report.plan_table import print_plan
    from berth.report.progress_line import ProgressLine
    from berth.scale.plan import make_plan

    with ProgressLine() as progress:
        cluster, warnings = read_cluster(files, progress, Target(kubeconfig, context))
        now = now or (newest_timestamp(cluster) if files else datetime.now(UTC))
        result = make_plan(cluster, now, Scoring(scoring), not no_scale_up, progress)
    result.warnings[:0] = warnings
    print_result(result, output, print_plan)
    raise typer.Exit(1 if result.pending else 0)
