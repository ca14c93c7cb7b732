"""An API process."""

import asyncio
import contextlib
import socket

from redis.exceptions import RedisError

from channels.contract import CHANNELS
from gateway.common.tasks import in_background
from gateway.delivery.housekeeping import keep_house
from gateway.runtime.bounces import BouncePort, open_bounce_port, take_bounces
from gateway.runtime.process import GRACE_SECONDS, run_until_signalled
from gateway.settings import LiveSettings
from gateway.store import Store
from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer
from gateway.web.app import Front
from gateway.web.server import serving
from gateway.web.services import Services


def run_api(live: LiveSettings, listener: socket.socket, for_bounces: BouncePort | None = None) -> None:
    for_bounces = for_bounces or open_bounce_port(live.current.bounces.listen, is_shared=True)

    async def main(stop: asyncio.Event, tracer: Tracer | None) -> None:
        gateway = Services(live, Store(live.current), tracer)
        live.follow(gateway.store.connection.use)
        chores = (
            gateway.library.watch(),
            keep_house(live, gateway.store, CHANNELS),
            _watch_readiness(gateway),
            take_bounces(live, gateway, for_bounces),
        )
        async with in_background(*chores) as tasks, serving(Front(gateway), listener, GRACE_SECONDS - 3) as running:
            logs.event("info", "API started", listen=str(live.current.listen), edition=live.current.edition)
            await asyncio.wait([asyncio.create_task(stop.wait()), running, *tasks], return_when=asyncio.FIRST_COMPLETED)

    run_until_signalled(live, main)


async def _watch_readiness(gateway: Services) -> None:
    """Logs each fault once, as it appears: a failing probe's body is often not shown to whoever has to act on it."""
    known: set[tuple[str, str]] = set()
    await asyncio.sleep(1)  # a worker that starts with us is not yet missing
    while True:
        faults = [check for check in (await gateway.inspector.inspect()).readiness.checks if check.status != "pass"]
        for check in faults:
            if (check.name, check.status) not in known:
                logs.event("error" if check.status == "fail" else "warning", check.detail, check=check.name)
        known = {(check.name, check.status) for check in faults}
        if all(check.status != "fail" for check in faults):
            with contextlib.suppress(RedisError):
                await gateway.store.upgrade.take_over()
        await asyncio.sleep(10)
