"""What readiness, metrics and the console read."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gateway.store.partition import Partition
from gateway.store.records import HOLDINGS, SUPPRESSION_BYTES, SUPPRESSION_COUNTS
from gateway.store.wire.reading import State

LARGEST_HOLDERS = 10


class Figures:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key

    async def server(self) -> dict[str, Any]:
        """Redis's INFO, after proving that it takes a write."""
        await self._redis.set(self._key("writable"), 1, ex=60)
        info: dict[str, Any] = await self._redis.info()
        return info

    async def state(self, providers: Sequence[str]) -> State:
        """`providers` are keys, with at least one of each channel."""
        return await self._partition.run("health", providers, State)

    async def count(self, name: str, amount: int) -> None:
        await self._redis.hincrby(self._key("counts"), name, amount)

    async def counts_for(self, code: str, *names: str) -> list[int]:
        return [
            int(found or 0) for found in await self._redis.hmget(self._key("counts"), [f"{n}|{code}" for n in names])
        ]

    async def counts(self) -> dict[str, int]:
        """With `held|TENANT` for the tenants that hold the most bytes."""
        held: Counter[str] = Counter()
        for name, bytes_each in ((HOLDINGS, 1), (SUPPRESSION_COUNTS, SUPPRESSION_BYTES)):
            for tenant, count in await self._redis.zrevrange(self._key(name), 0, 10 * LARGEST_HOLDERS, withscores=True):
                held[f"held|{tenant.decode()}"] += int(count) * bytes_each
        return _numbers(await self._redis.hgetall(self._key("counts"))) | dict(held.most_common(LARGEST_HOLDERS))

    async def outcomes_by_hour(self, hours: int = 24) -> dict[int, dict[str, int]]:
        """Keyed by each hour's start in epoch seconds, oldest first."""
        this_hour = int(time.time() // 3600)
        span = range(this_hour - hours + 1, this_hour + 1)
        pipeline = self._redis.pipeline(transaction=False)
        for hour in span:
            pipeline.hgetall(self._key(f"hour:{hour}"))
        return {hour * 3600: _numbers(found) for hour, found in zip(span, await pipeline.execute(), strict=True)}


def _numbers(found: dict[bytes, bytes]) -> dict[str, int]:
    return {name.decode(): int(value) for name, value in found.items()}
