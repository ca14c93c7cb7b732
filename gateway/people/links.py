"""Unsubscribe links. A token names a tenant, a category and an address's digest, never the address."""

import base64
import hmac
import time
from typing import NamedTuple

from gateway.settings import Settings
from gateway.store.people import People

_KEY_CACHE_SECONDS = 60


class OptOut(NamedTuple):
    tenant: str
    digest: str
    category: str


class Links:
    def __init__(self, settings: Settings, people: People) -> None:
        self.base = settings.public_url or (f"http://{settings.listen}" if settings.dev else None)
        self._people = people
        self._key, self._key_until = b"", 0.0

    async def url(self, opt_out: OptOut) -> str:
        return self._url(opt_out, await self._signing_key())

    def example(self, opt_out: OptOut) -> str:
        """As long as the real one, for proving that a message renders."""
        return self._url(opt_out, b"")

    async def read(self, token: str) -> OptOut | None:
        payload, _, signature = token.partition(".")
        if not hmac.compare_digest(signature.encode(), _sign(await self._signing_key(), payload).encode()):
            return None
        return OptOut(*base64.urlsafe_b64decode(payload + "==").decode().split(" ", 2))

    def _url(self, opt_out: OptOut, key: bytes) -> str:
        payload = _encode(" ".join(opt_out).encode())
        return f"{self.base}/unsubscribe/{payload}.{_sign(key, payload)}"

    async def _signing_key(self) -> bytes:
        if time.monotonic() >= self._key_until:
            self._key = await self._people.signing_key()
            self._key_until = time.monotonic() + _KEY_CACHE_SECONDS
        return self._key


def _encode(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def _sign(key: bytes, payload: str) -> str:
    return _encode(hmac.digest(key, payload.encode(), "sha256")[:16])
