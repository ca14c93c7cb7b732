"""Bringing format 1 up to date while the gateway runs.

Format 1's own lanes and indexes are the list of what is left: each step takes records off them, atomically. So it can
be killed at any moment, every process may help, and what an old process adds meanwhile is found in the same way.
"""

import asyncio
import time

from redis.exceptions import RedisError

from gateway.model.statuses import OPEN
from gateway.store.partition import Partition
from gateway.store.records import FORMAT

_CHANNELS = ("email", "sms", "webhook")  # those that format 1 had
_SEARCH_WAITS_SECONDS = 2
# An old API confirms each change by adding 1 to this count, which now overflows. So it answers 503, and not that it has
# cancelled, erased or recorded a receipt for a record that it cannot read. It still accepts notifications.
_FENCE = ("changes", 2**63 - 1)


class Upgrading(RedisError):
    """The answer would leave out what has not been brought up yet."""


class Upgrade:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key
        self._running: asyncio.Task[None] | None = None
        self._has_caught_up = False
        self._started = 0.0

    @property
    def is_slow(self) -> bool:
        """Whether it has been at work for long enough to be noticed."""
        return not self._has_caught_up and 0 < self._started < time.monotonic() - _SEARCH_WAITS_SECONDS

    async def catch_up(self) -> None:
        """Bring up all but what an old worker has in flight. With nothing to do, it costs one command."""
        if not self._running or self._running.done():
            self._running = asyncio.create_task(self._catch_up())
        await asyncio.shield(self._running)

    async def require(self) -> None:
        """For a search."""
        if not self._has_caught_up:
            try:
                await asyncio.wait_for(self.catch_up(), _SEARCH_WAITS_SECONDS)
            except TimeoutError:
                raise Upgrading from None

    async def _catch_up(self) -> None:
        if not self._has_caught_up:
            await self._once()
        if indexes := [name.decode() for name in await self._redis.smembers(self._key("indexes"))]:
            self._started = time.monotonic()
            # What is urgent first, then the rest of the backlog, then the log.
            lanes = [name for each in _CHANNELS for name in await self._redis.zrange(self._key(f"lanes:{each}"), 0, -1)]
            for priority in "012":
                for lane in lanes:
                    await self._drain(f"lane:{priority}:{lane.decode()}")
            for name in sorted(indexes, key=lambda name: name.rpartition("|")[2] not in OPEN):
                await self._drain(f"index:{name}")
        self._has_caught_up = True

    async def _drain(self, key: str) -> None:
        skip, more = 0, True
        while more:
            given = {"key": key, "skip": skip, "channels": _CHANNELS}
            skip, more = await self._partition.run("upgrade", given, tuple[int, bool])

    async def _once(self) -> None:
        """What is not a record. The mark is set last, so that it is done again if it was cut short."""
        if await self._redis.exists(self._key("format")):
            return
        await self._mark("counts", *_FENCE)
        start = self._key("suppressions:")
        names = {key.decode().removeprefix(start) async for key in self._redis.scan_iter(f"{start}*", 2000)}
        for tenant in (tenants := sorted(names - {"*"})):
            given = {"tenant": tenant, "tenants": tenants, "cursor": "0"}
            while (cursor := await self._partition.run("upgrade_stops", given, str)) != "0":
                given["cursor"] = cursor
        await self._mark("format", "reached", FORMAT)

    async def _mark(self, key: str, field: str, value: int) -> None:
        """By script, which a full Redis still takes: its backlog cannot drain until it has been brought up."""
        await self._partition.run("mark", {"key": key, "field": field, "value": str(value)}, bool)
