"""The interface of an updater, which changes or replaces a node once it is empty."""

from abc import ABC, abstractmethod
from typing import ClassVar

from berth.kube.objects.node import Node


class UpdateFailedError(Exception):
    pass


class Updater(ABC):
    replaces: ClassVar[bool] = False  # the node is deleted, and another comes
    retires: ClassVar[bool] = False  # the node stays cordoned, and none comes

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        """Those of the nodes that are outdated. Raises InputError, before any change, if it cannot update them."""
        return nodes

    def exclude_successors(self, nodes: set[str]) -> None:  # noqa: B027 - only updaters that replace nodes need it
        """Names the nodes that an earlier process took as successors, so that none is counted twice."""

    @abstractmethod
    async def mark(self, node: str) -> str:
        """A note of how the node stands before its update, such as its bootID. It is stored, and handed to `update`."""

    @abstractmethod
    async def update(self, node: str, mark: str) -> str | None:
        """Updates the node, and returns the one that then takes pods. A restart calls it again with the same mark."""
