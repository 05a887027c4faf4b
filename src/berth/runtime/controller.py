"""What every controller is given, and what it must offer."""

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
        """Whether a decision made now would be the only one, and be made on current facts."""
        return self.holds_lease() and self.cache.current.is_set()


class Controller(ABC):
    kinds: ClassVar[tuple[type[KubeObject], ...]]  # what its mirror must hold
    needs_lease: ClassVar[bool] = True

    def __init__(self, context: ControllerContext) -> None:
        self.context = context

    @abstractmethod
    async def lead(self) -> None:
        """Runs, on a mirror that has caught up, until it is cancelled. It may be called again."""

    def webhooks(self) -> list[web.RouteDef]:
        """Served whether or not this replica leads."""
        return []
