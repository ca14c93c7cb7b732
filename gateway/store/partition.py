"""A partition: the keys under one prefix, and the scripts that work on them. One Redis server is one partition."""

from typing import Any, Protocol, TypeVar

import msgspec
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError

from gateway.store.connection import Connection
from gateway.store.durability import confirm
from gateway.store.scripts import source

T = TypeVar("T")
_pack = msgspec.msgpack.Encoder().encode


class RedisFull(RedisError):
    pass


class Partition:
    def __init__(self, connection: Connection, prefix: str) -> None:
        self.redis, self.sentinels, self._prefix = connection.redis, connection.sentinels, prefix
        self._hashes: dict[str, str] = {}

    def key(self, name: str) -> str:
        return self._prefix + name

    async def run(self, script: str, given: object, returns: type[T], *extra: bytes, client: Any = None) -> T:
        client = client or self.redis
        if script not in self._hashes:
            self._hashes[script] = await client.script_load(source(script))
        arguments = (1, self._prefix, _pack(given), *extra)  # the prefix is the one key that a script declares
        try:
            try:
                reply = await client.execute_command("EVALSHA", self._hashes[script], *arguments)
            except NoScriptError:
                reply = await client.execute_command("EVAL", source(script), *arguments)
        except ReadOnlyError:
            # A managed Redis fails over by moving its address, and leaves open connections on what is now a replica.
            await self.redis.connection_pool.disconnect(inuse_connections=False)
            raise
        return msgspec.msgpack.decode(reply, type=returns)

    async def change(self, script: str, given: object, returns: type[T]) -> T:
        """As `run`, for a change that a caller is told about, and that a failover must therefore not undo."""
        async with self.redis.client() as client:
            reply = await self.run(script, given, returns, client=client)
            await confirm(client, await self.run("replicas", (), int, client=client), self.sentinels)
        return reply


class _Reply(Protocol):
    replicas: int  # how many were following the master; -1 if the script wrote nothing that matters


R = TypeVar("R", bound=_Reply)


class DurableWriter:
    """Runs one script at a time, on a connection of its own, since WAIT counts one connection's writes."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._sentinels = partition, partition.sentinels
        self._client: Any = None

    async def run(self, script: str, given: object, returns: type[R], *extra: bytes) -> R:
        """The script must be safe to run twice."""
        if self._client and self._sentinels and self._sentinels.have_left(self._client.connection):
            await self._disconnect()
        kept = self._client is not None
        self._client = self._client or self._partition.redis.client()
        try:
            reply = await self._partition.run(script, given, returns, *extra, client=self._client)
            if reply.replicas >= 0:
                await confirm(self._client, reply.replicas, self._sentinels)
        except Exception as error:
            await self._disconnect()
            # Redis may have closed the connection while it was idle.
            if not (kept and isinstance(error, RedisConnectionError)):
                raise
            return await self.run(script, given, returns, *extra)
        return reply

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client.connection:
            await client.connection.disconnect(nowait=True)
            await client.aclose(close_connection_pool=False)
