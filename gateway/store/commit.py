"""Group commit: notifications that arrive during a write share the next one."""

import asyncio
from collections import deque

from msgspec import Struct

from gateway.store.partition import DurableWriter, Partition
from gateway.store.wire.accepting import Entry, Stored

KEY_SECONDS = 25 * 3600
_UPLOAD_SECONDS = 60
# Bounds on a group, so that no script holds Redis for long.
GROUP_DELIVERIES = 1000
GROUP_BYTES = 4 * 1024 * 1024


class _Waiting(Struct):
    entries: list[Entry]
    blobs: dict[str, bytes]
    weight: float
    done: asyncio.Future[list[str]]


def weight(entry: Entry) -> float:
    """The share of a group that it fills."""
    if isinstance(entry, str):
        return 1 / GROUP_DELIVERIES
    size = sum(map(len, entry.fields))
    for delivery in entry.deliveries:
        size += len(delivery.target)
    return len(entry.deliveries) / GROUP_DELIVERIES + size / GROUP_BYTES


class GroupCommit:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._durable = DurableWriter(partition)
        self._waiting: deque[_Waiting] = deque()
        self._writer: asyncio.Task[None] | None = None

    def store(self, entries: list[Entry], blobs: dict[str, bytes]) -> asyncio.Future[list[str]]:
        """For each: "", why it was not stored, or the id and fingerprint of the notification that holds its key."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[list[str]] = loop.create_future()
        self._waiting.append(_Waiting(entries, blobs, sum(map(weight, entries)), done))
        self._writer = self._writer or loop.create_task(self._write_all())
        return done

    async def holder(self, key: str) -> str:
        found: bytes | None = await self._partition.redis.get(self._partition.key(f"key:{key}"))
        return found.decode() if found else ""

    async def _write_all(self) -> None:
        while self._waiting:
            group, filled = list[_Waiting](), 0.0
            while self._waiting and (not group or filled + self._waiting[0].weight <= 1):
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
                holders = stored.holders[end : (end := end + len(each.entries))]
                if not each.done.done():
                    each.done.set_result(holders)
        self._writer = None

    async def _write(self, group: list[_Waiting]) -> Stored:
        entries = [entry for each in group for entry in each.entries]
        blobs = {name: content for each in group for name, content in each.blobs.items()}
        sizes = {name: len(content) for name, content in blobs.items()}
        given = {"entries": entries, "blobs": sizes, "key_seconds": KEY_SECONDS}
        while (stored := await self._durable.run("accept", given, Stored)).again:
            for name in stored.missing_blobs:
                await self._upload(name, blobs[name])
        return stored

    async def _upload(self, name: str, content: bytes) -> None:
        """For the script to take over. Passing it through a script would hold Redis six times as long."""
        key, pipeline = self._partition.key(f"upload:{name}"), self._partition.redis.pipeline()
        await pipeline.hset(key, "content", content).expire(key, _UPLOAD_SECONDS).execute()
