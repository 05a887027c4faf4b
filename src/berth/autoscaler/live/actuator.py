"""The interface through which the autoscaler changes a provider's groups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from berth.nodegroups.offering import Offering
from berth.nodegroups.provider import Instance, ProvidedGroup
from berth.runtime.client.api import ApiClient
from berth.runtime.controller import ControllerContext

G = TypeVar("G", bound=ProvidedGroup)


class Actuator(ABC, Generic[G]):
    """Makes a provider's writes. Each method gets the group as the provider reported it at the start of the step.

    A method that fails raises ApiError, with status 409 if the group has changed since. Nothing is tried again: the
    next step reads the group and decides afresh.
    """

    def __init__(self, context: ControllerContext, management: ApiClient) -> None:
        self.context, self.management = context, management

    @abstractmethod
    async def increase(self, group: G, offerings: Sequence[Offering | None]) -> None:
        """Requests one node for each entry. An entry is None if the group lists no offerings."""

    @abstractmethod
    async def delete_nodes(self, group: G, instances: Sequence[Instance]) -> None:
        """Deletes exactly these instances, whose nodes are drained, and lowers the target size by as many."""

    @abstractmethod
    async def cancel_requests(self, group: G, instances: Sequence[Instance], uncreated: int) -> None:
        """Withdraws these instances, which never had a node, and `uncreated` requests that have no instance."""

    async def cancel_deletion(self, group: G, instance: Instance) -> None:
        """Undoes one of the group's `orphaned_deletions`. A provider that deletes in one write has none."""
