"""A partition: the keys under one prefix, and the scripts that work on them. One Redis server is one partition."""

import asyncio
import time
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError

from gateway.store.connection import Connection
from gateway.store.durability import NotAttempted, NotDurable, Replication, Risk
from gateway.store.scripts import source

T = TypeVar("T")
_pack = msgspec.msgpack.Encoder().encode
# How long one write's success speaks for the next. A busy API so never rehearses, and a lone Redis rarely does.
_TRUSTED_SECONDS, _TRUSTED_SECONDS_ALONE = 0.05, 1.0


class RedisFull(RedisError):
    pass


class Rehearsal(NamedTuple):
    replication: Replication
    risk: Risk | None


class Partition:
    def __init__(self, connection: Connection, prefix: str) -> None:
        self.redis, self.sentinels, self._prefix = connection.redis, connection.sentinels, prefix
        self.durability = connection.durability
        self._hashes: dict[str, str] = {}
        self._rehearsing: asyncio.Task[Rehearsal] | None = None
        self._trusted_until = 0.0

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
        await self.refuse_if_at_risk()
        async with self.redis.client() as client:
            reply = await self.run(script, given, returns, client=client)
            await self.confirm(client, (await self._replication(client)).following)
        return reply

    async def refuse_if_at_risk(self) -> None:
        """Before a caller's write: one that is stored and then refused would be stored again by each retry."""
        if self.durability.accepts_loss or time.monotonic() < self._trusted_until:
            return
        if risk := (await self.rehearse()).risk:
            raise NotAttempted(risk)

    async def confirm(self, client: Any, following: int) -> None:
        """After a caller's write on `client`, which `following` replicas were following."""
        risk = await self.durability.risk(client, following, needs_copy=not self.durability.accepts_loss)
        if risk or self.durability.may_fail_over:  # a lone Redis is still rehearsed, to notice a new replica
            self._trust(risk)
        if risk:
            raise NotDurable(risk)

    async def rehearse(self) -> Rehearsal:
        """How a write would fare, tried with one that means nothing. Those who ask together share one."""
        if not self._rehearsing or self._rehearsing.done():
            self._rehearsing = asyncio.create_task(self._rehearse())
            self._rehearsing.add_done_callback(lambda task: task.cancelled() or task.exception())  # all may have left
        return await asyncio.shield(self._rehearsing)

    async def _rehearse(self) -> Rehearsal:
        async with self.redis.client() as client:
            replication = await self._replication(client)
            risk = await self.durability.risk(client, replication.following, needs_copy=True)
        self._trust(risk)
        return Rehearsal(replication, risk)

    async def _replication(self, client: Any) -> Replication:
        replication = await self.run("replicas", {"has_sentinels": bool(self.sentinels)}, Replication, client=client)
        self.durability.has_had_replica = replication.has_had_replica
        return replication

    def _trust(self, risk: Risk | None) -> None:
        seconds = _TRUSTED_SECONDS if self.durability.may_fail_over else _TRUSTED_SECONDS_ALONE
        self._trusted_until = 0 if risk else time.monotonic() + seconds


class _Reply(Protocol):
    replicas: int  # how many were following the master; -1 if the script wrote nothing that matters


R = TypeVar("R", bound=_Reply)


class DurableWriter:
    """Runs one script at a time, on a connection of its own, since WAIT counts one connection's writes."""

    def __init__(self, partition: Partition, for_callers: bool = True) -> None:
        """A worker's writes promise nothing, so they need no replica: only a master that is not being replaced."""
        self._partition, self._sentinels, self._for_callers = partition, partition.sentinels, for_callers
        self._client: Any = None

    async def run(self, script: str, given: object, returns: type[R], *extra: bytes) -> R:
        """The script must be safe to run twice."""
        if self._for_callers:
            await self._partition.refuse_if_at_risk()
        return await self._run(script, given, returns, *extra)

    async def _run(self, script: str, given: object, returns: type[R], *extra: bytes) -> R:
        if self._client and self._sentinels and self._sentinels.have_left(self._client.connection):
            await self._disconnect()
        kept = self._client is not None
        self._client = self._client or self._partition.redis.client()
        try:
            reply = await self._partition.run(script, given, returns, *extra, client=self._client)
            if reply.replicas >= 0:
                await self._confirm(reply.replicas)
        except Exception as error:
            await self._disconnect()
            # Redis may have closed the connection while it was idle.
            if not (kept and isinstance(error, RedisConnectionError)):
                raise
            return await self._run(script, given, returns, *extra)
        return reply

    async def _confirm(self, following: int) -> None:
        if self._for_callers:
            await self._partition.confirm(self._client, following)
        elif risk := await self._partition.durability.risk(self._client, following, needs_copy=False):
            raise NotDurable(risk)

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client.connection:
            await client.connection.disconnect(nowait=True)
            await client.aclose(close_connection_pool=False)
