"""Flags about member clusters, which several commands share."""

from typing import Annotated

import typer

FLEET_NAMESPACE = "berth-system"

FleetNamespace = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help=f"The namespace in which member clusters are registered. Defaults to {FLEET_NAMESPACE}."
    ),
]
DecisionNamespace = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The namespace of FleetDecisions. With Argo CD, use its namespace. Defaults to --fleet-namespace.",
    ),
]
AllowExec = Annotated[
    bool,
    typer.Option(
        "--allow-member-exec", help="Let a member cluster's kubeconfig run exec plugins and read local files."
    ),
]
