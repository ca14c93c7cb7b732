"""Who is signed in. Sessions live in Redis, so that every API process knows them and a restart keeps them."""

import hmac
import secrets

from gateway.model.callers import Caller
from gateway.web.keys import Keys
from gateway.web.services import Services

COOKIE = "gateway_session"
LIFETIME_SECONDS = 12 * 3600
ROLES = ("read", "admin")


class Sessions:
    def __init__(self, gateway: Services, keys: Keys) -> None:
        self._stored, self._configured, self._keys = gateway.store.sessions, gateway.settings.keys, keys

    async def begin(self, caller: Caller) -> str:
        token = secrets.token_urlsafe(32)
        seal = _seal(self._configured[caller.name].secret.get_secret_value(), token)
        await self._stored.put(token, f"{seal} {caller.name}", LIFETIME_SECONDS)
        return token

    async def caller(self, token: str) -> Caller | None:
        """None also once the key is removed, has a new secret, or has lost its role."""
        if not token or not (stored := await self._stored.get(token)):
            return None
        seal, _, name = stored.partition(" ")
        key = self._configured.get(name)
        if not key or key.role not in ROLES:
            return None
        secret = key.secret.get_secret_value()
        return self._keys.find(secret.encode()) if hmac.compare_digest(seal, _seal(secret, token)) else None

    async def end(self, token: str) -> None:
        await self._stored.delete(token)


def csrf_token(token: str) -> str:
    return _seal(token, "csrf")


def _seal(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(), "sha256").hex()
