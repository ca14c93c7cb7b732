"""Keeps one channel's send slots full: settles what has finished and claims what can start, in one exchange."""

import asyncio
import itertools
import time
from collections import Counter

from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.delivery.courier import Courier
from gateway.delivery.messages import Content
from gateway.delivery.slots import PATIENCE_SECONDS, Send, SendSlots
from gateway.model.lanes import provider_of
from gateway.settings import Settings
from gateway.store.lanes import Lanes
from gateway.store.outages import log_outage
from gateway.store.records import StoredAttempt
from gateway.store.wire.exchanging import (
    LEASE_SECONDS,
    SILENCE_SECONDS,
    Claim,
    Exchange,
    Exchanged,
    Outcome,
    ProviderLimits,
)
from gateway.telemetry.outcomes import log_closed

RENEW_EVERY = LEASE_SECONDS / 4
_MOST_AT_A_TIME = 256  # outcomes, renewals or stalls in one exchange, so that it does not hold Redis for long


class Pump:
    def __init__(self, channel: Channel, lanes: Lanes, worker: str) -> None:
        """It takes nothing until `use` has been called."""
        self.channel, self._lanes = channel, lanes
        self.providers: dict[str, ProviderLimits] = {}  # those that it delivers, by key
        self._couriers: list[Courier] = []  # the last is in service; any others are finishing their sends
        self._retiring: set[asyncio.Task[None]] = set()
        self._retention = 0
        self._leases = (f"{worker} {number}" for number in itertools.count())
        self._in_flight: dict[Send, asyncio.Task[None]] = {}
        self._renewed: dict[Send, float] = {}  # when each was last, the longest ago first
        self._slots = SendSlots()
        self._heavy: Counter[str] = Counter()  # by provider
        self._finished: list[Outcome] = []
        self._woken = asyncio.Event()
        self._shifts = 0
        self._claimed_at = 0.0
        self._stopping = False

    @property
    def on_shift(self) -> bool:
        return self._shifts > 0

    def use(self, settings: Settings, courier: Courier) -> None:
        # Judged as if every channel were in use: what is queued may come from templates that we have never seen.
        blocked = {provider.key for provider in settings.blocked_providers()}
        self.providers = {
            each.key: ProviderLimits(
                each.concurrency or 0, each.rate or 0, len(each.accounts), round(sum(each.retry_delays) * 1000)
            )
            for each in settings.channels[self.channel].all_providers
            if each.key not in blocked
        }
        self._retention = settings.retention
        self._slots.providers |= {each.key: each for each in settings.channels[self.channel].all_providers}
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
            if wait and not self._woken.is_set():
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
        claiming = self.on_shift and not self._stopping
        if not (claiming or self._finished or self._in_flight):
            return LEASE_SECONDS
        asked, slots, courier = time.monotonic(), self._slots, self._couriers[-1]
        offer, outcomes, lease = slots.offer(asked), self._finished[:_MOST_AT_A_TIME], next(self._leases)
        renewals = self._due_for_renewal(asked)
        news = dict(itertools.islice(slots.news.items(), _MOST_AT_A_TIME))
        exchange = Exchange(
            self.channel,
            outcomes,
            [(send.lane, send.id) for send in renewals],
            lease,
            min(slots.room, courier.budget.claims) if claiming else 0,
            offer,
            self.providers,
            self._retention,
            courier.rules,
            self._heavy,
            {send.lane: True for send in renewals if send.lane in slots.closed_lanes} | news,
        )
        exchanged = await self._lanes.exchange(exchange)
        del self._finished[: len(outcomes)]
        slots.heard(news)
        for send in renewals:
            if self._renewed.pop(send, None):
                self._renewed[send] = asked
        log_closed(exchanged.closed)
        courier.budget.refill()
        # If we froze while waiting for the reply, another worker may hold these by now.
        if exchanged.claims and time.monotonic() - asked < SILENCE_SECONDS - LEASE_SECONDS:
            self._claimed_at = asked
            self._start(exchanged, lease, asked)
        if self._finished or slots.news or slots.has_recalled or len(renewals) == _MOST_AT_A_TIME:
            return 0
        return min(exchanged.wait_ms / 1000, PATIENCE_SECONDS / 2 if self._in_flight else RENEW_EVERY)

    def _due_for_renewal(self, now: float) -> list[Send]:
        due = itertools.takewhile(lambda each: now - each[1] >= RENEW_EVERY, self._renewed.items())
        return [send for send, _ in itertools.islice(due, _MOST_AT_A_TIME)]

    def _start(self, exchanged: Exchanged, lease: str, leased_at: float) -> None:
        contents: dict[str, tuple[Content, int]] = {}  # with its size
        profiles, courier, now = dict(exchanged.profiles), self._couriers[-1], time.monotonic()
        create_task = asyncio.get_running_loop().create_task
        for claim in exchanged.claims:
            try:
                if claim.content:
                    public, secret, envelope = claim.content
                    content = Content.read(public, secret, envelope, profiles.get(claim.profile))
                    contents[claim.notification] = content, len(public or "") + len(secret or "")
                content, size = contents[claim.notification]
            except Exception as error:
                self._finished.append(courier.crashed(claim, lease, error))
                continue
            if claim.is_heavy:
                self._heavy[provider_of(claim.destination)] += 1
            send = self._slots.take(claim, size, now)
            self._renewed[send] = leased_at
            self._in_flight[send] = create_task(self._deliver(courier, claim, lease, content, send))

    async def _deliver(self, courier: Courier, claim: Claim, lease: str, content: Content, send: Send) -> None:
        try:
            outcome = await courier.deliver(claim, lease, content)
        except (Exception, asyncio.CancelledError) as error:
            abandoned = self._stopping and isinstance(error, asyncio.CancelledError)
            outcome = _abandoned(claim, lease) if abandoned else courier.crashed(claim, lease, error)
        self._finished.append(outcome)
        del self._in_flight[send], self._renewed[send]
        self._slots.give_back(send, outcome, time.monotonic())
        if claim.is_heavy:
            self._heavy[provider_of(claim.destination)] -= 1
        self._woken.set()


def _abandoned(claim: Claim, lease: str) -> Outcome:
    words = "The worker had to stop before the provider answered; the provider may have taken it."
    attempt = StoredAttempt(int(time.time() * 1000), "", "uncertain", words, "")
    return Outcome(claim.id, lease, "retrying", [attempt], claim.failures, reason=words)
