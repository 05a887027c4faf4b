"""berth snapshot"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.options import Context, Files, Kubeconfig
from berth.cli.scale_flags import (
    ClusterName,
    MachineNamespaces,
    ManagementContext,
    ManagementKubeconfig,
    management_from,
    refuse_with_files,
)


class Encoding(StrEnum):
    JSON = "json"
    YAML = "yaml"


def snapshot(
    files: Files = None,
    output: Annotated[
        Encoding, typer.Option("-o", "--output", help="The format to print. Berth reads JSON far faster.")
    ] = Encoding.JSON,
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
    from berth.config.target import Target
    from berth.kube.read.files import read_documents
    from berth.report.progress_line import ProgressLine
    from berth.report.snapshot import write_snapshot
    from berth.report.text import print_warnings
    from berth.runtime.informer.listing import list_documents

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, cluster_name)
    refuse_with_files(files, management)
    with ProgressLine() as progress:
        documents, warnings = (read_documents(files), []) if files else list_documents(target, management, progress)
    print_warnings(warnings)
    write_snapshot(sys.stdout.buffer, documents, warnings, as_json=output is Encoding.JSON)
