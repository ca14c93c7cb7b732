"""What the API and the worker share as processes: the event loop, signals, limits and background tasks."""

import asyncio
import contextlib
import gc
import resource
import signal
from collections.abc import Awaitable, Callable

import uvloop

from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer, configured_tracer

GRACE_SECONDS = 25
_OPEN_FILES = 65536


def run_until_signalled(main: Callable[[asyncio.Event, Tracer | None], Awaitable[None]]) -> None:
    """The event is set on SIGTERM or SIGINT; `main` then has `GRACE_SECONDS` to return."""

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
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
        logs.flush()
        if tracer:
            tracer.close()
