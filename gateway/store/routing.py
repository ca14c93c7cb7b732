"""Which providers the running processes have, and moving a backlog from one provider to others."""

from collections.abc import AsyncIterator, Mapping, Sequence

from channels.contract import Channel
from gateway.model.lanes import Lane, read_destination
from gateway.store.partition import Partition
from gateway.store.records import STORED_PRIORITY

_AT_A_TIME = 200


class Routing:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis, self._key = partition, partition.redis, partition.key

    async def announce(
        self, process: str, providers: Sequence[str], rules: Mapping[Channel, str], just_loaded: bool
    ) -> list[str]:
        """Returns the keys of the providers whose backlog this process should route again."""
        given = {"process": process, "providers": providers, "has": dict.fromkeys(providers, True), "rules": rules}
        return await self._partition.run("announce", given | {"just_loaded": just_loaded}, list[str])

    async def leave(self, process: str) -> None:
        await self._redis.hdel(self._key("configured"), process)

    async def backlog(self, provider: str) -> AsyncIterator[tuple[Lane, list[str]]]:
        """The ids that wait for a provider, a few at a time, the most urgent first. A lane may have none."""
        for priority in STORED_PRIORITY.values():
            async for destinations in self._pages(f"destinations:{provider}"):
                for destination in destinations:
                    async for tenants in self._pages(f"turns:{priority}:{destination}"):
                        for tenant in tenants:
                            async for ids in self._pages(f"due:{priority}:{tenant}:{destination}"):
                                yield Lane(read_destination(destination), priority, tenant), ids

    async def move(self, lane: Lane, moves: Sequence[tuple[str, str]]) -> int:
        """Each move is a delivery's id and its new destination's key. Returns how many: one that is in flight stays."""
        given = {"destination": lane.destination.key, "priority": lane.priority, "tenant": lane.tenant, "moves": moves}
        return await self._partition.run("move", given, int)

    async def _pages(self, key: str) -> AsyncIterator[list[str]]:
        cursor = None
        while cursor != 0:
            cursor, found = await self._redis.zscan(self._key(key), cursor or 0, count=_AT_A_TIME)
            yield [member.decode() for member, _ in found]
