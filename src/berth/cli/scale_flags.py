"""Flags about machine APIs and scaling, which several commands share."""

from typing import Annotated

import typer

from berth.config.target import Management, Target
from berth.errors import InputError

ManagementKubeconfig = Annotated[str | None, typer.Option(metavar="FILE", help="Where the Machines are.")]
ManagementContext = Annotated[str | None, typer.Option(metavar="NAME", help="Its context.")]
MachineNamespaces = Annotated[
    list[str] | None, typer.Option("--machine-namespace", metavar="NAME", help="Read Machines only here. Repeatable.")
]
ClusterName = Annotated[str | None, typer.Option(metavar="NAME", help="This cluster, as spec.clusterName calls it.")]
Caps = Annotated[
    list[str] | None,
    typer.Option("--cluster-cap", metavar="WHAT=N", help="Grow no further than nodes=100, cpu=400... Repeatable."),
]
Below = Annotated[
    int, typer.Option("--scale-down-below", min=0, max=100, metavar="PERCENT", help="Keep nodes fuller than this.")
]


def management_from(
    own: Target, kubeconfig: str | None, context: str | None, namespaces: list[str] | None, cluster_name: str | None
) -> Management:
    elsewhere = Target(kubeconfig or own.kubeconfig, context) if kubeconfig or context else None
    return Management(elsewhere, tuple(dict.fromkeys(namespaces or ())), cluster_name)


def refuse_with_files(files: list[str] | None, management: Management) -> None:
    if files and management != Management():
        raise InputError("With -f, Machines come from the files. Give them only this cluster's.")


def caps_from(written: list[str] | None) -> dict[str, int]:
    from berth.autoscaler.scale_up.caps import parse_caps

    try:
        return parse_caps(written or [])
    except ValueError as error:
        raise InputError(f"--cluster-cap: {error}") from None
