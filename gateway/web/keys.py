"""Who is calling, and whether they may."""

from collections.abc import Mapping
from hashlib import sha256
from urllib.parse import urlsplit

from gateway.common.loopback import is_loopback
from gateway.model.callers import DEFAULT_TENANT, Caller
from gateway.model.problems import Refused
from gateway.settings import Settings

CHANGE, LOOK, WATCH = ("send", "admin"), ("send", "read", "admin"), ("metrics", "read", "admin")
DEVELOPER = Caller("developer", "admin", DEFAULT_TENANT, None, manages_tenants=True)


class Keys:
    def __init__(self, settings: Settings) -> None:
        self.keyless = settings.dev and not settings.keys
        # Looked up by hash, so that the time taken says nothing about a secret.
        self._callers = {
            sha256(key.secret.get_secret_value().encode()).digest(): key.caller(name)
            for name, key in settings.keys.items()
        }

    def find(self, secret: bytes) -> Caller | None:
        return self._callers.get(sha256(secret.strip()).digest())

    def admit(self, authorization: bytes, roles: tuple[str, ...]) -> Caller:
        if self.keyless:
            return DEVELOPER
        if authorization[:7].lower() != b"bearer ":
            raise Refused(401, "send a key, as `Authorization: Bearer SECRET`")
        if (caller := self.find(authorization[7:])) is None:
            raise Refused(401, "this key is not known")
        if caller.role not in roles:
            raise Refused(403, f"this needs a key with the role {' or '.join(roles)}; this one has {caller.role}")
        return caller


def refuse_other_sites(headers: Mapping[bytes, bytes]) -> None:
    """Without keys, a page on any site could make a browser on this machine call us, directly or by its own DNS."""
    host = headers.get(b"host", b"").decode("latin-1")
    if not _names_loopback(host):
        raise Refused(403, "without keys, only requests addressed to localhost are answered")
    origin = headers.get(b"origin", b"").decode("latin-1")
    if origin not in ("", f"http://{host}") or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        raise Refused(403, "without keys, requests from other sites' pages are refused; type the address instead")


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
