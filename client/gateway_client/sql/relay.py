"""The relay: claims rows, forwards them and settles them, holding no transaction open while it waits."""

import asyncio
import contextlib
import logging
import queue
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine

from gateway_client.blocking import run_blocking
from gateway_client.connection import Connection, backoff
from gateway_client.errors import Rejected
from gateway_client.http import AsyncHttpPublisher, HttpPublisher
from gateway_client.sql.claims import Outcome, claim, settle
from gateway_client.sql.forwarding import forward, is_outage
from gateway_client.sql.outbox import Outbox
from gateway_client.values import MAX_BATCH_ITEMS

T = TypeVar("T")

log = logging.getLogger("gateway_client.relay")

_REPORT_INTERVAL = 60.0
_LONGEST_PAUSE = 10.0


@dataclass(slots=True)
class Forwarded:
    sent: int = 0
    held: int = 0
    set_aside: int = 0


class _Relay(ABC):
    def __init__(self, outbox: Outbox, gateway: Connection, batch_size: int, lease: float, poll: float) -> None:
        if not 1 <= batch_size <= MAX_BATCH_ITEMS:
            raise ValueError(f"The batch size must be between 1 and {MAX_BATCH_ITEMS}")
        if not (lease > 0 and poll > 0):
            raise ValueError("The lease and the poll interval must be more than 0 seconds")
        self._outbox, self._gateway = outbox, gateway
        self._batch_size, self._lease, self._poll = batch_size, timedelta(seconds=lease), poll
        self._stopping = False
        self._next_report = 0.0

    @abstractmethod
    async def _transact(self, work: Callable[[sa.Connection], T]) -> T: ...

    @abstractmethod
    async def _pause(self, seconds: float) -> None:
        """Returns early on `stop()`."""

    async def _run(self) -> None:
        failures = 0
        while not self._stopping:
            try:
                await self._report()
                outcomes = await self._forward_batch()
            except Exception:
                # A task that died of a database restart would strand every later row, unnoticed.
                log.exception("The relay could not work the outbox, and will try again")
                outcomes = None
            if outcomes is None or _ended_in_outage(outcomes):
                await self._pause(backoff(failures, self._poll, _LONGEST_PAUSE))
                failures += 1
                continue
            if outcomes:
                failures = 0
            full = sum(len(outcome.rows) for outcome in outcomes) == self._batch_size
            if not full and all(outcome.error for outcome in outcomes):
                await self._pause(self._poll)

    async def _drain(self) -> Forwarded:
        total = Forwarded()
        started = datetime.now(UTC)
        while not self._stopping and (outcomes := await self._forward_batch(due_by=started)):
            for outcome in outcomes:
                if outcome.error is None:
                    total.sent += len(outcome.rows)
                elif isinstance(outcome.error, Rejected):
                    total.set_aside += len(outcome.rows)
                else:
                    total.held += len(outcome.rows)
            if _ended_in_outage(outcomes):
                break
        return total

    async def _forward_batch(self, due_by: datetime | None = None) -> list[Outcome]:
        now = datetime.now(UTC)
        table, until = self._outbox.table, now + self._lease
        rows = await self._transact(lambda database: claim(database, table, self._batch_size, due_by or now, until))
        if not rows:
            return []
        answers = await forward(self._gateway, rows)
        outcomes = await self._transact(lambda database: settle(database, table, answers, until))
        _log_failures(outcomes)
        return outcomes

    async def _report(self) -> None:
        if time.monotonic() < self._next_report:
            return
        self._next_report = time.monotonic() + _REPORT_INTERVAL
        status = await self._transact(self._outbox.status)
        log.log(
            logging.WARNING if status.set_aside or status.oldest_age > _REPORT_INTERVAL else logging.INFO,
            "Outbox: %d waiting, the oldest for %.0f s; %d set aside",
            status.waiting,
            status.oldest_age,
            status.set_aside,
        )


class Relay(_Relay):
    """Forwards an outbox from a thread or a process of its own. Any number may run at once.

    The rows of a relay that dies go to another after `lease` seconds.
    """

    def __init__(
        self,
        outbox: Outbox,
        engine: sa.Engine,
        publisher: HttpPublisher,
        *,
        batch_size: int = MAX_BATCH_ITEMS,
        lease: float = 30,
        poll: float = 0.5,
    ) -> None:
        if not (isinstance(engine, sa.Engine) and isinstance(publisher, HttpPublisher)):
            raise TypeError("Relay takes an Engine and an HttpPublisher; AsyncRelay takes their async forms")
        super().__init__(outbox, publisher._connection, batch_size, lease, poll)
        self._engine = engine
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()  # an Event could deadlock in a signal handler

    def run(self) -> None:
        """Forwards until `stop()`, through any outage of the gateway or the database."""
        run_blocking(self._run())

    def drain(self) -> Forwarded:
        """Tries each row that is due now, once. Stops early if the gateway cannot be reached."""
        return run_blocking(self._drain())

    def stop(self) -> None:
        """Makes `run` return after the batch in flight. Any thread or signal handler may call it."""
        self._stopping = True
        self._wake.put(None)

    async def _transact(self, work: Callable[[sa.Connection], T]) -> T:
        with self._engine.begin() as connection:
            return work(connection)

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wake.get(timeout=seconds)


class AsyncRelay(_Relay):
    """Relay as an asyncio task."""

    def __init__(
        self,
        outbox: Outbox,
        engine: AsyncEngine,
        publisher: AsyncHttpPublisher,
        *,
        batch_size: int = MAX_BATCH_ITEMS,
        lease: float = 30,
        poll: float = 0.5,
    ) -> None:
        if not (isinstance(engine, AsyncEngine) and isinstance(publisher, AsyncHttpPublisher)):
            raise TypeError("AsyncRelay takes an AsyncEngine and an AsyncHttpPublisher; Relay takes their sync forms")
        super().__init__(outbox, publisher._connection, batch_size, lease, poll)
        self._engine = engine
        self._stopped = asyncio.Event()

    async def run(self) -> None:
        await self._run()

    async def drain(self) -> Forwarded:
        return await self._drain()

    def stop(self) -> None:
        self._stopping = True
        self._stopped.set()

    async def _transact(self, work: Callable[[sa.Connection], T]) -> T:
        async with self._engine.begin() as connection:
            return await connection.run_sync(work)

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)


def _ended_in_outage(outcomes: Sequence[Outcome]) -> bool:
    return any(is_outage(outcome.error) for outcome in outcomes)


def _log_failures(outcomes: Sequence[Outcome]) -> None:
    held: Counter[str] = Counter()
    for outcome in outcomes:
        if isinstance(outcome.error, Rejected):
            for row in outcome.rows:
                log.error("Set aside %s %s (%s): %s", row.kind, row.id, row.name, outcome.error)
        elif outcome.error is not None:
            held[str(outcome.error)] += len(outcome.rows)
    for reason, count in held.items():
        log.warning("Holding %d of the outbox's rows: %s", count, reason)
