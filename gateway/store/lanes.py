"""A worker's side of the store: claim, settle, heartbeat and housekeeping."""

import time
from collections.abc import AsyncIterator, Sequence

from channels.contract import CHANNELS
from gateway.store.partition import DurableWriter, Partition
from gateway.store.wire.exchanging import Closed, Exchange, Exchanged, Outlook

PING_SECONDS = 5
# A little under a day, so that the sweep that erases them is not late.
SECRET_SECONDS = 86400 - 60


class Lanes:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key
        self._durable = {each: DurableWriter(partition, for_callers=False) for each in CHANNELS if partition.sentinels}

    async def exchange(self, exchange: Exchange) -> Exchanged:
        if self._durable:
            # Or what is sent from a master that is being replaced would be sent again from the next.
            return await self._durable[exchange.channel].run("exchange", exchange, Exchanged, b"replicas")
        return await self._partition.run("exchange", exchange, Exchanged)

    async def heartbeat(self, worker: str, providers: Sequence[str]) -> Outlook:
        """`providers` are the keys of those that it delivers."""
        return await self._partition.run("heartbeat", {"worker": worker, "providers": providers}, Outlook)

    async def leave(self, worker: str) -> None:
        await self._redis.hdel(self._key("delivering"), worker)

    async def sweep(self, retention: float, failed_retention: float) -> tuple[list[Closed], bool]:
        """What expired, and whether there is more to do."""
        given = {"done": retention, "failed": failed_retention, "secret": SECRET_SECONDS}
        return await self._partition.run("sweep", given, tuple[list[Closed], bool])

    async def wakes(self, worker: str) -> AsyncIterator[str]:
        """The name of a channel, each time that one of its destinations has work sooner than it had.

        It ends when its connection has died silently, or leads to a master that was replaced. While it lasts,
        others can tell that `worker` has not died.
        """
        sentinels = self._partition.sentinels
        async with self._redis.pubsub() as subscription:
            await subscription.subscribe(self._key("wake"), self._key(f"worker:{worker}"))
            heard = time.monotonic()
            while not (sentinels and sentinels.have_left(subscription.connection)):
                if message := await subscription.get_message(timeout=1):
                    heard = time.monotonic()
                    if message["type"] == "message":
                        yield message["data"].decode()
                elif (silence := time.monotonic() - heard) > 2 * PING_SECONDS:
                    return
                elif silence > PING_SECONDS:
                    await subscription.ping("")

    async def blob(self, name: str) -> bytes:
        content: bytes | None = await self._redis.hget(self._key(f"blob:{name}"), "content")
        if content is None:
            raise LookupError("its template or attachment is no longer in Redis")
        return content
