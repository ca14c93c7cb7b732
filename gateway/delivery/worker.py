"""A worker process: a pump for each channel, a heartbeat, housekeeping, and a clean stop."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Sequence

from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.common.tasks import in_background
from gateway.delivery.courier import Courier
from gateway.delivery.housekeeping import keep_house
from gateway.delivery.messages import Composer
from gateway.delivery.pump import Pump
from gateway.health import editions
from gateway.jobs import Shifts
from gateway.people.links import Links
from gateway.runtime.process import GRACE_SECONDS, run_until_signalled
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer

TICK_SECONDS = 0.5
FULL_AT = 0.95  # of maxmemory


class Worker:
    def __init__(self, settings: Settings, channels: Sequence[Channel], store: Store, tracer: Tracer | None) -> None:
        self._settings, self._store, self._name = settings, store, secrets.token_hex(4)
        composer = Composer(settings, store.lanes, Links(settings, store.people))
        # Judged as if every channel were in use: what is queued may come from templates that we have never seen.
        blocked = editions.blocked_channels(settings)
        self._pumps: dict[str, Pump] = {}
        self._shifts: dict[str, Shifts] = {}
        for channel in channels:
            if channel in blocked:
                logs.event("info", "taking no jobs of a channel that has no real adapter", channel=channel)
                continue
            pump = self._pumps[channel] = Pump(
                settings, store.lanes, Courier(settings, channel, composer, tracer), self._name
            )
            self._shifts[channel] = Shifts(settings, channel, pump.work)

    async def run(self, stop: asyncio.Event) -> None:
        pumps = self._pumps.values()
        running = [asyncio.create_task(pump.run()) for pump in pumps]
        for shifts in self._shifts.values():
            shifts.start()
        logs.event("info", "worker started", channels=",".join(self._pumps))
        async with in_background(self._tick(), self._listen(), keep_house(self._settings, self._store)) as chores:
            signalled = asyncio.create_task(stop.wait())
            await asyncio.wait([signalled, *running, *chores], return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.stop()
        if running:
            await asyncio.wait(running, timeout=GRACE_SECONDS - 4)  # the rest is for the steps below
            for pump in pumps:
                pump.abandon()
            for finished in (await asyncio.wait(running, timeout=1))[0]:
                finished.result()
        with contextlib.suppress(RedisError, TimeoutError):
            async with asyncio.timeout(1):
                await self._store.lanes.leave(self._name)
                for channel, pump in self._pumps.items():
                    await asyncio.to_thread(self._shifts[channel].stop)
                    await pump.courier.aclose()
        logs.event("info", "worker stopped")

    def _wake(self, channel: str) -> None:
        if (pump := self._pumps.get(channel)) and pump.on_shift:
            pump.stir()
        elif pump:
            self._shifts[channel].ask_for_job()

    async def _tick(self) -> None:
        """Finds the work that no wake announced: what was scheduled, retries, lapsed leases, and lost jobs."""
        while True:
            troubles = [trouble for pump in self._pumps.values() for trouble in pump.courier.troubles()]
            try:
                outlook = await self._store.lanes.heartbeat(
                    self._name, [p.channel for p in self._pumps.values()], troubles
                )
            except RedisError as error:
                log_outage(error)
            else:
                for channel, wait_ms in outlook.waits_ms:
                    self._shifts[channel].redis_is_full = outlook.memory_share >= FULL_AT
                    if wait_ms <= TICK_SECONDS * 1000:
                        self._wake(channel)
            await asyncio.sleep(TICK_SECONDS)

    async def _listen(self) -> None:
        while True:
            with contextlib.suppress(RedisError):
                async for channel in self._store.lanes.wakes():
                    self._wake(channel)
            await asyncio.sleep(TICK_SECONDS)


def run_worker(settings: Settings, channels: Sequence[Channel], listener: socket.socket | None) -> None:
    async def main(stop: asyncio.Event, tracer: Tracer | None) -> None:
        store = Store(settings)
        worker = Worker(settings, channels, store, tracer)
        if listener is None:
            await worker.run(stop)
            return
        from gateway.web.server import serving_probes

        async with serving_probes(settings, store, channels, listener):
            await worker.run(stop)

    run_until_signalled(main)
