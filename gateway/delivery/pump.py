"""Keeps one channel's send slots full: settles what has finished and claims what can start, in one exchange."""

import asyncio
import itertools
import time

from redis.exceptions import RedisError

from gateway.delivery.courier import Courier
from gateway.delivery.messages import Content
from gateway.settings import Settings
from gateway.store.lanes import LEASE_SECONDS, Claim, Lanes, Outcome, Turn
from gateway.store.outages import log_outage
from gateway.store.records import StoredAttempt
from gateway.telemetry.outcomes import log_closed

RENEW_EVERY = LEASE_SECONDS / 4
CLAIMED_AT_A_TIME = 256
# With this many in flight, many destinations are stalling. Each then gets one slot, so that the rest still get theirs.
CROWDED, MOST_IN_FLIGHT = 1024, 4096


class Pump:
    def __init__(self, settings: Settings, lanes: Lanes, courier: Courier, worker: str) -> None:
        self.courier, self.channel = courier, courier.channel
        self._settings, self._retention = settings.channel(self.channel), settings.retention
        self._lanes = lanes
        self._leases = (f"{worker}{number}" for number in itertools.count())
        self._in_flight: dict[tuple[str, str], asyncio.Task[None]] = {}  # by delivery and lease
        self._busy: dict[str, int] = {}  # by lane
        self._finished: list[Outcome] = []
        self._stirred = asyncio.Event()
        self._shifts = 0
        self._renew_at = self._claimed_at = 0.0
        self._stopping = False

    @property
    def on_shift(self) -> bool:
        return self._shifts > 0

    async def work(self, seconds: float) -> bool:
        """An RQ job's work. Deliveries are claimed only meanwhile; those in flight at its end still finish.

        Returns whether it was still claiming towards the end, and so wants another.
        """
        self._shifts += 1
        self._stirred.set()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._shifts -= 1
        return time.monotonic() - self._claimed_at < 1

    def stir(self) -> None:
        self._stirred.set()

    def stop(self) -> None:
        """`run` returns once all that is in flight has been settled."""
        self._stopping = self.courier.stopping = True
        self._stirred.set()

    def abandon(self) -> None:
        for task in self._in_flight.values():
            task.cancel()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._in_flight or self._finished or not self._stopping:
            self._stirred.clear()
            try:
                wait = await self._exchange()
            except RedisError as error:
                log_outage(error)
                await asyncio.sleep(0.25)
                continue
            if self._stopping and not self._in_flight:
                continue
            if not self._stirred.is_set():
                timer = loop.call_later(wait, self._stirred.set)
                await self._stirred.wait()
                timer.cancel()

    async def _exchange(self) -> float:
        """Returns how long to wait for the next, if nothing stirs."""
        settings, in_flight = self._settings, len(self._in_flight)
        claiming = self.on_shift and not self._stopping
        renewing = time.monotonic() >= self._renew_at
        if not (claiming or self._finished or in_flight):
            return LEASE_SECONDS
        outcomes, lease = self._finished.copy(), next(self._leases)
        room = min(max(MOST_IN_FLIGHT, settings.concurrency) - in_flight, CLAIMED_AT_A_TIME)
        turn = Turn(
            self.channel,
            outcomes,
            list(self._in_flight) if renewing else [],
            lease,
            room if claiming else 0,
            self._busy,
            1 if in_flight >= max(CROWDED, 4 * settings.concurrency) else settings.concurrency,
            settings.rate or 0,
            round(sum(settings.retry_delays) * 1000),
            self._retention,
        )
        asked = time.monotonic()
        exchanged = await self._lanes.exchange(turn)
        del self._finished[: len(outcomes)]
        if renewing:
            self._renew_at = asked + RENEW_EVERY
        log_closed(exchanged.closed)
        # If we froze while waiting for the reply, another worker may hold these by now.
        if exchanged.claims and time.monotonic() - asked < LEASE_SECONDS - RENEW_EVERY:
            self._claimed_at = asked
            self._start(exchanged.claims, lease)
        return min(exchanged.wait_ms / 1000, RENEW_EVERY)

    def _start(self, claims: list[Claim], lease: str) -> None:
        contents: dict[str, Content] = {}
        busy, create_task = self._busy, asyncio.get_running_loop().create_task
        for claim in claims:
            try:
                if claim.content:
                    contents[claim.notification] = Content.read(*claim.content)
                content = contents[claim.notification]
            except Exception as error:
                self._finished.append(self.courier.crashed(claim, lease, error))
                self._stirred.set()
                continue
            busy[claim.lane] = busy.get(claim.lane, 0) + 1
            self._in_flight[claim.id, lease] = create_task(self._deliver(claim, lease, content))

    async def _deliver(self, claim: Claim, lease: str, content: Content) -> None:
        try:
            self._finished.append(await self.courier.deliver(claim, lease, content))
        except (Exception, asyncio.CancelledError) as error:
            abandoned = self._stopping and isinstance(error, asyncio.CancelledError)
            self._finished.append(_abandoned(claim, lease) if abandoned else self.courier.crashed(claim, lease, error))
        finally:
            del self._in_flight[claim.id, lease]
            if (left := self._busy.pop(claim.lane) - 1) > 0:
                self._busy[claim.lane] = left
            self._stirred.set()


def _abandoned(claim: Claim, lease: str) -> Outcome:
    words = "The worker had to stop before the provider answered; the provider may have taken it."
    attempt = StoredAttempt(int(time.time() * 1000), "", "uncertain", words, "")
    return Outcome(claim.id, lease, "retrying", [attempt], words, 0, claim.failures, "")
