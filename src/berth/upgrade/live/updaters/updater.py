"""The interface of an updater, which changes or replaces a node once it is empty."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import ClassVar

from berth.kube.objects.node import Node

Confirm = Callable[[], Awaitable[None]]
"""Raises UpdateFailedError unless the API server still shows the node cordoned and empty."""


class UpdateFailedError(Exception):
    pass


class Updater(ABC):
    replaces: ClassVar[bool] = False  # the node is deleted, and another comes
    retires: ClassVar[bool] = False  # the node stays cordoned, and none comes

    async def needing_update(self, nodes: list[Node]) -> list[Node]:
        """Those of the nodes that are outdated. Raises InputError, before any change, if it cannot update them."""
        return nodes

    async def take_over(self, nodes: list[Node], started_at: float) -> None:  # noqa: B027 - few updaters need it
        """Is called once the Leases are held, to take up what earlier processes of the upgrade left on its nodes."""

    def timed_out(self, node: str) -> str:
        """Is told that the node's time is up, and says what it was waiting for."""
        return "the update"

    def exclude_successors(self, nodes: set[str]) -> None:  # noqa: B027 - only updaters that replace nodes need it
        """Names the nodes that an earlier process took as successors, so that none is counted twice."""

    @abstractmethod
    async def mark(self, node: str) -> str:
        """A note of how the node stands before its update, such as its bootID. It is stored, and handed to `update`."""

    @abstractmethod
    async def update(self, node: str, mark: str, confirm: Confirm) -> str | None:
        """Updates the node, and returns the one that then takes pods. A restart calls it again with the same mark.

        It calls `confirm` just before each try of the step that cannot be undone.
        """
