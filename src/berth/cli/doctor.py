"""berth doctor"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.fleet_flags import FLEET_NAMESPACE, DecisionNamespace, FleetNamespace
from berth.cli.options import CatalogFile, Context, Files, Kubeconfig, Namespace, Now, PageFormat, PageOutput, Without
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile
from berth.cli.upgrade_flags import Operators


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"
    NEVER = "never"

    def is_met_by(self, severities: Iterable[str]) -> bool:
        failing = [] if self is FailOn.NEVER else list(FailOn)[: list(FailOn).index(self) + 1]
        return any(FailOn(each) in failing for each in severities)


def doctor(
    call: typer.Context,
    files: Files = None,
    output: PageOutput = PageFormat.TABLE,
    fail_on: Annotated[FailOn, typer.Option(help="Exit 1 on a finding this severe, or worse.")] = FailOn.ERROR,
    now: Now = None,
    operators: Operators = None,
    fleet_namespace: FleetNamespace = None,
    decision_namespace: DecisionNamespace = None,
    catalog: CatalogFile = None,
    namespace: Namespace = None,
    without: Without = None,
    kubernetes_version: KubernetesVersion = None,
    feature_gates: FeatureGates = None,
    scheduler_config: SchedulerConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check a cluster for problems that leave pods stuck or block node drains, and say how to fix each.

    Changes nothing.

    Example: berth doctor --fail-on warning
    """
    from berth.cli.output import print_result
    from berth.cli.source import Source
    from berth.cluster.operators.read import read_operators
    from berth.doctor.checks import run_checks
    from berth.doctor.context import CheckContext
    from berth.doctor.one_namespace import keep_to_namespace
    from berth.fleet.members import find_members
    from berth.fleet.placer import decide, geography_of
    from berth.report.doctor_table import print_doctor_report
    from berth.report.progress_line import ProgressLine

    members_in = fleet_namespace or FLEET_NAMESPACE
    source = Source.of(call)
    with ProgressLine() as progress:
        namespaces = (members_in, decision_namespace or members_in)
        cluster, hub, warnings = source.read_cluster_and_hub(progress, namespaces)
        cluster.operators = read_operators(operators or ())
        check_context = CheckContext(cluster, now or source.time_of(cluster))
        if hub:
            geography = geography_of(hub)
            check_context.fleet = decide(hub, geography, find_members(hub, geography, warnings), check_context.now)
        result = run_checks(check_context, warnings, progress)
    if namespace:
        keep_to_namespace(result, cluster, namespace)
    result.input = source.describe(call)
    print_result(result, output, print_doctor_report)
    raise typer.Exit(1 if fail_on.is_met_by(each.severity for each in result.findings) else 0)
