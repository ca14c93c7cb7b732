"""What the API and the worker share as processes: the event loop, signals and limits."""

import asyncio
import contextlib
import gc
import resource
import signal
from collections.abc import Awaitable, Callable

import uvloop

from gateway.common.tasks import in_background
from gateway.runtime.hangups import release_hangups, terminal_has_closed
from gateway.settings import LiveSettings
from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer, configured_tracer

GRACE_SECONDS = 25
_OPEN_FILES = 65536


def run_until_signalled(live: LiveSettings, main: Callable[[asyncio.Event, Tracer | None], Awaitable[None]]) -> None:
    """The event is set on SIGTERM or SIGINT; `main` then has `GRACE_SECONDS` to return. SIGHUP reloads."""

    async def run() -> None:
        stop, hung_up = asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)
        release_hangups()
        async with in_background(_reload_when(hung_up, live, stop)):
            await main(stop, tracer)

    tracer = configured_tracer()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # Messages in flight outlive many young collections, each of which would look at them all and free none.
    gc.freeze()
    gc.set_threshold(50_000, 10, 20)
    try:
        uvloop.run(run())
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the loop has put the default back, which ends the process
        logs.flush()
        if tracer:
            tracer.close()


async def _reload_when(hung_up: asyncio.Event, live: LiveSettings, stop: asyncio.Event) -> None:
    try:
        while await hung_up.wait() and not terminal_has_closed():
            hung_up.clear()
            live.put_in_service(await asyncio.to_thread(live.read))
    finally:
        stop.set()  # also after a fault of our own: it may have left half of the new settings in service
