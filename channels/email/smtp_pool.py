"""Open SMTP connections, shared by sends."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

from channels.contract import Limits
from channels.email.smtp_connection import Connection
from channels.errors import DeliveryError, NoRoom, timed_out

_IDLE_SECONDS = 20  # well before a firewall forgets the connection without a word


class Pool:
    """A send takes the first connection that is free, new or not: a server at its limit may never greet a new one."""

    def __init__(self, connect: Callable[[], Awaitable[Connection]], limits: Limits) -> None:
        self._connect, self._limits = connect, limits
        self._open: set[Connection] = set()
        self._opening: set[asyncio.Task[Connection]] = set()
        self._idle: list[Connection] = []  # the newest is used first, so that spare ones age and close
        self._waiters: deque[asyncio.Future[Connection | DeliveryError]] = deque()
        self._sweeper: asyncio.TimerHandle | None = None

    @property
    def is_connected(self) -> bool:
        return any(connection.usable for connection in self._open)

    def take_idle(self) -> Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).usable:
                return connection
        return None

    async def acquire(self) -> Connection:
        waiter: asyncio.Future[Connection | DeliveryError] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._open_more()
        try:
            given = await waiter
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.cancelled() and isinstance(given := waiter.result(), Connection):
                self.release(given)
            raise
        if isinstance(given, DeliveryError):
            raise given
        return given

    def release(self, connection: Connection) -> None:
        if connection.usable:
            connection.used = True
            self._offer(connection)

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
        for task in self._opening:
            task.cancel()
        for connection in list(self._open):
            connection.close()

    def _open_more(self) -> None:
        if not self._waiters:
            return
        # The server counts a connection until it has closed.
        closing = sum(not connection.usable for connection in self._open)
        # One connection goes first, so that a wrong password costs one login and not hundreds.
        room = self._limits.concurrency - len(self._open) if self._open else 1
        for _ in range(min(len(self._waiters) - closing, room) - len(self._opening)):
            self._opening.add(task := asyncio.create_task(self._connect_in_time()))
            task.add_done_callback(self._opened)

    async def _connect_in_time(self) -> Connection:
        try:
            async with asyncio.timeout(self._limits.timeout):
                return await self._connect()
        except TimeoutError:
            raise timed_out(self._limits.timeout, handed_over=False) from None

    def _opened(self, task: asyncio.Task[Connection]) -> None:
        self._opening.discard(task)
        if task.cancelled():
            return
        try:
            connection = task.result()
        except DeliveryError as error:
            self._turn_away(error)
        except Exception as error:
            while waiter := self._next_waiter():
                waiter.set_exception(error)
        else:
            connection.on_lost = self._forget
            if connection.usable:
                self._open.add(connection)
                self._offer(connection)
        self._open_more()

    def _turn_away(self, error: DeliveryError) -> None:
        # While other connections work, the likely cause is the server's limit for one client.
        if self._open or self._opening:
            if waiter := self._next_waiter():
                waiter.set_result(NoRoom(error.words))
            return
        while waiter := self._next_waiter():
            waiter.set_result(error)

    def _offer(self, connection: Connection) -> None:
        if self._waiters and (waiter := self._next_waiter()):
            waiter.set_result(connection)
            return
        connection.used, connection.idle_since = True, time.monotonic()
        self._idle.append(connection)
        if not self._sweeper:
            self._sweep()

    def _next_waiter(self) -> asyncio.Future[Connection | DeliveryError] | None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                return waiter
        return None

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._open_more()

    def _sweep(self) -> None:
        oldest = time.monotonic() - _IDLE_SECONDS
        for connection in self._idle:
            if connection.idle_since <= oldest:
                connection.quit()
        self._idle = [connection for connection in self._idle if connection.usable]
        self._sweeper = asyncio.get_running_loop().call_later(_IDLE_SECONDS / 2, self._sweep) if self._idle else None
