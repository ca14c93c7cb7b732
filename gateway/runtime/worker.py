"""A worker process."""

import asyncio
import socket
from collections.abc import Sequence

from channels.contract import Channel
from gateway.delivery.worker import Worker
from gateway.runtime.process import GRACE_SECONDS, run_until_signalled
from gateway.settings import LiveSettings
from gateway.store import Store
from gateway.telemetry.tracing import Tracer


def run_worker(live: LiveSettings, channels: Sequence[Channel], listener: socket.socket | None) -> None:
    """With a listener, it also serves its probes."""

    async def main(stop: asyncio.Event, tracer: Tracer | None) -> None:
        store = Store(live.current)
        if listener is None:
            await Worker(live, channels, store, tracer).run(stop, GRACE_SECONDS)
            return
        from gateway.web.app import probe_app
        from gateway.web.server import serving
        from gateway.web.services import Services

        async with serving(probe_app(Services(live, store, None, worker_of=channels)), listener, grace=1):
            await Worker(live, channels, store, tracer).run(stop, GRACE_SECONDS)

    run_until_signalled(live, main)
