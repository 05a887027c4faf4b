"""The clusters that a command connects to, and the addresses that it listens on."""

from typing import NamedTuple


class Target(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None


class Management(NamedTuple):
    """Where to read Machines and machine pools, and which of them belong to this cluster."""

    target: Target | None = None  # the management cluster; None if the Machines are on the workload cluster itself
    namespaces: tuple[str, ...] = ()
    cluster_name: str | None = None


class Address(NamedTuple):
    host: str
    port: int
