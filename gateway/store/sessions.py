"""The console's sessions, each under a hash of its token, so that reading Redis signs nobody in."""

from hashlib import sha256

from gateway.store.partition import Partition


class StoredSessions:
    def __init__(self, partition: Partition) -> None:
        self._partition, self._redis = partition, partition.redis

    async def put(self, token: str, value: str, seconds: int) -> None:
        await self._redis.set(self._key(token), value, ex=seconds)

    async def get(self, token: str) -> str:
        found: bytes | None = await self._redis.get(self._key(token))
        return found.decode() if found else ""

    async def delete(self, token: str) -> None:
        await self._redis.delete(self._key(token))

    def _key(self, token: str) -> str:
        return self._partition.key(f"session:{sha256(token.encode()).hexdigest()}")
