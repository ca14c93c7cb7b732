"""Keeps one channel's send slots full: settles what has finished and claims what can start, in one exchange."""

import asyncio
import itertools
import time
from collections import Counter

import msgspec
from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.delivery.courier import Courier
from gateway.delivery.messages import Content
from gateway.model.lanes import provider_of
from gateway.settings import Settings
from gateway.store.lanes import Lanes
from gateway.store.outages import log_outage
from gateway.store.records import StoredAttempt
from gateway.store.wire.exchanging import LEASE_SECONDS, Claim, Exchange, Exchanged, Outcome, ProviderLimits
from gateway.telemetry.outcomes import log_closed

RENEW_EVERY = LEASE_SECONDS / 4
# With this many in flight to one provider, many of its destinations are stalling. Each then gets one slot, so that
# the rest still get theirs.
CROWDED, MOST_IN_FLIGHT = 1024, 4096


class Pump:
    def __init__(self, channel: Channel, lanes: Lanes, worker: str) -> None:
        """It takes nothing until `use` has been called."""
        self.channel, self._lanes = channel, lanes
        self.providers: dict[str, ProviderLimits] = {}  # those that it delivers, by key
        self._couriers: list[Courier] = []  # the last is in service; any others are finishing their sends
        self._retiring: set[asyncio.Task[None]] = set()
        self._retention = self._most_in_flight = 0
        self._leases = (f"{worker}{number}" for number in itertools.count())
        self._in_flight: dict[tuple[str, str], asyncio.Task[None]] = {}  # by delivery and lease
        self._busy: dict[str, dict[str, int]] = {}  # by provider and destination
        self._heavy: Counter[str] = Counter()  # by provider
        self._finished: list[Outcome] = []
        self._woken = asyncio.Event()
        self._shifts = 0
        self._renew_at = self._claimed_at = 0.0
        self._stopping = False

    @property
    def on_shift(self) -> bool:
        return self._shifts > 0

    def use(self, settings: Settings, courier: Courier) -> None:
        # Judged as if every channel were in use: what is queued may come from templates that we have never seen.
        blocked = {provider.key for provider in settings.blocked_providers()}
        self.providers = {
            each.key: ProviderLimits(
                each.concurrency, each.rate or 0, len(each.accounts), round(sum(each.retry_delays) * 1000)
            )
            for each in settings.channels[self.channel].all_providers
            if each.key not in blocked
        }
        self._retention = settings.retention
        self._most_in_flight = MOST_IN_FLIGHT + sum(each.concurrency for each in self.providers.values())
        if self._couriers:
            self._retiring.add(
                task := asyncio.create_task(self._retire(self._couriers[-1], set(self._in_flight.values())))
            )
            task.add_done_callback(self._retiring.discard)
        self._couriers.append(courier)
        self._woken.set()

    async def work(self, seconds: float) -> bool:
        """An RQ job's work. Deliveries are claimed only meanwhile; those in flight at its end still finish.

        Returns whether it was still claiming towards the end, and so wants another.
        """
        self._shifts += 1
        self._woken.set()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._shifts -= 1
        return time.monotonic() - self._claimed_at < 1

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """`run` returns once all that is in flight has been settled."""
        self._stopping = True
        for courier in self._couriers:
            courier.stopping = True
        self._woken.set()

    def abandon(self) -> None:
        for task in self._in_flight.values():
            task.cancel()

    async def aclose(self) -> None:
        await self._couriers[-1].aclose()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._in_flight or self._finished or not self._stopping:
            self._woken.clear()
            try:
                wait = await self._exchange()
            except RedisError as error:
                log_outage(error)
                await asyncio.sleep(0.25)
                continue
            if self._stopping and not self._in_flight:
                continue
            if not self._woken.is_set():
                timer = loop.call_later(wait, self._woken.set)
                await self._woken.wait()
                timer.cancel()

    async def _retire(self, courier: Courier, sending: set[asyncio.Task[None]]) -> None:
        if sending:
            await asyncio.wait(sending)
        self._couriers.remove(courier)
        await courier.aclose()

    async def _exchange(self) -> float:
        """Returns how long to wait for the next, if nothing wakes it."""
        in_flight = len(self._in_flight)
        claiming = self.on_shift and not self._stopping
        renewing = time.monotonic() >= self._renew_at
        if not (claiming or self._finished or in_flight):
            return LEASE_SECONDS
        outcomes, lease = self._finished.copy(), next(self._leases)
        exchange = Exchange(
            self.channel,
            outcomes,
            list(self._in_flight) if renewing else [],
            lease,
            min(self._most_in_flight - in_flight, self._couriers[-1].budget.claims) if claiming else 0,
            self._busy,
            self.providers if in_flight < CROWDED else self._limits_in_a_crowd(),
            self._retention,
            self._couriers[-1].rules,
            self._heavy,
        )
        asked = time.monotonic()
        exchanged = await self._lanes.exchange(exchange)
        del self._finished[: len(outcomes)]
        if renewing:
            self._renew_at = asked + RENEW_EVERY
        log_closed(exchanged.closed)
        self._couriers[-1].budget.refill()
        # If we froze while waiting for the reply, another worker may hold these by now.
        if exchanged.claims and time.monotonic() - asked < LEASE_SECONDS - RENEW_EVERY:
            self._claimed_at = asked
            self._start(exchanged, lease)
        return min(exchanged.wait_ms / 1000, RENEW_EVERY)

    def _limits_in_a_crowd(self) -> dict[str, ProviderLimits]:
        return self.providers | {
            key: msgspec.structs.replace(limits, concurrency=1)
            for key, busy in self._busy.items()
            if (limits := self.providers.get(key)) and sum(busy.values()) >= max(CROWDED, 4 * limits.concurrency)
        }

    def _start(self, exchanged: Exchanged, lease: str) -> None:
        contents: dict[str, Content] = {}
        profiles, courier = dict(exchanged.profiles), self._couriers[-1]
        create_task = asyncio.get_running_loop().create_task
        for claim in exchanged.claims:
            try:
                if claim.content:
                    public, secret, envelope = claim.content
                    contents[claim.notification] = Content.read(public, secret, envelope, profiles.get(claim.profile))
                content = contents[claim.notification]
            except Exception as error:
                self._finished.append(courier.crashed(claim, lease, error))
                self._woken.set()
                continue
            busy = self._busy.setdefault(provider_of(claim.destination), {})
            busy[claim.destination] = busy.get(claim.destination, 0) + 1
            if claim.is_heavy:
                self._heavy[provider_of(claim.destination)] += 1
            self._in_flight[claim.id, lease] = create_task(self._deliver(courier, claim, lease, content, busy))

    async def _deliver(
        self, courier: Courier, claim: Claim, lease: str, content: Content, busy: dict[str, int]
    ) -> None:
        try:
            self._finished.append(await courier.deliver(claim, lease, content))
        except (Exception, asyncio.CancelledError) as error:
            abandoned = self._stopping and isinstance(error, asyncio.CancelledError)
            self._finished.append(_abandoned(claim, lease) if abandoned else courier.crashed(claim, lease, error))
        finally:
            del self._in_flight[claim.id, lease]
            if claim.is_heavy:
                self._heavy[provider_of(claim.destination)] -= 1
            if (left := busy.pop(claim.destination) - 1) > 0:
                busy[claim.destination] = left
            self._woken.set()


def _abandoned(claim: Claim, lease: str) -> Outcome:
    words = "The worker had to stop before the provider answered; the provider may have taken it."
    attempt = StoredAttempt(int(time.time() * 1000), "", "uncertain", words, "")
    return Outcome(claim.id, lease, "retrying", [attempt], claim.failures, reason=words)
