"""What is stored about people: the directory, and their erasure."""

import secrets
from collections.abc import AsyncIterator, Sequence

import msgspec

from gateway.store.partition import Partition, RedisFull
from gateway.store.records import Person
from gateway.store.wire.exchanging import Closed

ERASED_AT_A_TIME = 50


class People:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key

    async def look_up(self, tenant: str, digests: Sequence[str]) -> list[Person | None]:
        found = await self._redis.hmget(self._key(f"directory:{tenant}"), digests)
        people = (msgspec.msgpack.decode(each, type=Person) if each else None for each in found)
        return [person if person and person.recipient else None for person in people]

    async def change(self, tenant: str, changes: Sequence[tuple[str, Person]]) -> list[tuple[bool, int]]:
        """For each: whether it was applied, and the version now stored."""
        given = {"tenant": tenant, "changes": changes}
        results = await self._partition.change("directory", given, list[tuple[bool, int]])
        if len(results) < len(changes):
            raise RedisFull("Redis is nearly full")
        return results

    async def owners(self, tenant: str, address_digest: str) -> list[str]:
        """Digests of the ids that the directory lists with this address."""
        return [each.decode() for each in await self._redis.smembers(self._key(f"owners:{tenant}:{address_digest}"))]

    async def erase(self, tenant: str, digests: Sequence[str]) -> tuple[int, list[Closed]]:
        """How many deliveries lost their recipient, and those of them that were still open."""
        erased, cancelled = 0, []
        for digest in digests:
            async for ids in self._deliveries_of(digest):
                notifications = list({each.rpartition("-")[0] for each in ids})
                given = {"tenant": tenant, "digests": digests, "notifications": notifications}
                count, closed = await self._partition.change("erase", given, tuple[int, list[Closed]])
                erased += count
                cancelled += closed
        return erased, cancelled

    async def withdraw(self, tenant: str, digest: str) -> list[Closed]:
        """Cancel what is open for a person."""
        cancelled = []
        async for ids in self._deliveries_of(digest):
            cancelled += await self._partition.change("withdraw", {"tenant": tenant, "deliveries": ids}, list[Closed])
        return cancelled

    async def _deliveries_of(self, digest: str) -> AsyncIterator[list[str]]:
        """A few at a time. The last lot may be empty."""
        after = "-"
        while True:
            found = await self._redis.zrangebylex(self._key(f"person:{digest}"), after, "+", 0, ERASED_AT_A_TIME)
            yield [each.decode() for each in found]
            if len(found) < ERASED_AT_A_TIME:
                return
            after = f"({found[-1].decode()}"

    async def signing_key(self) -> bytes:
        """Made once and kept beside the opt-outs, so that unsubscribe links outlive restarts and key changes."""
        stored: bytes | None = await self._redis.get(self._key("signing-key"))
        if stored:
            return stored
        fresh = secrets.token_bytes(32)
        return await self._redis.set(self._key("signing-key"), fresh, nx=True, get=True) or fresh
