"""berth snapshot"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.options import Context, Files, Kubeconfig, Namespace, Without
from berth.cli.scale_flags import (
    ClusterName,
    MachineNamespaces,
    ManagementContext,
    ManagementKubeconfig,
    management_from,
    refuse_with_files,
)
from berth.cli.scheduler_flags import FeatureGates, KubernetesVersion, SchedulerConfigFile


class Encoding(StrEnum):
    JSON = "json"
    YAML = "yaml"


def snapshot(
    call: typer.Context,
    files: Files = None,
    output: Annotated[
        Encoding, typer.Option("-o", "--output", help="The format to print. Berth reads JSON far faster.")
    ] = Encoding.JSON,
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
    """Print the objects that Berth reads as one List, without Secrets, env values, commands or args.

    Example: berth snapshot > cluster.json
    """
    from berth.cli.interrupts import whole_output
    from berth.cli.source import Source
    from berth.config.target import Target
    from berth.kube.read.files import readable_documents
    from berth.kube.read.inventory import Inventory
    from berth.progress import silent
    from berth.report.progress_line import ProgressLine
    from berth.report.snapshot import write_snapshot
    from berth.report.text import print_warnings

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, cluster_name)
    refuse_with_files(files, management)
    source = Source.of(call, management)
    inventory = Inventory(source.scheduler_flags)
    with ProgressLine() as progress:
        read = source.documents(inventory, progress)
        documents = readable_documents(read, inventory.warnings) if files else [document for _, document in read]
    print_warnings(inventory.warnings)
    with ProgressLine() as progress, whole_output():
        shown = silent if sys.stdout.isatty() else progress  # on a terminal, the snapshot itself shows progress
        write_snapshot(sys.stdout.buffer, documents, inventory, source.describe(call), output is Encoding.JSON, shown)
