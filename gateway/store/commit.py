"""Group commit: notifications that arrive during a write share the next one."""

import asyncio
from collections import deque

from msgspec import Struct

from gateway.store.partition import DurableWriter, Partition, RedisFull
from gateway.store.wire.accepting import NewNotification, Stored

KEY_SECONDS = 25 * 3600
# Bounds on a group, so that no script holds Redis for long.
GROUP_DELIVERIES = 1000
GROUP_BYTES = 4 * 1024 * 1024


class _Waiting(Struct):
    notifications: list[NewNotification]
    blobs: dict[str, bytes]
    weight: float
    done: asyncio.Future[list[str]]


def weight(notification: NewNotification) -> float:
    """The share of a group that it fills."""
    return len(notification.deliveries) / GROUP_DELIVERIES + len(notification.fields[1]) / GROUP_BYTES


class GroupCommit:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._durable = DurableWriter(partition)
        self._waiting: deque[_Waiting] = deque()
        self._writer: asyncio.Task[None] | None = None

    def store(self, notifications: list[NewNotification], blobs: dict[str, bytes]) -> asyncio.Future[list[str]]:
        """For each: "", STALE_PROFILE, or the id and fingerprint of the notification that holds its idempotency key."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[list[str]] = loop.create_future()
        self._waiting.append(_Waiting(notifications, blobs, sum(map(weight, notifications)), done))
        self._writer = self._writer or loop.create_task(self._write_all())
        return done

    async def holder(self, key: str) -> str:
        found: bytes | None = await self._partition.redis.get(self._partition.key(f"key:{key}"))
        return found.decode() if found else ""

    async def _write_all(self) -> None:
        while self._waiting:
            group, filled = [], 0.0
            while self._waiting and filled < 1:
                group.append(self._waiting.popleft())
                filled += group[-1].weight
            try:
                stored = await self._write(group)
            except Exception as error:
                # Those behind would each wait out a time-out of their own.
                group.extend(self._waiting)
                self._waiting.clear()
                for each in group:
                    if not each.done.done():
                        each.done.set_exception(error)
                continue
            end = 0
            for each in group:
                holders = stored.holders[end : (end := end + len(each.notifications))]
                if each.done.done():
                    continue
                if stored.full and not all(holders):
                    each.done.set_exception(RedisFull("Redis is nearly full"))
                else:
                    each.done.set_result(holders)
        self._writer = None

    async def _write(self, group: list[_Waiting]) -> Stored:
        notifications = [notification for each in group for notification in each.notifications]
        blobs = {name: content for each in group for name, content in each.blobs.items()}
        supplied: list[str] = []
        while True:
            positions = dict.fromkeys(blobs, 0) | {name: place for place, name in enumerate(supplied, 2)}
            given = {"notifications": notifications, "blobs": positions, "key_seconds": KEY_SECONDS}
            stored = await self._durable.run("accept", given, Stored, *[blobs[name] for name in supplied])
            if not stored.missing_blobs:
                return stored
            supplied += stored.missing_blobs
