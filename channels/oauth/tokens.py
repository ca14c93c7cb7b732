"""The access token in use, renewed before it ends by one request, however many wait for it."""

import asyncio
import logging
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING

from channels.errors import DeliveryError

if TYPE_CHECKING:
    from channels.oauth.endpoint import TokenEndpoint

log = logging.getLogger(__name__)
# In seconds. A token with a short life gets a share of that instead.
_RENEW_AHEAD, _LAST_USE_AHEAD, _BETWEEN_TRIES = 300, 30, 10


@dataclass(slots=True, frozen=True, eq=False)
class AccessToken:
    value: str = field(repr=False)
    life: float
    ends_at: float

    @property
    def is_good(self) -> bool:
        """Whether a send that starts now may rely on it."""
        return monotonic() < self.ends_at - min(_LAST_USE_AHEAD, self.life / 10)


class Tokens:
    def __init__(self, endpoint: "TokenEndpoint") -> None:
        self._endpoint = endpoint
        self.current: AccessToken | None = None
        self._renew_at = 0.0
        self._renewal: asyncio.Task[AccessToken | DeliveryError] | None = None

    async def get(self, refused: AccessToken | None = None) -> AccessToken:
        """A good token other than the `refused` one, or `DeliveryError`."""
        if (token := self.current) and token is not refused and token.is_good:
            self.keep_fresh()
            return token
        if isinstance(outcome := await asyncio.shield(self._renew()), DeliveryError):
            raise outcome
        return outcome

    def keep_fresh(self) -> None:
        """Call it at each use. It renews in the background, so that no send waits."""
        if monotonic() >= self._renew_at:
            self._renew()

    async def aclose(self) -> None:
        if self._renewal:
            await asyncio.wait([self._renewal])  # its answer may hold the only refresh token that still works
        await self._endpoint.aclose()

    def _renew(self) -> asyncio.Task[AccessToken | DeliveryError]:
        if not self._renewal or self._renewal.done():
            self._renewal = asyncio.create_task(self._fetch())
        return self._renewal

    async def _fetch(self) -> AccessToken | DeliveryError:
        asked_at = monotonic()
        try:
            value, life = await self._endpoint.fetch()
        except DeliveryError as error:
            if (token := self.current) and token.is_good:
                log.warning("An OAuth token could not be renewed before its end: %s", error.words)
            pause = min(_BETWEEN_TRIES, token.life / 20) if token else 0
            self._renew_at = monotonic() + max(pause, error.retry_after or 0)
            return error
        self.current = AccessToken(value, life, asked_at + life)
        self._renew_at = asked_at + life - min(_RENEW_AHEAD, life / 2)
        return self.current
