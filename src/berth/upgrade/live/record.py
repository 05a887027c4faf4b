"""An upgrade's state, kept in a ConfigMap so that any process can carry on."""

import time

import msgspec
from msgspec import Struct

from berth.errors import InputError
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import api_path
from berth.upgrade.result import Blocked, RunReport

VERSION = 1
RUN, PAUSE, ABORT = "run", "pause", "abort"


class Updating(Struct):
    mark: str  # the updater's note of how things stood before it began
    drivers: list[str]


class State(Struct, rename="camel", kw_only=True):
    """Times are Unix seconds."""

    version: int = VERSION
    updater: str
    targets: dict[str, str]  # each node's UID
    started_at: float
    planned_seconds: float | None
    phase: str = "running"
    ended_at: float | None = None
    soak_until: float | None = None
    draining: list[str] = []
    updating: dict[str, Updating] = {}
    updated: list[str] = []
    failed: list[str] = []  # these stay cordoned until an update of theirs succeeds
    blocked: list[Blocked] = []

    def report(self, name: str) -> RunReport:
        in_flight = sorted({*self.draining, *self.updating})
        return RunReport(
            name=name,
            phase=self.phase,
            updated=self.updated,
            in_flight=in_flight,
            left=sorted(self.targets.keys() - {*in_flight, *self.updated}),
            blocked=self.blocked,
            planned_seconds=self.planned_seconds,
            seconds=round((self.ended_at or time.time()) - self.started_at, 1),
        )


class Record:
    """Only the Lease's holder writes `state`. Anyone may write `control`, which is why it has its own key."""

    def __init__(self, client: ApiClient, namespace: str, name: str) -> None:
        self._client = client
        self._collection = api_path("v1", "ConfigMap", namespace)
        self.namespace, self.name = namespace, name
        self.object_name = f"berth-upgrade-{name}"

    async def read(self) -> tuple[State, str] | None:
        """The state and the control word."""
        if (stored := await self._client.find(f"{self._collection}/{self.object_name}")) is None:
            return None
        data = stored.get("data", {})
        try:
            if (version := msgspec.json.decode(data.get("state", ""))["version"]) != VERSION:
                raise ValueError(f"it has version {version}, and this Berth reads {VERSION}")
            return msgspec.json.decode(data["state"], type=State), data.get("control", RUN)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"ConfigMap/{self.namespace}/{self.object_name}: data.state: {error}") from None

    async def require(self) -> tuple[State, str]:
        if (found := await self.read()) is None:
            raise InputError(f"There is no upgrade named {self.name} in namespace {self.namespace}.")
        return found

    async def create(self, state: State) -> None:
        data = {"state": msgspec.json.encode(state).decode(), "control": RUN}
        await self._client.create(self._collection, {"metadata": {"name": self.object_name}, "data": data})

    async def save(self, state: State) -> None:
        await self._write(state=msgspec.json.encode(state).decode())

    async def set_control(self, word: str) -> None:
        await self._write(control=word)

    async def _write(self, **data: str) -> None:
        await self._client.patch(f"{self._collection}/{self.object_name}", {"data": data})
