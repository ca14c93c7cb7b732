"""Accept requests: plan each, commit them, and answer a repeat as the first was answered."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain
from typing import Any

import msgspec
from redis.exceptions import RedisError

from gateway.common import jsoncodec
from gateway.common.hints import did_you_mean
from gateway.intake.content import read_parameters
from gateway.intake.plan import Plan, Planner, recipients_of
from gateway.model.callers import Caller
from gateway.model.digests import digest
from gateway.model.problems import Refused
from gateway.model.requests import Acceptance, AcceptedDelivery, NotifyRequest
from gateway.people.directory import Directory
from gateway.people.links import Links
from gateway.rendering.errors import RenderError
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.commit import weight
from gateway.store.outages import unavailable
from gateway.telemetry import logs
from gateway.templating import Library, Template

Result = Acceptance | Refused
_Part = list[Plan | Result]
_PART_WEIGHT, _PART_SECONDS = 0.1, 0.02


@dataclass(slots=True)
class Submission:
    """One request, with what came beside it."""

    request: NotifyRequest
    traceparent: str | None = None
    key: str = ""  # a digest, for an event: any redelivery of it counts as the same request


class Intake:
    def __init__(self, settings: Settings, store: Store, library: Library, links: Links, directory: Directory) -> None:
        self._store, self._library, self._directory = store, library, directory
        self._planner = Planner(settings, links)

    async def accept(self, caller: Caller, submission: Submission) -> Acceptance:
        plan = await self._prepare(caller, submission)
        if isinstance(plan, Acceptance):
            return plan
        [holder] = await self._store.commit.store([plan.notification], plan.blobs)
        return await self._answer(plan, holder)

    async def accept_each(self, caller: Caller, submissions: Sequence[Submission | Refused]) -> list[Result]:
        """One that is refused does not hold back the others."""
        storing = [
            asyncio.create_task(self._commit(part)) async for part in self._prepare_in_parts(caller, submissions)
        ]
        return list(chain.from_iterable(await asyncio.gather(*storing)))

    async def accept_all(self, caller: Caller, submissions: Sequence[Submission | Refused]) -> Sequence[Result | None]:
        """If any is refused, none is stored, and the others' results are None."""
        parts = [part async for part in self._prepare_in_parts(caller, submissions)]
        refusals = [each if isinstance(each, Refused) else None for each in chain.from_iterable(parts)]
        if any(refusals):
            return refusals
        return list(chain.from_iterable(await asyncio.gather(*map(self._commit, parts))))

    async def _prepare_in_parts(
        self, caller: Caller, submissions: Sequence[Submission | Refused]
    ) -> AsyncIterator[_Part]:
        """Between parts, other requests get their turn, and Redis can store one while the next is rendered."""
        part: _Part = []
        filled, turn_ends, outage = 0.0, time.monotonic() + _PART_SECONDS, None
        for submission in submissions:
            try:
                prepared = (
                    submission if isinstance(submission, Refused) else outage or await self._prepare(caller, submission)
                )
            except Refused as refusal:
                prepared = refusal
            except RedisError as error:
                prepared = outage = unavailable(error)  # the rest would each wait out a time-out
            part.append(prepared)
            if isinstance(prepared, Plan):
                filled += weight(prepared.notification)
            if filled >= _PART_WEIGHT or time.monotonic() > turn_ends:
                yield part
                await asyncio.sleep(0)
                part, filled, turn_ends = [], 0.0, time.monotonic() + _PART_SECONDS
        yield part

    async def _commit(self, part: _Part) -> list[Result]:
        plans = [each for each in part if isinstance(each, Plan)]
        blobs = {name: content for plan in plans for name, content in plan.blobs.items()}
        results: list[Result] = []
        try:
            holders = iter(await self._store.commit.store([p.notification for p in plans], blobs) if plans else ())
            for each in part:
                try:
                    results.append(await self._answer(each, next(holders)) if isinstance(each, Plan) else each)
                except Refused as refusal:
                    results.append(refusal)
        except RedisError as error:
            results += [unavailable(error) if isinstance(each, Plan) else each for each in part[len(results) :]]
        return results

    async def _prepare(self, caller: Caller, submission: Submission) -> Plan | Acceptance:
        request, key, fingerprint = submission.request, submission.key, ""
        given = read_parameters(bytes(request.parameters))
        if request.idempotency_key:
            key = digest(f"{caller.tenant} key {request.idempotency_key}")
            same_whatever_the_spelling = msgspec.structs.replace(request, parameters=given, idempotency_key=None)
            fingerprint = blake2b(jsoncodec.encode_sorted(same_whatever_the_spelling), digest_size=8).hexdigest()
        try:
            plan = await self._plan(caller, submission, given)
        except Refused:
            # It may have been accepted before an edit or a deletion made it wrong.
            if key and (holder := await self._store.commit.holder(key)):
                return await self._repeat(holder, fingerprint)
            raise
        plan.notification.key, plan.notification.fingerprint = key, fingerprint
        return plan

    async def _plan(self, caller: Caller, submission: Submission, given: dict[str, Any]) -> Plan:
        request = submission.request
        template = self.template(request.code)
        try:
            parameters = template.prepare(given)
            recipients = recipients_of(request, template, parameters)
            if len(recipients) > 1 or recipients[0].id:
                recipients = await self._directory.complete(caller.tenant, recipients, isinstance(request.to, list))
            return await self._planner.plan(caller, request, template, parameters, recipients, submission.traceparent)
        except RenderError as error:
            raise Refused(422, error.cause, error.pointer) from None

    def template(self, code: str) -> Template:
        templates = self._library.current.templates
        if found := templates.get(code):
            return found
        if code in self._library.broken_codes:
            raise Refused(503, f"the template {code} is broken; `gateway templates check` says where", "/code")
        raise Refused(422, f'there is no template "{code}"{did_you_mean(code, templates)}', "/code")

    async def _answer(self, plan: Plan, holder: str) -> Acceptance:
        notification = plan.notification
        if holder and not holder.startswith(notification.id):
            return await self._repeat(holder, notification.fingerprint)
        head = notification.head
        logs.event(
            "info",
            "accepted",
            notification=notification.id,
            tenant=head.tenant,
            code=head.code,
            deliveries=len(plan.shown),
            traceparent=plan.traceparent,
        )
        return Acceptance(notification.id, plan.shown)

    async def _repeat(self, holder: str, fingerprint: str) -> Acceptance:
        """The fingerprint tells a repeat from another request under the same key."""
        first, _, first_fingerprint = holder.partition(" ")
        if fingerprint != first_fingerprint:
            raise Refused(422, "this key was used for a different request", "/idempotency_key")
        deliveries = [record.shown() for record in await self._store.log.read(first)]
        return Acceptance(first, [AcceptedDelivery(d.id, d.recipient, d.channel, d.status) for d in deliveries])
