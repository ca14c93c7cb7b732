"""The delivery log as callers use it: look, search, cancel and replay."""

import contextlib

from gateway.history.showing import shown
from gateway.kinds import KINDS
from gateway.model.callers import EVERY_TENANT, Caller
from gateway.model.deliveries import Delivery, DeliveryFilter, DeliveryPage, Notification, Replayed, ReplayRequest
from gateway.model.digests import id_digest
from gateway.model.fields import milliseconds
from gateway.model.problems import Refused
from gateway.store import Store
from gateway.store.log import Criteria
from gateway.store.wire.reading import Record
from gateway.telemetry.outcomes import log_closed

_REPLAYED_AT_A_TIME = 500


class History:
    def __init__(self, store: Store) -> None:
        self._log, self._lanes = store.log, store.lanes

    async def records(self, caller: Caller, notification_or_delivery: str) -> list[Record]:
        records = await self._log.read(notification_or_delivery)
        if not records or not caller.sees(records[0].head.tenant):
            raise Refused(404, "there is nothing with this id; a settled notification is kept only for `retention`")
        return records

    async def knows(self, notification_or_delivery: str) -> bool:
        return bool(await self._log.read(notification_or_delivery))

    async def notification(self, caller: Caller, notification: str) -> Notification:
        deliveries = [shown(record) for record in await self.records(caller, notification.partition("-")[0])]
        first = deliveries[0]
        return Notification(first.notification, first.tenant, first.code, first.created_at, deliveries)

    async def delivery(self, caller: Caller, delivery: str) -> Delivery:
        record = (await self.records(caller, delivery))[0]
        if record.id != delivery:
            raise Refused(404, "this is a notification's id; its deliveries' ids end in -0, -1 and so on")
        return shown(record)

    async def search(self, caller: Caller, wanted: DeliveryFilter, limit: int) -> DeliveryPage:
        records, cursor = await self._page(caller, wanted, wanted.status, limit, wanted.cursor)
        return DeliveryPage([shown(record) for record in records], cursor or None)

    async def captured(self, caller: Caller, limit: int, cursor: str | None) -> tuple[list[Record], str]:
        """A page of what the `capture` adapter caught, and the cursor of the next or ""."""
        return await self._page(caller, DeliveryFilter(), "captured", limit, cursor)

    async def content(self, record: Record) -> tuple[bytes | None, bytes | None]:
        """Its parameters, less the secret ones, and its envelope."""
        return await self._log.content(record.id.partition("-")[0])

    async def blobs(self, records: list[Record]) -> dict[str, bytes]:
        """The template versions and profiles that accepted them, by name, as far as `retention` has left them."""
        found = {}
        for name in {name for record in records for name in (record.head.template, record.head.profile)} - {""}:
            with contextlib.suppress(LookupError):
                found[name] = await self._lanes.blob(name)
        return found

    async def cancel(self, caller: Caller, notification: str) -> Notification:
        found = await self.notification(caller, notification)
        log_closed(await self._log.cancel(found.id))
        return await self.notification(caller, found.id)

    async def replay(self, caller: Caller, notification_or_delivery: str) -> int:
        """Queue again whichever of its deliveries failed, and say how many."""
        records = await self.records(caller, notification_or_delivery)
        replayed, refusals = await self._log.replay([record.id for record in records])
        if refusals and not replayed:
            raise Refused(409, f"it cannot be replayed: {refusals[0]}")
        return replayed

    async def replay_matching(self, caller: Caller, wanted: ReplayRequest) -> Replayed:
        if wanted.status not in (None, "failed"):
            raise Refused(422, "only failed deliveries can be replayed", "/status")
        filters = (wanted.status, wanted.code, wanted.channel, wanted.provider, wanted.recipient, wanted.tenant)
        if not (any(filters) or wanted.since or wanted.until):
            raise Refused(422, 'give a filter; {"status": "failed"} means every failed delivery', "")
        result = Replayed(0, 0, 0, wanted.cursor)
        while True:
            limit = min(wanted.limit - result.matched, _REPLAYED_AT_A_TIME) if wanted.limit else _REPLAYED_AT_A_TIME
            records, cursor = await self._page(caller, wanted, "failed", limit, result.next)
            replayed, refusals = await self._log.replay([record.id for record in records], wanted.dry_run)
            result.matched += len(records)
            result.replayed += 0 if wanted.dry_run else replayed
            result.refused += len(refusals)
            result.next = cursor or None
            if not cursor or result.matched == wanted.limit:
                return result

    async def _page(
        self, caller: Caller, wanted: DeliveryFilter, status: str | None, limit: int, cursor: str | None
    ) -> tuple[list[Record], str]:
        tenants = sorted(caller.narrowed(wanted.tenant).tenants or [EVERY_TENANT])
        since, until = (milliseconds(at) if at else None for at in (wanted.since, wanted.until))
        pages = []
        for person in _readings(wanted.recipient) if wanted.recipient else [None]:
            criteria = Criteria(tenants, wanted.code, wanted.channel, wanted.provider, status, person)
            pages.append(await self._log.search(criteria, limit, since or 0, until, cursor))
        return _merged(pages, limit)


def _merged(pages: list[tuple[list[Record], str]], limit: int) -> tuple[list[Record], str]:
    """Only down to the newest cursor: below it, one of the searches has not looked yet."""
    cursor = max(cursor for _, cursor in pages)
    found = {record.id: record for records, _ in pages for record in records if record.id >= cursor}
    ids = sorted(found, reverse=True)
    return [found[each] for each in ids[:limit]], ids[limit - 1] if len(ids) > limit else cursor


def _readings(text: str) -> list[str | None]:
    """The digests that it may stand for: an id, which may look like anything, or an address on some channel."""
    readings: list[str | None] = [id_digest(text.strip())]
    for kind in KINDS.values():
        with contextlib.suppress(ValueError):
            readings += kind.sought(text.strip())
    return list(dict.fromkeys(readings))
