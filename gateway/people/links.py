"""Unsubscribe links. A token names a tenant, a category and an address's digest, never the address.

A signature follows. If the recipient has an id, its digest takes that place, encrypted in a way that also vouches for
the rest: ids are often easy to guess from their digests, and would show that two addresses are one person's.
"""

import base64
import hmac
import time
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from gateway.model.digests import id_digest
from gateway.settings import Settings
from gateway.store.people import People

_KEY_CACHE_SECONDS = 60


class OptOut(NamedTuple):
    tenant: str
    digest: str
    category: str
    person: str = ""  # the digest of the recipient's id


class Links:
    def __init__(self, settings: Settings, people: People) -> None:
        self.base = settings.public_url or (f"http://{settings.listen}" if settings.dev else None)
        self._people = people
        self._key, self._key_until = b"", 0.0

    async def url(self, opt_out: OptOut) -> str:
        key, payload = await self._signing_key(), _payload(opt_out)
        proof = _seal(key, payload, opt_out.person) if opt_out.person else _sign(key, payload)
        return f"{self.base}/unsubscribe/{payload}.{proof}"

    def example(self, opt_out: OptOut) -> str:
        """At least as long as the real one, for proving that a message renders."""
        return f"{self.base}/unsubscribe/{_payload(opt_out)}.{_LONGEST_PROOF}"

    async def read(self, token: str) -> OptOut | None:
        payload, _, proof = token.partition(".")
        key, person = await self._signing_key(), ""
        if not hmac.compare_digest(proof.encode(), _sign(key, payload).encode()):
            try:
                person = _cipher(key).decrypt(_decode(proof), [payload.encode()]).hex()
            except (InvalidTag, ValueError):
                return None
        tenant, digest, category = _decode(payload).decode().split(" ", 2)
        return OptOut(tenant, digest, category, person)

    async def _signing_key(self) -> bytes:
        if time.monotonic() >= self._key_until:
            self._key = await self._people.signing_key()
            self._key_until = time.monotonic() + _KEY_CACHE_SECONDS
        return self._key


def _payload(opt_out: OptOut) -> str:
    return _encode(f"{opt_out.tenant} {opt_out.digest} {opt_out.category}".encode())


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def _encode(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def _sign(key: bytes, payload: str) -> str:
    return _encode(hmac.digest(key, payload.encode(), "sha256")[:16])


def _seal(key: bytes, payload: str, person: str) -> str:
    return _encode(_cipher(key).encrypt(bytes.fromhex(person), [payload.encode()]))


@lru_cache(maxsize=2)
def _cipher(key: bytes) -> AESSIV:
    """It needs no nonce, so each attempt at a message has the same link."""
    return AESSIV(hmac.digest(key, b"the person in a link", "sha512"))


_LONGEST_PROOF = _seal(b"", "example", id_digest("example"))
