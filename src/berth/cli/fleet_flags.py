"""Flags about member clusters, which several commands share."""

from typing import Annotated

import typer

FLEET_NAMESPACE = "berth-system"

FleetNamespace = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"Where the members are registered. Defaults to {FLEET_NAMESPACE}.")
]
DecisionNamespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where FleetDecisions are: Argo CD's, if it delivers.")
]
AllowExec = Annotated[
    bool, typer.Option("--allow-member-exec", help="Let a member's kubeconfig run commands and read files.")
]
