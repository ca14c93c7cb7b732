"""Reaching Redis, directly or through Sentinel."""

from typing import Any

import redis
import redis.asyncio
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from gateway.settings import Settings
from gateway.store.durability import Durability
from gateway.store.sentinels import SENTINEL_TIMEOUT, Sentinels

TIMEOUT = 5.0


def _client(library: Any, settings: Settings, **options: Any) -> Any:
    """`library` is `redis` or `redis.asyncio`, which are built alike."""
    assert settings.redis_url
    url = settings.redis_url.get_secret_value()
    options |= {"protocol": 2, "socket_timeout": TIMEOUT, "socket_connect_timeout": 2, "max_connections": 1000}
    if not settings.sentinel:
        return library.Redis.from_url(url, **options)
    options |= parse_url(url)
    name = options.pop("host")
    options.pop("port", None)
    options["ssl"] = options.pop("connection_class", None) is not None
    tls = {key: value for key, value in options.items() if key.startswith("ssl")}
    password = settings.sentinel.password and settings.sentinel.password.get_secret_value()
    asking = {"password": password, "socket_timeout": SENTINEL_TIMEOUT, "socket_connect_timeout": SENTINEL_TIMEOUT}
    sentinel = library.Sentinel(settings.sentinel.nodes, sentinel_kwargs=asking | tls | {"protocol": 2})
    # A URL's host is read in lower case, but a master's name is matched exactly.
    start = url.lower().rindex(name)
    return sentinel.master_for(url[start : start + len(name)], **options)


def blocking_client(settings: Settings) -> redis.Redis:
    """For RQ, which changes the time-outs of the pool that it is given."""
    client: redis.Redis = _client(redis, settings)
    return client


class Connection:
    def __init__(self, settings: Settings) -> None:
        # No retries here: a caller knows whether to repeat or to answer 503.
        self.redis: Any = _client(redis.asyncio, settings, retry=Retry(NoBackoff(), 0))
        self.sentinels = Sentinels(self.redis.connection_pool) if settings.sentinel else None
        self.durability = Durability(self.sentinels, settings.allow_volatile_redis)

    def use(self, settings: Settings) -> None:
        """Takes up the one setting of Redis's that a reload may change."""
        self.durability.accepts_loss = settings.allow_volatile_redis

    async def aclose(self) -> None:
        await self.redis.aclose()
        if self.sentinels:
            await self.redis.connection_pool.sentinel_manager.aclose()
