"""Accept requests: plan each, commit them, and answer a repeat as the first was answered."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

import msgspec
from redis.exceptions import RedisError

from gateway.common import jsoncodec
from gateway.common.hints import did_you_mean
from gateway.history.showing import shown
from gateway.intake.content import read_parameters
from gateway.intake.plan import Plan, Planner, Submission, recipients_of
from gateway.model.callers import Caller
from gateway.model.digests import digest
from gateway.model.problems import Refused
from gateway.model.requests import Acceptance, AcceptedDelivery
from gateway.people.directory import Directory
from gateway.people.links import Links
from gateway.people.tenants import Snapshot, Tenants
from gateway.rendering.errors import RenderError
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.commit import weight
from gateway.store.outages import unavailable
from gateway.store.wire import STALE_PROFILE
from gateway.telemetry import logs
from gateway.templating import Library, Template

Result = Acceptance | Refused
_Part = list[Plan | Result]
_PART_WEIGHT, _PART_SECONDS = 0.1, 0.02


class Intake:
    def __init__(
        self, settings: Settings, store: Store, library: Library, links: Links, directory: Directory, tenants: Tenants
    ) -> None:
        self._store, self._library, self._directory, self._tenants = store, library, directory, tenants
        self._planner = Planner(settings, links)

    async def accept(self, caller: Caller, submission: Submission) -> Acceptance:
        name = caller.tenant_for(submission.request.tenant)
        tenant = self._tenants.kept.get(name) or await self._tenants.snapshot(name)
        try:
            plan = await self._prepare(caller, submission, tenant)
        except Refused:
            # The fault may lie in a profile that has been mended since.
            if (current := await self._tenants.snapshot(name)).version == tenant.version:
                raise
            plan = await self._prepare(caller, submission, current)
        if isinstance(plan, Acceptance):
            return plan
        [holder] = await self._store.commit.store([plan.notification], plan.blobs)
        return await self._answer(caller, plan, holder)

    async def accept_each(self, caller: Caller, submissions: Sequence[Submission | Refused]) -> list[Result]:
        """One that is refused does not hold back the others."""
        storing = [
            asyncio.create_task(self._commit(caller, part))
            async for part in self._prepare_in_parts(caller, submissions)
        ]
        return list(chain.from_iterable(await asyncio.gather(*storing)))

    async def accept_all(self, caller: Caller, submissions: Sequence[Submission | Refused]) -> Sequence[Result | None]:
        """If any is refused, none is stored, and the others' results are None."""
        parts = [part async for part in self._prepare_in_parts(caller, submissions)]
        refusals = [each if isinstance(each, Refused) else None for each in chain.from_iterable(parts)]
        if any(refusals):
            return refusals
        return list(chain.from_iterable(await asyncio.gather(*(self._commit(caller, part) for part in parts))))

    async def _prepare_in_parts(
        self, caller: Caller, submissions: Sequence[Submission | Refused]
    ) -> AsyncIterator[_Part]:
        """Between parts, other requests get their turn, and Redis can store one while the next is rendered."""
        part: _Part = []
        filled, turn_ends, outage = 0.0, time.monotonic() + _PART_SECONDS, None
        names = [each if isinstance(each, Refused) else _tenant_of(caller, each) for each in submissions]
        try:
            tenants = await self._tenants.fetch({name for name in names if isinstance(name, str)})
        except RedisError as error:
            outage = unavailable(error)
        for submission, name in zip(submissions, names, strict=True):
            prepared: Plan | Result
            try:
                if isinstance(name, Refused):
                    raise name
                assert isinstance(submission, Submission)
                prepared = outage or await self._prepare(caller, submission, tenants[name])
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

    async def _commit(self, caller: Caller, part: _Part) -> list[Result]:
        plans = [each for each in part if isinstance(each, Plan)]
        blobs = {name: content for plan in plans for name, content in plan.blobs.items()}
        results: list[Result] = []
        try:
            holders = iter(await self._store.commit.store([p.notification for p in plans], blobs) if plans else ())
            for each in part:
                try:
                    results.append(await self._answer(caller, each, next(holders)) if isinstance(each, Plan) else each)
                except Refused as refusal:
                    results.append(refusal)
        except RedisError as error:
            results += [unavailable(error) if isinstance(each, Plan) else each for each in part[len(results) :]]
        return results

    async def _prepare(self, caller: Caller, submission: Submission, tenant: Snapshot) -> Plan | Acceptance:
        request, key, fingerprint = submission.request, "", ""
        given = read_parameters(bytes(request.parameters))
        if submission.event:
            key = digest(repr((tenant.id, *submission.event, request.code)))
        elif request.idempotency_key:
            key = digest(f"{tenant.id} key {request.idempotency_key}")
            whatever_the_spelling = msgspec.structs.replace(
                request, parameters=given, idempotency_key=None, tenant=None
            )
            fingerprint = blake2b(jsoncodec.encode_sorted(whatever_the_spelling), digest_size=8).hexdigest()
        try:
            plan = await self._plan(caller, submission, tenant, given)
        except Refused:
            # It may have been accepted before an edit or a deletion made it wrong.
            if key and (holder := await self._store.commit.holder(key)):
                return await self._repeat(holder, fingerprint)
            raise
        plan.notification.key, plan.notification.fingerprint = key, fingerprint
        return plan

    async def _plan(self, caller: Caller, submission: Submission, tenant: Snapshot, given: dict[str, Any]) -> Plan:
        request = submission.request
        template = self._template(request.code, tenant.id)
        try:
            parameters = template.prepare(given)
            recipients = recipients_of(request, template, parameters, tenant)
            if len(recipients) > 1 or recipients[0].id:
                recipients = await self._directory.complete(tenant.id, recipients, isinstance(request.to, list))
            return await self._planner.plan(submission, tenant, caller.report_to, template, parameters, recipients)
        except RenderError as error:
            raise Refused(422, error.cause, error.pointer) from None

    def _template(self, code: str, tenant: str) -> Template:
        if found := self._library.current.find(code, tenant):
            return found
        if self._library.is_broken(code, tenant):
            raise Refused(503, f"the template {code} is broken; `gateway templates check` says where", "/code")
        raise Refused(
            422, f'there is no template "{code}"{did_you_mean(code, self._library.current.templates)}', "/code"
        )

    async def _answer(self, caller: Caller, plan: Plan, holder: str) -> Acceptance:
        notification = plan.notification
        if holder == STALE_PROFILE:
            await self._tenants.snapshot(notification.head.tenant)
            return await self.accept(caller, plan.submission)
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
            traceparent=plan.submission.traceparent,
        )
        return Acceptance(notification.id, plan.shown)

    async def _repeat(self, holder: str, fingerprint: str) -> Acceptance:
        """The fingerprint tells a repeat from another request under the same key."""
        first, _, first_fingerprint = holder.partition(" ")
        if fingerprint != first_fingerprint:
            raise Refused(422, "this key was used for a different request", "/idempotency_key")
        deliveries = [shown(record) for record in await self._store.log.read(first)]
        return Acceptance(first, [AcceptedDelivery(d.id, d.recipient, d.channel, d.status) for d in deliveries])


def _tenant_of(caller: Caller, submission: Submission) -> str | Refused:
    try:
        return caller.tenant_for(submission.request.tenant)
    except Refused as refusal:
        return refusal
