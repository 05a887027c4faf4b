"""The `berth check` command."""

from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.doctor import FailOn
from berth.cli.options import CatalogFile, Context, Files, Kubeconfig, Namespace, Now, PageFormat
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile, scheduler_settings_from


class CheckFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"
    HTML = "html"
    SARIF = "sarif"


def check(
    call: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="The change: files, folders, or - for standard input."),
    ] = None,
    files: Files = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND/[NAMESPACE/]NAME", help="The change deletes this object, and those that it owns. Repeatable."
        ),
    ] = None,
    output: Annotated[
        CheckFormat, typer.Option("-o", "--output", help="How to print the result. sarif is for code scanning.")
    ] = CheckFormat.TABLE,
    fail_on: Annotated[FailOn, typer.Option(help="Exit 1 on a finding this severe, or worse.")] = FailOn.ERROR,
    no_scale_up: Annotated[bool, typer.Option("--no-scale-up", help="Use only the nodes that exist.")] = False,
    chart_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the chart is, for the paths in Helm's # Source: comments.")
    ] = None,
    catalog: CatalogFile = None,
    now: Now = None,
    namespace: Namespace = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say what a change to manifests would break or resolve, and whether its rollouts can finish.

    The change is laid over -f, or else the live cluster. Changes nothing. Faults that were there before do not fail it.

    Example: helm template web ./chart | berth check - -n shop
    """
    from berth.changes.read import read_change
    from berth.changes.report import check_change
    from berth.cli.output import print_result, write_output
    from berth.cli.source import Source
    from berth.config.target import Target
    from berth.errors import InputError
    from berth.kube.read.scope import Scope
    from berth.kube.read.sources import printable_path
    from berth.report.check_table import print_check
    from berth.report.progress_line import ProgressLine
    from berth.report.sarif import as_sarif
    from berth.report.text import print_warnings

    if "-" in (paths or ()) and "-" in (files or ()):
        raise InputError("Standard input can be the change or the base, but not both.")
    with ProgressLine() as progress:
        change = read_change(paths or (), namespace, without or (), chart_dir, progress)
    source = Source(
        files,
        Target(kubeconfig, context),
        Scope(namespace),
        catalog=catalog,
        scheduler=scheduler_settings_from(call.params),
    )
    with ProgressLine() as progress:
        cluster, warnings = source.read_cluster(progress, keeps_documents=True)
        now = now or source.time_of(cluster)
        result = check_change(cluster, source.workload_documents, warnings, change, now, not no_scale_up, progress)
    result.change, result.input = list(map(printable_path, paths or ())), source.describe(call)
    if output is CheckFormat.SARIF:
        print_warnings(result.warnings)
        write_output(as_sarif(result))
    else:
        print_result(result, PageFormat(output), print_check)
    raise typer.Exit(1 if fail_on.is_met_by(each.severity for each in result.findings) else 0)
