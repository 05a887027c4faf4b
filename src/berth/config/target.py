"""Which cluster a command was pointed at, and where it listens."""

from typing import NamedTuple


class Target(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None


class Management(NamedTuple):
    """Where the objects of machine APIs are, and which of them are this cluster's."""

    target: Target | None = None  # None is the cluster itself
    namespaces: tuple[str, ...] = ()
    cluster_name: str | None = None


class Address(NamedTuple):
    host: str
    port: int
