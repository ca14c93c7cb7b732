"""Try one delivery, on the provider and then its failover, and say what came of it."""

import asyncio
import logging
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from redis.exceptions import RedisError

from channels.contract import Channel, Message
from channels.errors import DeliveryError, tidy
from gateway.delivery.decision import Decision, decide
from gateway.delivery.messages import Composer, Content
from gateway.providers.adapters import Route, routes
from gateway.rendering.errors import RenderError
from gateway.settings import Settings
from gateway.store.lanes import Claim, Health, Outcome, Trouble
from gateway.store.records import StoredAttempt
from gateway.telemetry.outcomes import log_outcome
from gateway.telemetry.tracing import Tracer

log = logging.getLogger(__name__)
FAULTS_TO_AVOID = 3  # in a row, after which the failover goes first
AVOID_SECONDS = 30
TROUBLE_SECONDS = 600
# Mails with more attached than this go a few at a time, or a burst of them would fill the worker's memory.
HEAVY_BYTES, HEAVY_AT_ONCE = 512 * 1024, 8


@dataclass(slots=True)
class _Faults:
    count: int = 0
    last: float = 0.0
    misconfigured: bool = False


class Courier:
    def __init__(self, settings: Settings, channel: Channel, composer: Composer, tracer: Tracer | None) -> None:
        self.channel, self._composer, self._tracer = channel, composer, tracer
        self._retry_delays = settings.channel(channel).retry_delays
        self._routes = routes(settings, channel)
        self._faults: dict[str, _Faults] = {}  # by the setting that configures the provider
        self._heavy = asyncio.Semaphore(HEAVY_AT_ONCE)
        self.stopping = False

    async def deliver(self, claim: Claim, lease: str, content: Content) -> Outcome:
        envelope = content.envelope
        if self._tracer:
            with self._tracer.span(f"send {self.channel}", envelope.traceparent, delivery=claim.id) as traceparent:
                return await self._in_turn(claim, lease, content, traceparent)
        if envelope.files:
            return await self._in_turn(claim, lease, content, envelope.traceparent)
        return await self._attempt(claim, lease, content, envelope.traceparent)

    async def _in_turn(self, claim: Claim, lease: str, content: Content, traceparent: str | None) -> Outcome:
        if self.channel != "email" or sum(file.size for file in content.envelope.files) <= HEAVY_BYTES:
            return await self._attempt(claim, lease, content, traceparent)
        async with self._heavy:
            if self.stopping:
                return _put_back(claim, lease)
            return await self._attempt(claim, lease, content, traceparent)

    async def _attempt(self, claim: Claim, lease: str, content: Content, traceparent: str | None) -> Outcome:
        try:
            message = await self._composer.compose(self.channel, claim, content, traceparent)
        except RedisError:
            return _put_back(claim, lease)
        except Exception as error:
            return self._failed_here(claim, lease, _not_composed(error), traceparent)
        outcome = await self._send(claim, lease, message, content)
        log_outcome(outcome.status, claim.id, claim.code, self.channel, outcome.attempts[-1].kind or None, traceparent)
        return outcome

    def crashed(self, claim: Claim, lease: str, error: BaseException) -> Outcome:
        """A fault of our own uses up retries like any other, and so ends in a dead letter with a reason."""
        log.error("Sending %s crashed", claim.id, exc_info=error)
        failure = DeliveryError("uncertain", f"sending it raised {type(error).__name__}; see the worker's log")
        return self._failed_here(claim, lease, failure, None)

    def _failed_here(self, claim: Claim, lease: str, error: DeliveryError, traceparent: str | None) -> Outcome:
        attempt = StoredAttempt(int(time.time() * 1000), "", error.kind, error.words, "")
        outcome = self._failed(claim, lease, [attempt], error, self._decide(claim, error, False), "")
        log_outcome(outcome.status, claim.id, claim.code, self.channel, error.kind, traceparent)
        return outcome

    async def _send(self, claim: Claim, lease: str, message: Message, content: Content) -> Outcome:
        attempts, errors = [], []
        ordered = self._routes[::-1] if self._faults and self._avoids_primary(claim) else self._routes
        for route in ordered:
            at = int(time.time() * 1000)
            try:
                accepted = await route.send(message)
            except DeliveryError as raised:
                error = raised
            except Exception as raised:
                log.exception("The %s adapter has a fault", route.name)
                error = DeliveryError("uncertain", f"the adapter raised {type(raised).__name__}; see the worker's log")
            else:
                if self._faults:
                    self._note(route, claim, None)
                provider_id, awaits = accepted.provider_id or "", accepted.receipt_expected
                provider_id = provider_id if provider_id.isascii() else tidy(provider_id)
                attempts.append(StoredAttempt(at, route.name, "", "", provider_id))
                reference = f"{route.name}:{provider_id}" if awaits and provider_id else ""
                return Outcome(
                    claim.id, lease, accepted.status, attempts, "", 0, claim.failures, "up", "", reference, awaits
                )
            self._note(route, claim, error)
            errors.append(error)
            attempts.append(StoredAttempt(at, route.name, error.kind, _without_secrets(error.words, content), ""))
            decision = self._decide(claim, error, route is not ordered[-1] and not self.stopping)
            if decision.action != "failover":
                break
        health: Health = "down" if error.provider_fault else "up"
        if errors[0].kind == "misconfigured" and error.provider_fault and error.kind == "transient":
            # The failover being down too does not make the first provider's wrong password cost a retry.
            decision, health = self._decide(claim, errors[0], False), "misconfigured"
        elif error.kind == "misconfigured":
            health = "misconfigured"
        return self._failed(claim, lease, attempts, error, decision, health)

    def _decide(self, claim: Claim, error: DeliveryError, can_fail_over: bool) -> Decision:
        age = time.time() - claim.start / 1000
        return decide(error, claim.failures, self._retry_delays, can_fail_over, age, random.random())

    def _failed(
        self,
        claim: Claim,
        lease: str,
        attempts: list[StoredAttempt],
        error: DeliveryError,
        decision: Decision,
        health: Health,
    ) -> Outcome:
        return Outcome(
            claim.id,
            lease,
            "failed" if decision.action == "fail" else "retrying",
            attempts,
            reason=attempts[-1].error,
            delay_ms=round(decision.delay * 1000),
            failures=claim.failures + (decision.action != "hold"),
            health=health,
            suppress=error.suppress or "",
        )

    def _provider(self, route: Route, claim: Claim) -> str | None:
        """None for a caller's own URL: its being down is not an operator's problem."""
        if self.channel != "webhook":
            return route.setting
        return f"webhook.endpoints.{claim.lane[9:]}" if claim.lane.startswith("webhook:@") else None

    def _note(self, route: Route, claim: Claim, error: DeliveryError | None) -> None:
        if not (provider := self._provider(route, claim)):
            return
        if error and (error.provider_fault or self.channel == "webhook"):
            faults = self._faults.setdefault(provider, _Faults())
            faults.count += 1
            faults.last, faults.misconfigured = time.monotonic(), error.kind == "misconfigured"
        else:
            self._faults.pop(provider, None)

    def _avoids_primary(self, claim: Claim) -> bool:
        """A provider that stalls would cost every message a whole time-out."""
        primary, failover = (self._faults.get(name) for name in (self.channel, f"{self.channel}.failover"))
        if not primary or (failover and failover.last > primary.last):
            return False
        # However far apart its retries are, and whichever worker makes them, a delivery must get to the failover.
        if claim.failures >= FAULTS_TO_AVOID - 1:
            return True
        if primary.count < FAULTS_TO_AVOID:
            return False
        if time.monotonic() - primary.last < AVOID_SECONDS:
            return True
        primary.last = time.monotonic()  # this one finds out, and the others go on avoiding it meanwhile
        return False

    def troubles(self) -> list[Trouble]:
        recent = time.monotonic() - TROUBLE_SECONDS
        return [Trouble(self.channel, name, f.misconfigured) for name, f in self._faults.items() if f.last > recent]

    async def aclose(self) -> None:
        for route in self._routes:
            await route.adapter.aclose()


def _put_back(claim: Claim, lease: str) -> Outcome:
    return Outcome(claim.id, lease, "queued", [], delay_ms=1000, failures=claim.failures, health="")


def _not_composed(error: Exception) -> DeliveryError:
    if isinstance(error, DeliveryError):
        return error
    if isinstance(error, RenderError):
        # Intake rendered it, so what differs is this worker or this moment.
        return DeliveryError("transient", f"it could not be rendered: {error.cause}")
    log.error("A message could not be built", exc_info=error)
    return DeliveryError("transient", f"it could not be built ({type(error).__name__}); see the worker's log")


def _without_secrets(words: str, content: Content) -> str:
    """A provider's error may quote the message."""
    for secret in sorted(_leaves(content.secrets), key=len, reverse=True):
        words = words.replace(secret, "•••")
    return words.encode(errors="replace").decode()


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif len(text := str(value)) > 2:
        yield text
