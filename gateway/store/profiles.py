"""Tenants' profiles, each as JSON under a version that a notification can refer to."""

from collections.abc import Sequence

from gateway.store.partition import Partition
from gateway.store.room import require_room


class Profiles:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition

    async def put(self, tenant: str, version: str, profile: str, rate: float) -> None:
        given = {"tenant": tenant, "version": version, "profile": profile, "rate": rate}
        require_room(await self._partition.change("profile", given, str), tenant)

    async def delete(self, tenant: str) -> None:
        await self.put(tenant, "", "", 0)

    async def read(self, tenants: Sequence[str]) -> list[str]:
        """Empty for one that has none."""
        return await self._partition.run("profiles", tenants, list[str])

    async def tenants(self, after: str, most: int) -> list[str]:
        """Those that have one, in order."""
        found = await self._partition.redis.zrangebylex(self._partition.key("tenants"), f"({after}", "+", 0, most)
        return [each.decode() for each in found]
