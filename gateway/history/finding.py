"""Finding the records that a caller may see, by id or by filters."""

import contextlib

from msgspec.structs import replace

from gateway.kinds import KINDS
from gateway.model.callers import EVERY_TENANT, Caller
from gateway.model.deliveries import DeliveryFilter
from gateway.model.digests import id_digest
from gateway.model.fields import milliseconds
from gateway.model.problems import Refused
from gateway.store.log import Criteria, DeliveryLog
from gateway.store.wire.reading import Record


async def look_up(log: DeliveryLog, caller: Caller, notification_or_delivery: str) -> list[Record]:
    records = await log.read(notification_or_delivery)
    if not records or not caller.sees(records[0].head.tenant):
        raise Refused(404, "there is nothing with this id; a settled notification is kept only for `retention`")
    return records


async def look_up_delivery(log: DeliveryLog, caller: Caller, delivery: str) -> Record:
    record = (await look_up(log, caller, delivery))[0]
    if record.id != delivery:
        raise Refused(404, "this is a notification's id; its deliveries' ids end in -0, -1 and so on")
    return record


async def find_page(
    log: DeliveryLog, caller: Caller, wanted: DeliveryFilter, limit: int, cursor: str | None
) -> tuple[list[Record], str]:
    """Also the cursor of the next page, or ""."""
    criteria = Criteria(
        tenants=sorted(caller.narrowed(wanted.tenant).tenants or [EVERY_TENANT]),
        code=wanted.code,
        channel=wanted.channel,
        provider=wanted.provider,
        status=wanted.status,
        notification=wanted.notification,
        since=milliseconds(wanted.since) if wanted.since else 0,
        until=milliseconds(wanted.until) if wanted.until else None,
        changed_since=milliseconds(wanted.changed_since) if wanted.changed_since else 0,
    )
    if not wanted.recipient:
        return await log.search(criteria, limit, cursor)
    pages = [await log.search(replace(criteria, person=each), limit, cursor) for each in _readings(wanted.recipient)]
    return _merged(pages, limit)


def _merged(pages: list[tuple[list[Record], str]], limit: int) -> tuple[list[Record], str]:
    """Only down to the newest cursor: below it, one of the searches has not looked yet."""
    cursor = max(cursor for _, cursor in pages)
    found = {record.id: record for records, _ in pages for record in records if record.id >= cursor}
    ids = sorted(found, reverse=True)
    return [found[each] for each in ids[:limit]], ids[limit - 1] if len(ids) > limit else cursor


def _readings(text: str) -> list[str]:
    """The digests that it may stand for: an id, which may look like anything, or an address on some channel."""
    readings = [id_digest(text.strip())]
    for kind in KINDS.values():
        with contextlib.suppress(ValueError):
            readings += kind.sought(text.strip())
    return list(dict.fromkeys(readings))
