"""Settings that are written as one string and have parts: addresses and URLs."""

import re
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from gateway.model.callers import EVERY_TENANT, TENANT_RULE, is_tenant

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<name>[\w.-]+)):(?P<port>[0-9]{1,5})", re.ASCII)
_REDIS_SHAPE = (
    "must look like redis://USER:PASSWORD@HOST:6379/0. In a password, write # as %23, / as %2F, ? as %3F, "
    "@ as %40, [ as %5B, ] as %5D and % as %25"
)


class Listen(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        match = _HOST_AND_PORT.fullmatch(str(value).strip())
        if not match or not 0 < int(match["port"]) < 65536:
            raise ValueError('must be HOST:PORT, such as "127.0.0.1:8000", "0.0.0.0:8000" or "[::1]:8000"')
        return cls(match["ipv6"] or match["name"], int(match["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local_url(self) -> str:
        """Where a client on the same machine finds this listener."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{self._replace(host=host)}"


def _check_tenant(name: str) -> str:
    if not is_tenant(name):
        raise ValueError(f"must be {TENANT_RULE}")
    return name


Tenant = Annotated[str, AfterValidator(_check_tenant)]
TenantOrAll = Annotated[str, AfterValidator(lambda name: name if name == EVERY_TENANT else _check_tenant(name))]


def check_country(text: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if (code := text.strip().upper()) not in SUPPORTED_REGIONS:
        raise ValueError('must be a two-letter ISO 3166 code, such as "IN", or "GB" for the United Kingdom')
    return code


def check_public_url(url: str) -> str:
    url = url.strip().rstrip("/")
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url) or not url.isascii():
        raise ValueError("must look like https://notify.example.com: in ASCII, with no login, query or fragment")
    return url


def check_redis_url(secret: SecretStr) -> SecretStr:
    from redis import RedisError
    from redis.asyncio import ConnectionPool

    url = secret.get_secret_value().strip()
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must start with redis://, rediss:// or unix://")
    if not _splits_cleanly(url):
        raise ValueError(_REDIS_SHAPE)
    try:
        ConnectionPool.from_url(url).make_connection()  # type: ignore[no-untyped-call]  # opens nothing
    except (TypeError, ValueError, RedisError) as error:
        raise ValueError(f"has an option that Redis's client refuses: {error}") from None
    return SecretStr(url)


def _splits_cleanly(url: str) -> bool:
    """A raw `#`, `/` or `?` in a password would make part of it the host, which then shows in every error."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return False
    if "#" in url or "@" in parts.path + parts.query:
        return False
    if parts.scheme == "unix":
        return bool(parts.path) and not parts.hostname
    return bool(parts.hostname) and port != 0 and bool(re.fullmatch(r"/?[0-9]*", parts.path))
