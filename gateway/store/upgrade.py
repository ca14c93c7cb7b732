"""Bringing format 1 up to date while the gateway runs.

Format 1's own lanes and indexes are the list of what is left: each step takes records off them, atomically. So it can
be killed at any moment, every process may help, and what an old process adds meanwhile is found in the same way.
"""

import asyncio
import contextlib
import time

from redis.exceptions import RedisError

from gateway.model.callers import EVERY_TENANT
from gateway.model.statuses import OPEN
from gateway.store.partition import Partition

_CHANNELS = ("email", "sms", "webhook")  # those that format 1 had
_SEARCH_WAITS_SECONDS = 2
_STOPS_EVERY_SECONDS = 30


class Upgrading(RedisError):
    """The answer would leave out what has not been brought up yet."""


class Upgrade:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key
        self._running: asyncio.Task[None] | None = None
        self._has_caught_up = False
        self._started = self._next_stops = 0.0

    @property
    def is_slow(self) -> bool:
        """Whether it has been at work for long enough to be noticed."""
        return not self._has_caught_up and 0 < self._started < time.monotonic() - _SEARCH_WAITS_SECONDS

    async def catch_up(self) -> None:
        """Bring up all but what an old worker has in flight."""
        if not self._running or self._running.done():
            self._running = asyncio.create_task(self._catch_up())
        await asyncio.shield(self._running)

    async def require(self) -> None:
        """For a search."""
        if not self._has_caught_up:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.catch_up(), _SEARCH_WAITS_SECONDS)
        if not self._has_caught_up:
            raise Upgrading

    async def take_over(self) -> None:
        """For an API that is ready: any old one then fails its readiness, so that a load balancer leaves it."""
        await self._partition.run("fence", "take over", bool)

    async def _catch_up(self) -> None:
        await self._bring_up_stops()
        left = 0
        if indexes := [name.decode() for name in await self._redis.smembers(self._key("indexes"))]:
            self._started = self._started or time.monotonic()
            # What is urgent first, then the rest of the backlog, then the log.
            lanes = [name for each in _CHANNELS for name in await self._redis.zrange(self._key(f"lanes:{each}"), 0, -1)]
            for priority in "012":
                for lane in lanes:
                    await self._drain(f"lane:{priority}:{lane.decode()}")
            for name in sorted(indexes, key=lambda name: name.rpartition("|")[2] not in OPEN):
                left += await self._drain(f"index:{name}")
        self._has_caught_up |= not left

    async def _drain(self, key: str) -> int:
        """Returns how many entries had to stay."""
        skip, more = 0, True
        while more:
            given = {"key": key, "skip": skip, "channels": _CHANNELS}
            skip, more = await self._partition.run("upgrade", given, tuple[int, bool])
        return skip

    async def _bring_up_stops(self) -> None:
        """Again and again while there is an old API, since it may hear one; and a last time after it."""
        has_old_api, is_done = await self._redis.mget(self._key("probe"), self._key("format"))
        if (is_done and not has_old_api) or (has_old_api and time.monotonic() < self._next_stops):
            return
        await self._partition.run("fence", "begin", bool)
        start = self._key("suppressions:")
        names = {key.decode().removeprefix(start) async for key in self._redis.scan_iter(f"{start}*", 2000)}
        for tenant in sorted(names - {EVERY_TENANT}):
            given = {"tenant": tenant, "cursor": "0", "is_last": not has_old_api}
            while (cursor := await self._partition.run("upgrade_stops", given, str)) != "0":
                given["cursor"] = cursor
        self._next_stops = time.monotonic() + _STOPS_EVERY_SECONDS
        if not has_old_api:
            await self._partition.run("fence", "end", bool)
