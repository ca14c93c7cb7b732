"""Whether Redis would keep what it is given."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any

from redis.exceptions import AuthenticationError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from gateway.health.checks import Check
from gateway.settings import Settings
from gateway.store import PREFIX, Store
from gateway.store.acl import least_acl
from gateway.store.outages import is_for_lack_of_disk, is_for_lack_of_permission, private_disk
from gateway.store.wire.reading import State

LONGEST_WAIT = 2.0
NEARLY_FULL = 0.75


class RedisWatch:
    """It remembers what Redis had, so that it can tell a loss from a lack."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._was_durable = False
        self._asking: asyncio.Task[tuple[list[Check], State | None]] | None = None

    async def look(self, settings: Settings, required: bool) -> tuple[list[Check], State | None]:
        """`required` is whether anything must be delivered. Probes that arrive together share one look."""
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(self._look(settings, required))
        return await asyncio.shield(self._asking)

    async def _look(self, settings: Settings, required: bool) -> tuple[list[Check], State | None]:
        providers = [each.key for each in settings.all_providers]
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                info, state = await self._store.figures.server(), await self._store.figures.state(providers)
                await self._store.acl.rehearse(has_replica=info.get("connected_slaves", 0) > 0)
        except (RedisError, TimeoutError) as error:
            return [Check("redis", "fail", _why_unusable(error))], None
        return list(self._faults(settings, info, state, required)) or [Check("redis", "pass", "Takes writes.")], state

    def _faults(self, settings: Settings, info: dict[str, Any], state: State, required: bool) -> Iterator[Check]:
        has_replica = info.get("connected_slaves", 0) > 0
        durable = has_replica or bool(info.get("aof_enabled"))
        self._was_durable |= durable
        if required and info.get("maxmemory") and (policy_name := info.get("maxmemory_policy")) != "noeviction":
            detail = f"Redis may evict queued work ({policy_name}). Set its maxmemory-policy to noeviction."
            yield Check("redis.eviction", "fail", detail)
        if required and not durable and not settings.allow_volatile_redis:
            detail = (
                "Redis has neither AOF nor a replica, so a restart loses accepted notifications. "
                "Set `appendonly yes`, add a replica, or accept that with allow_volatile_redis = true."
            )
            yield Check("redis.persistence", "warn" if self._was_durable else "fail", detail)
        if state.memory_share >= NEARLY_FULL:
            detail = (
                f"Redis is {state.memory_share:.0%} full. From 80% the tenants that hold most are refused, and at 90% "
                "all; gateway_tenant_held_bytes in /metrics names them. Raise maxmemory, add workers, or delete dead "
                "letters."
            )
            yield Check("redis.memory", "warn", detail)
        if private_disk.is_short():
            yield Check("redis.disk", "warn", "The disk of data_dir is nearly full, which will stop Redis. Free some.")
        elif info.get("aof_enabled") and info.get("aof_last_bgrewrite_status") == "err":
            detail = (
                "Redis could not rewrite its AOF, which so grows and keeps erased data. Give it more disk or memory."
            )
            yield Check("redis.disk", "warn", detail)
        if self._store.upgrade.is_slow:
            detail = (
                "What an earlier release stored is being upgraded. Sending goes on; searches answer 503 until then."
            )
            yield Check("redis.upgrade", "warn", detail)


def _why_unusable(error: Exception) -> str:
    """Never the error's own text: the probe needs no key, and that may name hosts."""
    if isinstance(error, AuthenticationError):
        return "Redis refuses our password. Correct it in redis_url."
    if is_for_lack_of_permission(error):
        denied = _what_is_denied(str(error))
        return f"Redis's ACL denies us {denied}. Give the gateway's user these rules: {least_acl(PREFIX)}"
    if is_for_lack_of_disk(error):
        return "Redis cannot write to its disk, which is full or failing. Free some space there, or enlarge it."
    if isinstance(error, OutOfMemoryError):
        return "Redis is full and takes no writes. Raise its maxmemory; workers go on draining the backlog."
    if isinstance(error, ReadOnlyError):
        return "Redis is a read-only replica. Point redis_url at the master."
    if isinstance(error, ResponseError):
        return "Redis refuses our commands. It needs version 7 or later, no cluster, and scripts allowed."
    return (
        "Redis cannot be reached, or does not answer. Start it, or correct redis_url. "
        "If it keeps exiting, see whether its disk is full."
    )


def _what_is_denied(refusal: str) -> str:
    if command := re.search(r"run the '([a-z|]+)' command", refusal):
        return f"the command {command[1].upper().replace('|', ' ')}"
    if kind := re.search(r"\b(key|channel)s?\b", refusal):
        return f"a {kind[1]}"
    return "a command"
