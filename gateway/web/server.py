"""Serving HTTP with uvicorn."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator, Sequence

import uvicorn
from starlette.types import ASGIApp

from channels.contract import Channel
from gateway.common.tasks import in_background
from gateway.delivery.housekeeping import keep_house
from gateway.health.readiness import Inspector, open_library
from gateway.runtime.process import GRACE_SECONDS, run_until_signalled
from gateway.settings import Settings
from gateway.store import Store
from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer
from gateway.web.app import Front, probe_app
from gateway.web.services import Services


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals; uvicorn would raise them again, and so end with their status."""
        yield


@contextlib.asynccontextmanager
async def _serving(app: ASGIApp, listener: socket.socket, grace: int) -> AsyncIterator[asyncio.Task[None]]:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a load balancer's minute, so that it closes first
        timeout_graceful_shutdown=grace,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield running
    finally:
        server.should_exit = True
        await running


def run_api(settings: Settings, listener: socket.socket) -> None:
    async def main(stop: asyncio.Event, tracer: Tracer | None) -> None:
        gateway = Services(settings, tracer)
        chores = (gateway.library.watch(), keep_house(settings, gateway.store), _log_readiness(gateway.inspector))
        async with in_background(*chores) as tasks, _serving(Front(gateway), listener, GRACE_SECONDS - 3) as running:
            logs.event("info", "API started", listen=str(settings.listen), edition=settings.edition)
            await asyncio.wait([asyncio.create_task(stop.wait()), running, *tasks], return_when=asyncio.FIRST_COMPLETED)

    run_until_signalled(main)


async def _log_readiness(inspector: Inspector) -> None:
    """Each fault once, as it appears: a failing probe's body is often not shown to whoever has to act on it."""
    known: set[tuple[str, str]] = set()
    await asyncio.sleep(1)  # a worker that starts with us is not yet missing
    while True:
        faults = [check for check in (await inspector.inspect()).readiness.checks if check.status != "pass"]
        for check in faults:
            if (check.name, check.status) not in known:
                logs.event("error" if check.status == "fail" else "warning", check.detail, check=check.name)
        known = {(check.name, check.status) for check in faults}
        await asyncio.sleep(10)


@contextlib.asynccontextmanager
async def serving_probes(
    settings: Settings, store: Store, channels: Sequence[Channel], listener: socket.socket
) -> AsyncIterator[None]:
    inspector = Inspector(settings, open_library(settings), store, worker_of=channels)
    async with _serving(probe_app(settings, store, inspector), listener, grace=1):
        yield
