"""Serving HTTP with uvicorn."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from gateway.model import limits
from gateway.web.app import Front
from gateway.web.connection import Connection
from gateway.web.lobby import Lobby

_MOST_ACCEPTED_IN_A_TICK = 1024


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, connection: Callable[..., Connection]) -> None:
        super().__init__(config)
        self._listener = listener
        self._connection = partial(connection, config=config, server_state=self.server_state, app_state={})

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals; uvicorn would raise them again, and so end with their status."""
        yield

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # uvicorn ticks ten times a second
            for connection in list(self.server_state.connections):
                assert isinstance(connection, Connection)
                connection.tick()
        await self._accept_backlog()
        return await super().on_tick(counter)

    async def _accept_backlog(self) -> None:
        """uvloop accepts one connection in each round, so when rounds are long a caller would wait behind a crowd."""
        loop, accepted = asyncio.get_running_loop(), []
        with contextlib.suppress(OSError):  # there are no more, or no files for them
            for _ in range(_MOST_ACCEPTED_IN_A_TICK):
                accepted.append(loop.connect_accepted_socket(self._connection, self._listener.accept()[0]))
        await asyncio.gather(*accepted, return_exceptions=True)


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, grace: int) -> AsyncIterator[asyncio.Task[None]]:
    key_name = app.key_name if isinstance(app, Front) else lambda authorization: None
    lobby = Lobby(limits.LOBBY_BYTES, most_guests=4096, share_of_files=1 / 2)
    keyed_lobby = Lobby(limits.KEYED_LOBBY_BYTES, most_guests=4096, share_of_files=1 / 4)
    protocol: Any = partial(Connection, lobby, keyed_lobby, key_name)
    config = uvicorn.Config(
        app,
        http=protocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=grace,
    )
    server = _Server(config, listener, protocol)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield running
    finally:
        server.should_exit = True
        await running
