"""The base class of controllers, and the context that each is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from aiohttp import web

from berth.config.run import RunSettings
from berth.kube.objects.meta import KubeObject
from berth.runtime.client.api import ApiClient
from berth.runtime.events import Recorder
from berth.runtime.informer.cache import InformerCache


@dataclass
class ControllerContext:
    settings: RunSettings
    client: ApiClient
    cache: InformerCache
    events: Recorder
    holds_lease: Callable[[], bool]

    def may_act(self) -> bool:
        """Whether this replica may write: it holds the Lease, and all the watches of its informer cache are up."""
        return self.holds_lease() and self.cache.current.is_set()


class Controller(ABC):
    kinds: ClassVar[tuple[type[KubeObject], ...]]  # what its informer cache watches
    needs_lease: ClassVar[bool] = True

    def __init__(self, context: ControllerContext) -> None:
        self.context = context

    @abstractmethod
    async def lead(self) -> None:
        """Runs the controller until it is cancelled. Called each time it becomes leader, once its cache has synced."""

    def webhooks(self) -> list[web.RouteDef]:
        """The controller's webhook routes, which are served whether or not this replica is the leader."""
        return []

    def is_in_burst(self) -> bool:
        """Whether so much work waits that saving CPU matters more than answering within milliseconds."""
        return False
