"""What is stored about people: the directory, their erasure, and complaints that have outlived their mail."""

import secrets
from collections.abc import AsyncIterator, Sequence

import msgspec

from channels.contract import Receipt
from gateway.store.partition import Partition
from gateway.store.records import Person
from gateway.store.room import require_room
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
        answer, results = await self._partition.change("directory", given, tuple[str, list[tuple[bool, int]]])
        require_room(answer, tenant)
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
                while True:  # also for none, since it anonymises suppressions too
                    given = {"tenant": tenant, "digests": digests, "notifications": notifications}
                    done, count, closed = await self._partition.change("erase", given, tuple[int, int, list[Closed]])
                    erased += count
                    cancelled += closed
                    if not (notifications := notifications[done:]):
                        break
        return erased, cancelled

    async def withdraw(self, tenant: str, digest: str) -> list[Closed]:
        """Cancel what is open for a person."""
        cancelled = []
        async for ids in self._deliveries_of(digest):
            while ids:
                given = {"tenant": tenant, "deliveries": ids}
                done, closed = await self._partition.change("withdraw", given, tuple[int, list[Closed]])
                cancelled += closed
                del ids[:done]
        return cancelled

    async def suppress_untraced(
        self, provider: str, tenants: Sequence[str], reference: str, receipt: Receipt, digest: str, address: str
    ) -> None:
        """For a receipt that may not lead to an address through its record. `tenants` are the provider's."""
        given = {
            "provider": provider,
            "tenants": tenants,
            "delivery": receipt.delivery_id or "",
            "reference": reference,
            "provider_id": receipt.provider_id,
            "reason": receipt.suppress,
            "digest": digest,
            "address": address,
        }
        await self._partition.change("untraced", given, bool)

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
