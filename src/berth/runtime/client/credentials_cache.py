"""Keeps a client's credentials, and renews them before they expire and after a 401."""

import asyncio
import time

from berth.errors import BerthError
from berth.runtime.client.credentials import Credentials, log_in
from berth.runtime.client.kubeconfig import Context

_RETRY_SECONDS = 5


class CredentialsCache:
    """Renews credentials in a task of its own, which all requests share.

    So a slow login delays no request while the old credentials last, and a request that times out does not end it.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: Credentials | None = None
        self._renewal: asyncio.Task[Credentials | BerthError] | None = None
        self._rejected: Credentials | None = None
        self._renew_at = 0.0

    async def current(self, rejected: Credentials | None = None) -> Credentials:
        """The credentials for a request. `rejected` are those that have just got a 401. Raises BerthError."""
        known = self._known
        if rejected is known:
            self._rejected = rejected
        if known and known is not self._rejected:
            if time.time() < self._renew_at:
                return known
            if not known.expired:
                self._start_renewal()
                return known
        result = await asyncio.shield(self._start_renewal())
        if isinstance(result, BerthError):
            raise result
        return result

    async def close(self) -> None:
        """Ends a login that is in progress."""
        if self._renewal and self._renewal.cancel():
            await asyncio.wait([self._renewal])

    def _start_renewal(self) -> asyncio.Task[Credentials | BerthError]:
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return self._renewal

    async def _renew(self) -> Credentials | BerthError:
        try:
            self._known = await log_in(self._context, self._rejected.login if self._rejected else None)
        except BerthError as error:  # returned, since no request may be waiting for it
            self._renew_at = time.time() + _RETRY_SECONDS
            return error
        self._renew_at = self._known.renew_at
        return self._known
