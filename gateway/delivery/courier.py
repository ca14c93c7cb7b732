"""Try one delivery, on its provider's own account and then the failover, and say what came of it."""

import logging
import random
import time

from redis.exceptions import RedisError

from channels.contract import Channel, Message
from channels.errors import DeliveryError, NoRoom, tidy
from gateway.delivery.budget import OutOfTime, RenderBudget
from gateway.delivery.decision import Decision, decide, held_as, may_be_the_accounts
from gateway.delivery.messages import Composer, Content
from gateway.delivery.redaction import id_without_secrets, without_secrets
from gateway.kinds import KINDS
from gateway.model.lanes import destination_key, read_destination
from gateway.model.parcels import decode_target
from gateway.providers.adapters import Route, Routes
from gateway.providers.routing import Router
from gateway.providers.staging import NOT_LISTED, OnlyRecipients
from gateway.rendering.errors import RenderError
from gateway.settings import Provider, Settings
from gateway.store.records import StoredAttempt
from gateway.store.wire.exchanging import UNSTARTED, Claim, Outcome, Verdict
from gateway.telemetry.outcomes import log_outcome
from gateway.telemetry.tracing import Tracer

log = logging.getLogger(__name__)
REFUSES_ALL = "The provider is refusing every message, so this one waits for it: "


class Courier:
    """Serves one channel under one set of settings."""

    def __init__(self, settings: Settings, channel: Channel, composer: Composer, tracer: Tracer | None) -> None:
        self._kind, self._composer, self._tracer = KINDS[channel], composer, tracer
        self._default = settings.channels[channel]
        self._router, self._routes = Router(self._default), Routes(settings.public_url)
        self._only_recipients = OnlyRecipients(settings)
        self.rules = self._router.rules
        self.budget = RenderBudget()
        self.stopping = False

    def warm_up(self) -> None:
        """An adapter's libraries take a while to import, which its first message should not wait for."""
        for provider in {each.accounts[0].adapter: each for each in reversed(self._default.all_providers)}.values():
            self._routes.of(provider)

    async def deliver(self, claim: Claim, lease: str, content: Content) -> Outcome:
        envelope = content.envelope
        if self._tracer:
            with self._tracer.span(f"send {self._kind.name}", envelope.traceparent, delivery=claim.id) as traceparent:
                return await self._attempt(claim, lease, content, traceparent)
        return await self._attempt(claim, lease, content, envelope.traceparent)

    def crashed(self, claim: Claim, lease: str, error: BaseException) -> Outcome:
        """A fault of our own uses up retries like any other, and so ends in a dead letter with a reason."""
        log.error("Sending %s crashed", claim.id, exc_info=error)
        failure = DeliveryError("uncertain", f"sending it raised {type(error).__name__}; see the worker's log")
        provider = self._default.providers.get(read_destination(claim.destination).provider, self._default)
        return self._failed_here(provider, claim, lease, failure, None)

    async def aclose(self) -> None:
        await self._routes.aclose()

    async def _attempt(self, claim: Claim, lease: str, content: Content, traceparent: str | None) -> Outcome:
        target, destination = decode_target(claim.target), read_destination(claim.destination)
        provider = self._router.choose(claim.tenant, claim.code, claim.category, target.address)
        if provider.name != destination.provider:
            # The settings have changed since it was put there, and that account may now be somebody else's.
            return Outcome(
                claim.id, lease, "queued", [], claim.failures, move_to=destination_key(provider.key, destination.place)
            )
        try:
            message = await self._composer.compose(self._kind, claim, target, content, traceparent, self.budget)
        except OutOfTime:
            return Outcome(claim.id, lease, UNSTARTED, [], claim.failures)
        except RedisError:
            return Outcome(claim.id, lease, UNSTARTED, [], claim.failures, delay_ms=1000)
        except Exception as error:
            return self._failed_here(provider, claim, lease, _not_composed(error), traceparent)
        outcome = await self._send(provider, claim, lease, message, content)
        if outcome.attempts:
            failure = outcome.attempts[-1].kind or None
            log_outcome(outcome.status, claim.id, claim.code, self._kind.name, failure, traceparent)
        return outcome

    def _failed_here(
        self, provider: Provider, claim: Claim, lease: str, error: DeliveryError, traceparent: str | None
    ) -> Outcome:
        attempt = StoredAttempt(int(time.time() * 1000), "", error.kind, error.words, "")
        outcome = _failed(claim, lease, [attempt], error, _decide(provider, claim, error, False))
        log_outcome(outcome.status, claim.id, claim.code, self._kind.name, error.kind, traceparent)
        return outcome

    async def _send(self, provider: Provider, claim: Claim, lease: str, message: Message, content: Content) -> Outcome:
        if self._only_recipients.excludes(message):  # with no verdict: it says nothing of the provider's health
            caught = StoredAttempt(int(time.time() * 1000), "capture", "", "", "")
            return Outcome(claim.id, lease, "captured", [caught], claim.failures, reason=NOT_LISTED)
        routes = self._routes.of(provider)
        ordered = routes[::-1] if claim.failover_first else routes
        attempts: list[StoredAttempt] = []
        errors: list[DeliveryError] = []
        verdicts: list[Verdict] = [""] * len(routes)
        for route in ordered:
            at = int(time.time() * 1000)
            try:
                accepted = await route.send(message)
            except Exception as raised:
                error = _classified(route, raised)
                if isinstance(error, NoRoom) and not attempts:
                    return Outcome(claim.id, lease, UNSTARTED, [], claim.failures, overloaded=True)
            else:
                verdicts[route.position] = "up"
                provider_id, awaits = accepted.provider_id or "", accepted.receipt_expected
                provider_id = provider_id if provider_id.isascii() else tidy(provider_id)
                shown_id = id_without_secrets(provider_id, content.secrets) if content.secrets else provider_id
                attempts.append(StoredAttempt(at, route.name, "", "", shown_id))
                reference = route.references + provider_id if awaits and provider_id else ""
                sent = Outcome(claim.id, lease, accepted.status, attempts, claim.failures, verdicts, reference, awaits)
                sent.overloaded = bool(errors) and errors[0].overloaded
                return sent
            verdicts[route.position] = _verdict(claim, error)
            errors.append(error)
            attempts.append(
                StoredAttempt(at, route.name, error.kind, without_secrets(error.words, content.secrets), "")
            )
            can_fail_over = route is not ordered[-1] and not self.stopping
            decision = _decide(provider, claim, error, can_fail_over, route.position in claim.blamed)
            if decision.action != "failover":
                break
        if errors[0].kind in ("misconfigured", "permanent") and error.provider_fault and error.kind == "transient":
            # The failover being down too does not make the first account's refusal of us cost a retry.
            decision = _decide(provider, claim, errors[0], False, ordered[0].position in claim.blamed)
        outcome = _failed(claim, lease, attempts, error, decision)
        if errors[0].kind == "permanent" and outcome.held == "as a probe":
            outcome.held = "as a suspect"  # no breaker opens while the first account answers
        # What fails while others succeed says nothing about the destination.
        outcome.verdicts = () if claim.standing == "outlived" and error.provider_fault else verdicts
        outcome.overloaded = errors[0].overloaded
        return outcome


def _classified(route: Route, error: Exception) -> DeliveryError:
    if isinstance(error, DeliveryError):
        return error
    log.error("The %s adapter has a fault", route.name, exc_info=error)
    return DeliveryError("uncertain", f"the adapter raised {type(error).__name__}; see the worker's log")


def _verdict(claim: Claim, error: DeliveryError) -> Verdict:
    if error.provider_fault:
        return "misconfigured" if error.kind == "misconfigured" else "down"
    destination = read_destination(claim.destination)
    if not destination.place:
        return "refused" if may_be_the_accounts(error) else "up"
    # A caller's host refuses some paths as a matter of course. A place that an operator named has only one.
    return "up" if destination.is_callers else "erring"


def _decide(
    provider: Provider, claim: Claim, error: DeliveryError, can_fail_over: bool, refuses_all: bool = False
) -> Decision:
    age = time.time() - claim.due / 1000
    delays, chance = provider.retry_delays, random.random()
    return decide(
        error, claim.failures, delays, can_fail_over, age, chance, claim.standing, claim.attempts, refuses_all
    )


def _failed(
    claim: Claim, lease: str, attempts: list[StoredAttempt], error: DeliveryError, decision: Decision
) -> Outcome:
    is_final = decision.action == "fail"
    held = "" if is_final else held_as(error, claim.standing)
    return Outcome(
        claim.id,
        lease,
        "failed" if is_final else "retrying",
        attempts,
        failures=claim.failures + (decision.action != "hold"),
        reason=(REFUSES_ALL if held == "as a suspect" else "") + attempts[-1].error,
        delay_ms=round(decision.delay * 1000),
        suppress="" if held == "as a suspect" else error.suppress or "",
        held=held,
        is_refused=is_final and may_be_the_accounts(error),
    )


def _not_composed(error: Exception) -> DeliveryError:
    if isinstance(error, DeliveryError):
        return error
    if isinstance(error, RenderError):
        # Intake rendered it, so what differs is this worker or this moment.
        return DeliveryError("transient", f"it could not be rendered: {error.cause}")
    log.error("A message could not be built", exc_info=error)
    return DeliveryError("transient", f"it could not be built ({type(error).__name__}); see the worker's log")
