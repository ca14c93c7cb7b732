"""Accept requests: plan each, commit them, and answer a repeat as the first was answered."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from hashlib import blake2b
from itertools import chain
from typing import Any

import msgspec
from redis.exceptions import RedisError

from gateway.common import jsoncodec
from gateway.common.hints import did_you_mean
from gateway.history.showing import shown
from gateway.intake.content import read_parameters
from gateway.intake.pace import STRETCH_SECONDS, give_way
from gateway.intake.plan import Plan, Planner, Submission, recipients_of
from gateway.intake.refusals import bare
from gateway.intake.repeats import Repeat, Repeats
from gateway.intake.room import Room
from gateway.intake.sizes import MOST_LIGHT_RECIPIENTS, count_recipients, is_heavy
from gateway.model.callers import Caller
from gateway.model.digests import digest
from gateway.model.idempotency import first_under_key, key_digest
from gateway.model.limits import ROOM_FOR_RECIPIENTS
from gateway.model.problems import Refused
from gateway.model.requests import Acceptance, AcceptedDelivery, NotifyRequest
from gateway.people.directory import Directory
from gateway.people.links import Links
from gateway.people.tenants import Snapshot, Tenants
from gateway.rendering.errors import RenderError
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.commit import GROUP_BYTES, weight
from gateway.store.outages import unavailable
from gateway.store.partition import RedisFull
from gateway.store.room import require_room
from gateway.store.wire.accepting import KEY_IS_FREE, STALE_PROFILE, Entry
from gateway.telemetry import logs
from gateway.templating import Library, Template, is_own_fault

Result = Acceptance | Refused
HasGone = Callable[[], Awaitable[bool]]  # whether the caller has hung up
_Part = list[Plan | Repeat | Refused]
_PART_WEIGHT = 0.1
_SLOW_SECONDS = 0.005
# Every heavy request takes a turn in each round of the loop, so only a dozen may be under way however small they are.
_LEAST_ROOM = ROOM_FOR_RECIPIENTS // 12


class Intake:
    def __init__(
        self, settings: Settings, store: Store, library: Library, links: Links, directory: Directory, tenants: Tenants
    ) -> None:
        self._store, self._library, self._directory, self._tenants = store, library, directory, tenants
        self._planner = Planner(settings, links)
        self._room = Room(ROOM_FOR_RECIPIENTS, "heavy requests and batches", longest_line=256)
        self._repeats, self._large_write = Repeats(), asyncio.Lock()

    def accept(self, caller: Caller, submission: Submission, gone: HasGone | None = None) -> Awaitable[Acceptance]:
        to = submission.request.to
        if (isinstance(to, list) and len(to) > 1) or is_heavy(submission.request):
            return self._accept_in_turn(caller, submission, gone)
        return self._accept(caller, submission, ask_first=False)

    async def _accept_in_turn(self, caller: Caller, submission: Submission, gone: HasGone | None) -> Acceptance:
        async with self._turn(caller, [submission], gone) as heavy:
            return await self._accept(caller, submission, ask_first=heavy)

    async def accept_each(
        self, caller: Caller, submissions: Sequence[Submission | Refused], gone: HasGone
    ) -> list[Result]:
        """One that is refused does not hold back the others."""
        results: list[Result] = []
        outage: list[Refused] = []
        storing = None
        async with self._turn(caller, submissions, gone) as heavy:
            async for part in self._prepare_in_parts(caller, submissions, heavy, outage):
                # One part at a time, or other callers' writes would queue behind them all.
                results += await storing if storing else ()
                storing = asyncio.create_task(self._commit(caller, part, outage))
            results += await storing if storing else ()
        return results

    async def accept_all(
        self, caller: Caller, submissions: Sequence[Submission | Refused], gone: HasGone
    ) -> Sequence[Result | None]:
        """If any is refused, none is stored, and the others' results are None."""
        outage: list[Refused] = []
        async with self._turn(caller, submissions, gone) as heavy:
            parts = [part async for part in self._prepare_in_parts(caller, submissions, heavy, outage)]
            refusals = [each if isinstance(each, Refused) else None for each in chain.from_iterable(parts)]
            if any(refusals):
                return refusals
            return [result for part in parts for result in await self._commit(caller, part, outage)]

    @asynccontextmanager
    async def _turn(
        self, caller: Caller, submissions: Sequence[Submission | Refused], gone: HasGone | None
    ) -> AsyncIterator[bool]:
        """Waits for an earlier copy of the same request to end and, if it is heavy, for room. Says whether it is."""
        readable = [each for each in submissions if isinstance(each, Submission)]
        recipients = sum(count_recipients(each.request) for each in readable)
        heavy = recipients > MOST_LIGHT_RECIPIENTS or any(is_heavy(each.request) for each in readable)
        keys = [(each.request.tenant, each.event or each.request.idempotency_key) for each in readable]
        async with AsyncExitStack() as held:
            if any(key for _, key in keys):
                await held.enter_async_context(self._repeats.one_at_a_time((caller.own_tenant, *keys)))
            if heavy:
                await held.enter_async_context(self._room.taken(caller.name, max(recipients, _LEAST_ROOM)))
                await give_way(4 * STRETCH_SECONDS)  # long enough for most earlier ones to end, so that few overlap
                if gone and await gone():
                    raise Refused(400, "the connection closed before the request's turn came")
            yield heavy

    async def _accept(self, caller: Caller, submission: Submission, ask_first: bool) -> Acceptance:
        name = caller.tenant_for(submission.request.tenant)
        tenant = self._tenants.kept.get(name) or await self._tenants.snapshot(name)
        try:
            plan = await self._prepare(caller, submission, tenant, ask_first)
        except Refused:
            # The fault may lie in a profile that has been mended since.
            if (current := await self._tenants.snapshot(name)).version == tenant.version:
                raise
            plan = await self._prepare(caller, submission, current, ask_first)
        store = self._store_files if submission.request.attachments else self._store.commit.store
        [holder] = await (store([plan.notification], plan.blobs) if isinstance(plan, Plan) else store([plan.key], {}))
        return await self._answer(caller, plan, holder)

    async def _prepare_in_parts(
        self, caller: Caller, submissions: Sequence[Submission | Refused], ask_first: bool, outage: list[Refused]
    ) -> AsyncIterator[_Part]:
        """Between parts, other requests get their turn, and Redis can store one while the next is rendered.

        Redis's first failure goes into `outage` and answers the rest, which would each wait out a time-out.
        """
        part: _Part = []
        filled, turn_ends = 0.0, time.monotonic() + STRETCH_SECONDS
        names = [each if isinstance(each, Refused) else _tenant_of(caller, each) for each in submissions]
        try:
            tenants = await self._tenants.fetch({name for name in names if isinstance(name, str)})
        except RedisError as error:
            outage.append(unavailable(error))
        for submission, name in zip(submissions, names, strict=True):
            prepared: Plan | Repeat | Refused
            try:
                if isinstance(name, Refused):
                    raise name
                assert isinstance(submission, Submission)
                ask = ask_first or is_heavy(submission.request)
                prepared = outage[0] if outage else await self._prepare(caller, submission, tenants[name], ask)
            except Refused as refusal:
                prepared = bare(refusal)
            except RedisError as error:
                outage.append(prepared := unavailable(error))
            part.append(prepared)
            if isinstance(prepared, Plan):
                filled += weight(prepared.notification)
                # A batch is stored in order, so after one new key the rest are likely to be new too.
                ask_first = ask_first and not prepared.notification.key
            if filled >= _PART_WEIGHT or time.monotonic() > turn_ends:
                yield part
                await give_way()
                part, filled, turn_ends = [], 0.0, time.monotonic() + STRETCH_SECONDS
        yield part

    async def _commit(self, caller: Caller, part: _Part, outage: list[Refused]) -> list[Result]:
        plans = [each for each in part if not isinstance(each, Refused)]
        entries = [each.notification if isinstance(each, Plan) else each.key for each in plans]
        blobs = {name: content for plan in plans if isinstance(plan, Plan) for name, content in plan.blobs.items()}
        results: list[Result] = []
        try:
            if plans and not outage:
                holders = iter(await self._store_files(entries, blobs))
                for each in part:
                    try:
                        results.append(
                            each if isinstance(each, Refused) else await self._answer(caller, each, next(holders))
                        )
                    except Refused as refusal:
                        results.append(bare(refusal))
                    except RedisFull as error:
                        results.append(unavailable(error))
        except RedisError as error:
            outage.append(unavailable(error))
        return results + [each if isinstance(each, Refused) else outage[0] for each in part[len(results) :]]

    async def _store_files(self, entries: list[Entry], blobs: dict[str, bytes]) -> list[str]:
        """Large ones go one at a time: a write is copied several times over, and all others wait for it."""
        if sum(map(len, blobs.values())) < GROUP_BYTES:
            return await self._store.commit.store(entries, blobs)
        async with self._large_write:
            return await self._store.commit.store(entries, blobs)

    async def _prepare(
        self, caller: Caller, submission: Submission, tenant: Snapshot, ask_first: bool
    ) -> Plan | Repeat:
        """`ask_first` has Redis asked for the key before anything is rendered."""
        request, key, fingerprint = submission.request, "", ""
        given = read_parameters(bytes(request.parameters))
        if submission.event:
            key = digest(repr((tenant.id, *submission.event, request.code)))
        elif request.idempotency_key:
            key = key_digest(tenant.id, request.idempotency_key)
            fingerprint = _fingerprint(request, given)
        if key and (ask_first or key in self._repeats.slow) and await self._is_repeat(key, fingerprint):
            return Repeat(submission, key, fingerprint)
        started = time.monotonic()
        try:
            plan = await self._plan(caller, submission, tenant, given)
        except Refused:
            # It may have been accepted before an edit or a deletion made it wrong.
            if key and await self._is_repeat(key, fingerprint):
                return Repeat(submission, key, fingerprint)
            raise
        if key and time.monotonic() - started > _SLOW_SECONDS:
            self._repeats.note_slow(key)
        plan.notification.key, plan.notification.fingerprint = key, fingerprint
        return plan

    async def _is_repeat(self, key: str, fingerprint: str) -> bool:
        """Refuses another request under the same key."""
        holder = await self._store.commit.holder(key)
        return bool(holder and first_under_key(holder, fingerprint))

    async def _plan(self, caller: Caller, submission: Submission, tenant: Snapshot, given: dict[str, Any]) -> Plan:
        request = submission.request
        template = self._template(request.code, tenant.id)
        try:
            parameters = template.prepare(given)
            recipients = recipients_of(request, template, parameters, tenant)
            if len(recipients) > 1 or recipients[0].id:
                recipients = await self._directory.complete(tenant.id, recipients, isinstance(request.to, list))
            return await self._planner.plan(submission, tenant, caller, template, parameters, recipients)
        except RenderError as error:
            if is_own_fault(template, error):
                raise Refused(503, f"the template {template.code} is broken: {error.cause}", "/code") from None
            raise Refused(422, error.cause, error.pointer) from None

    def _template(self, code: str, tenant: str) -> Template:
        if found := self._library.current.find(code, tenant):
            return found
        if self._library.is_broken(code, tenant):
            raise Refused(503, f"the template {code} is broken; `gateway templates check` says where", "/code")
        raise Refused(
            422, f'there is no template "{code}"{did_you_mean(code, self._library.current.templates)}', "/code"
        )

    async def _answer(self, caller: Caller, plan: Plan | Repeat, holder: str) -> Acceptance:
        if isinstance(plan, Repeat):
            if holder == KEY_IS_FREE:  # it has just expired, or a torn write had left it
                return await self._accept(caller, plan.submission, ask_first=False)
            return await self._as_first(first_under_key(holder, plan.fingerprint))
        notification = plan.notification
        require_room(holder, notification.head.tenant)
        if holder == STALE_PROFILE:
            await self._tenants.snapshot(notification.head.tenant)
            return await self._accept(caller, plan.submission, ask_first=False)
        if holder and not holder.startswith(notification.id):
            return await self._as_first(first_under_key(holder, notification.fingerprint))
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

    async def _as_first(self, first: str) -> Acceptance:
        deliveries = [shown(record) for record in await self._store.log.read(first)]
        return Acceptance(first, [AcceptedDelivery(d.id, d.recipient, d.channel, d.status) for d in deliveries])


def _fingerprint(request: NotifyRequest, parameters: dict[str, Any]) -> str:
    whatever_the_spelling = msgspec.structs.replace(request, parameters=parameters, idempotency_key=None, tenant=None)
    return blake2b(jsoncodec.encode_sorted(whatever_the_spelling), digest_size=8).hexdigest()


def _tenant_of(caller: Caller, submission: Submission) -> str | Refused:
    try:
        return caller.tenant_for(submission.request.tenant)
    except Refused as refusal:
        return refusal
