"""Leader election on a Lease. The leader stops acting before anyone else may start."""

import asyncio
import contextlib
import socket
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import structlog

from berth.errors import ClusterError
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path

T = TypeVar("T")
_log = structlog.get_logger()


class LeaseLostError(ClusterError):
    pass


@dataclass(frozen=True)
class LeaseTiming:
    duration: int = 15  # how long others wait after the last renewal they saw
    give_up_after: float = 10  # how long the leader acts after the start of its last successful renewal
    retry: float = 2  # from the start of one renewal to the start of the next


class Lease:
    """One candidate's view of a Lease. It uses only the local monotonic clock, so clock skew does no harm."""

    def __init__(self, client: ApiClient, namespace: str, name: str, timing: LeaseTiming | None = None) -> None:
        self._client = client
        self._name = name
        self._collection = api_path("coordination.k8s.io/v1", "Lease", namespace)
        self.path = f"{self._collection}/{name}"
        self._timing = timing or LeaseTiming()
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._last_seen: tuple[object, float] = (None, 0)
        self._valid_until = 0.0
        self._last_attempt = 0.0
        self.holder = ""
        self.release_on_stop = True  # if False the Lease is left to expire, so that writes in flight can finish

    @property
    def held(self) -> bool:
        """Whether this process holds the Lease now.

        Check it just before a write: a process that was frozen wakes up with its tasks not yet cancelled.
        """
        return time.monotonic() < self._valid_until

    async def await_vacancy(self) -> None:
        """Waits for a dead holder's Lease to expire, without acquiring it.

        Raises ClusterError if the holder is alive.
        """
        first = None
        while (lease := await self._read_with_retries()) and self._held_by_another(spec := lease.get("spec", {})):
            if first not in (None, spec):
                raise ClusterError(f"Lease {self._name} is held by {self.holder}, which is still running.")
            first = spec
            await asyncio.sleep(self._timing.retry / 2)

    async def while_held(self, work: Callable[[], Awaitable[T]]) -> T:
        """Waits for the Lease and does the work. Cancels it, and raises LeaseLostError, if renewal fails."""
        while not await self._try_to_hold(self._timing.give_up_after):
            await asyncio.sleep(self._timing.retry)
        _log.info("leading", lease=self._name)
        task = asyncio.ensure_future(work())
        try:
            while not (await asyncio.wait([task], timeout=self._time_to_renewal()))[0]:
                await self._try_to_hold(self._time_left())
                if not self.held:
                    raise LeaseLostError(f"Lease {self._name} could not be renewed")
            return task.result()
        finally:
            try:
                await _stop(task)  # its clean-up may still act, if the Lease is still held
            finally:
                still_held, self._valid_until = self.held, 0
            if still_held and self.release_on_stop:
                await self._release()

    def _time_left(self) -> float:
        return max(0, self._valid_until - time.monotonic())

    def _time_to_renewal(self) -> float:
        return max(0, min(self._last_attempt + self._timing.retry, self._valid_until) - time.monotonic())

    async def _try_to_hold(self, within: float) -> bool:
        started = self._last_attempt = time.monotonic()
        try:
            # Half of the renew deadline, as in client-go, so that a hung request leaves time for another.
            async with asyncio.timeout(min(within, self._timing.give_up_after / 2)):
                taken = await self._take()
        except (ApiError, TimeoutError) as error:
            _log.warning("lease not taken", lease=self._name, error=str(error) or "timed out")
            return False
        self._valid_until = started + self._timing.give_up_after if taken else 0
        return taken

    async def _take(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        mine = {"holderIdentity": self._identity, "leaseDurationSeconds": self._timing.duration, "renewTime": now}
        lease = await self._read()
        if lease is None:
            await self._client.create(self._collection, {"metadata": {"name": self._name}, "spec": mine})
            return True
        spec = lease.get("spec", {})
        if self._held_by_another(spec):
            return False
        if self.holder != self._identity:
            mine |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        await self._write(lease, mine)
        return True

    def _held_by_another(self, spec: dict[str, Any]) -> bool:
        if spec != self._last_seen[0]:
            self._last_seen = (spec, time.monotonic())
        self.holder = spec.get("holderIdentity", "")
        unexpired = time.monotonic() - self._last_seen[1] < spec.get("leaseDurationSeconds", 0)
        return bool(unexpired and self.holder not in ("", self._identity))

    async def _release(self) -> None:
        """Releases the Lease, so that the next leader can start at once. If that fails, the Lease just expires."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.retry):
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._write(lease, {"holderIdentity": ""})

    async def _read_with_retries(self) -> Any:
        while True:
            try:
                return await self._read()
            except ApiError as error:
                if not error.transient:
                    raise
                _log.warning("lease not read", lease=self._name, error=str(error))
            await asyncio.sleep(self._timing.retry)

    async def _read(self) -> Any:
        return await self._client.find(self.path, attempts=1)

    async def _write(self, lease: Any, changes: dict[str, Any]) -> None:
        """Updates the Lease at the resourceVersion that was read, so that only one of two candidates succeeds."""
        body = lease | {"spec": lease.get("spec", {}) | changes}
        await self._client.request("PUT", self.path, body, attempts=1)


async def _stop(task: asyncio.Future[T]) -> None:
    """Cancels the task and waits for it, even if this one is cancelled meanwhile, as by the loss of an outer Lease."""
    task.cancel()
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
