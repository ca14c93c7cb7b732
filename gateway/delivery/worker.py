"""A worker: a pump for each channel, a heartbeat, housekeeping, and a clean stop."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence

from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.common.tasks import in_background
from gateway.delivery.courier import Courier
from gateway.delivery.housekeeping import keep_house
from gateway.delivery.messages import Composer
from gateway.delivery.pump import Pump
from gateway.jobs import Shifts
from gateway.settings import LiveSettings, Settings
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry import logs
from gateway.telemetry.tracing import Tracer

TICK_SECONDS = 0.5
FULL_AT = 0.95  # of maxmemory


class Worker:
    def __init__(self, live: LiveSettings, channels: Sequence[Channel], store: Store, tracer: Tracer | None) -> None:
        self._live, self._channels, self._store, self._tracer = live, channels, store, tracer
        self._name = secrets.token_hex(4)
        self._pumps: dict[str, Pump] = {channel: Pump(channel, store.lanes, self._name) for channel in channels}
        self._shifts: dict[str, Shifts] = {}  # of the channels that it has a provider for
        live.follow(self._use)

    def _use(self, settings: Settings) -> None:
        composer = Composer(settings, self._store)
        for provider in settings.blocked_providers():
            if provider.channel in self._pumps:
                logs.event("info", "taking no work of a provider that has no real adapter", provider=provider.table)
        for pump in self._pumps.values():
            courier = Courier(settings, pump.channel, composer, self._tracer)
            courier.warm_up()
            pump.use(settings, courier)
            if pump.providers and pump.channel not in self._shifts:
                self._shifts[pump.channel] = Shifts(settings, pump.channel, pump.work)
                self._shifts[pump.channel].start()

    async def run(self, stop: asyncio.Event, grace: float) -> None:
        """Once `stop` is set, it returns within `grace` seconds."""
        pumps = self._pumps.values()
        running = [asyncio.create_task(pump.run()) for pump in pumps]
        logs.event("info", "worker started", channels=",".join(self._shifts))
        async with in_background(
            self._tick(), self._listen(), keep_house(self._live, self._store, self._channels)
        ) as chores:
            signalled = asyncio.create_task(stop.wait())
            await asyncio.wait([signalled, *running, *chores], return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.stop()
        logs.event("info", "worker stopping")
        if running:
            await asyncio.wait(running, timeout=grace - 4)  # the rest is for the steps below
            for pump in pumps:
                pump.abandon()
            for finished in (await asyncio.wait(running, timeout=1))[0]:
                finished.result()
        with contextlib.suppress(RedisError, TimeoutError):
            async with asyncio.timeout(1):
                await self._store.lanes.leave(self._name)
                for shifts in self._shifts.values():
                    await asyncio.to_thread(shifts.stop)
                for pump in pumps:
                    await pump.aclose()
        logs.event("info", "worker stopped")

    def _wake(self, channel: str) -> None:
        if channel not in self._shifts:
            return
        if self._pumps[channel].on_shift:
            self._pumps[channel].wake()
        else:
            self._shifts[channel].ask_for_job()

    async def _tick(self) -> None:
        """Finds the work that no wake announced: what was scheduled, retries, lapsed leases, and lost jobs."""
        while True:
            providers = [key for pump in self._pumps.values() for key in pump.providers]
            try:
                outlook = await self._store.lanes.heartbeat(self._name, providers)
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
                async for channel in self._store.lanes.wakes(self._name):
                    self._wake(channel)
            await asyncio.sleep(TICK_SECONDS)
