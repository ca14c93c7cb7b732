"""Blocks on addresses and people. Those of the tenant `*` hold for every tenant."""

from collections.abc import AsyncIterator, Sequence

import msgspec

from gateway.store.partition import Partition
from gateway.store.records import Suppressed
from gateway.store.room import require_room
from gateway.store.upgrade import Upgrade

_TENANTS_AT_A_TIME = 1000


class StoredSuppressions:
    def __init__(self, partition: Partition, upgrade: Upgrade) -> None:
        self._partition, self._upgrade, self._redis, self._key = partition, upgrade, partition.redis, partition.key

    async def add(self, tenant: str, digest: str, address: str, category: str, reason: str) -> None:
        given = {"tenant": tenant, "digest": digest, "address": address, "category": category, "reason": reason}
        require_room(await self._partition.change("suppress", given, str), tenant)

    async def lift(self, tenant: str, digest: str, category: str, only_reason: str) -> None:
        given = {"tenant": tenant, "digest": digest, "category": category, "reason": only_reason}
        await self._partition.change("lift", given, bool)

    async def choose(
        self, tenant: str, digest: str, category: str, person: str, *, is_subscribed: bool, address: str = ""
    ) -> None:
        """`person` is the digest of an id; with "", the directory is asked whose address it is."""
        given = {"tenant": tenant, "digest": digest, "category": category, "person": person, "address": address}
        await self._partition.change("choose", given | {"is_subscribed": is_subscribed}, bool)

    async def stop(self, provider: str, tenants: Sequence[str], digest: str, address: str) -> None:
        """`tenants` are those that the provider serves; none is all."""
        given = {"provider": provider, "tenants": tenants, "digest": digest, "address": address, "given": False}
        await self._partition.change("consent", given, bool)

    async def start(self, provider: str, digest: str) -> None:
        async for tenants in self._tenants(""):
            given = {"provider": provider, "refused": tenants, "digest": digest, "given": True}
            await self._partition.change("consent", given, bool)

    async def find(self, tenants: Sequence[str], digest: str) -> dict[str, list[tuple[str, Suppressed]]]:
        """By tenant. Each has its digest, since a person's choices are found wherever they were made."""
        given, found = {"tenants": tenants, "digest": digest}, dict[str, list[tuple[str, Suppressed]]]()
        for tenant, under, entry in await self._partition.run("suppressed", given, list[tuple[str, str, Suppressed]]):
            found.setdefault(tenant, []).append((under, entry))
        return found

    async def scan(self, tenant: str, cursor: int, about: int) -> tuple[int, dict[str, Suppressed]]:
        """The next cursor, and some entries by digest."""
        cursor, found = await self._redis.hscan(self._key(f"suppressions:{tenant}"), cursor, count=about)
        return cursor, {key.decode(): msgspec.msgpack.decode(each, type=Suppressed) for key, each in found.items()}

    async def tenants(self, first: str = "") -> AsyncIterator[list[str]]:
        """Those that have any, in order, many at a time."""
        await self._upgrade.require()
        async for found in self._tenants(first):
            yield found

    async def _tenants(self, first: str) -> AsyncIterator[list[str]]:
        start = f"[{first}"
        while found := await self._redis.zrangebylex(self._key("suppressing"), start, "+", 0, _TENANTS_AT_A_TIME):
            yield [each.decode() for each in found]
            start = f"({found[-1].decode()}"
