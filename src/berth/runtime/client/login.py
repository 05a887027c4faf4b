"""The token or client certificate that an exec plugin or an OIDC provider issues."""

import math
import time
from dataclasses import dataclass, field

_RENEW_EARLY_SECONDS = 30


@dataclass(frozen=True)
class Login:
    token: str = field(repr=False)
    expires_at: float = math.inf  # in seconds since the epoch; the monotonic clock stops while a laptop sleeps
    certificate: str = field(repr=False, default="")
    key: str = field(repr=False, default="")
    obtained_at: float = field(default_factory=time.time)

    @property
    def renew_at(self) -> float:
        """When to ask for the next. A plugin may give the same token until it expires, so this is never at once."""
        lifetime = self.expires_at - self.obtained_at
        return self.obtained_at + max(lifetime - _RENEW_EARLY_SECONDS, lifetime / 2, 1)
