"""berth snapshot"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from berth.cli.options import Context, Files, Kubeconfig


class Encoding(StrEnum):
    JSON = "json"
    YAML = "yaml"


def snapshot(
    files: Files = None,
    output: Annotated[Encoding, typer.Option("-o", "--output", help="JSON reads far faster.")] = Encoding.JSON,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print what Berth reads as a List, without Secrets, env values, commands or args.

    Example: berth snapshot > cluster.json
    """
    from berth.kube.files import read_documents
    from berth.live.listing import list_documents
    from berth.live.target import Target
    from berth.report.progress_line import ProgressLine
    from berth.report.snapshot import write_snapshot
    from berth.report.text import print_warnings

    with ProgressLine() as progress:
        documents, warnings = (
            (read_documents(files), []) if files else list_documents(Target(kubeconfig, context), progress)
        )
    print_warnings(warnings)
    write_snapshot(sys.stdout.buffer, documents, warnings, as_json=output is Encoding.JSON)
