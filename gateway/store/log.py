"""The delivery log: reading, searching, acting on deliveries, and receipts."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from channels.contract import Receipt
from gateway.common.causes import cause_in
from gateway.model.ids import id_bound
from gateway.store.commit import KEY_SECONDS
from gateway.store.partition import Partition
from gateway.store.records import MOST_CLOSED
from gateway.store.room import require_room
from gateway.store.upgrade import Upgrade
from gateway.store.wire.exchanging import Closed
from gateway.store.wire.reading import CHANGE_IS_LATE_AFTER_MS, Applied, Record, Resent

Verb = Literal["replay", "cancel", "delete", "retry"]
_END = "g"  # sorts after every id
_LONGEST_SEARCH_SECONDS = 2
_MOST_IN_A_SCRIPT = 200
RECEIPTS_AT_A_TIME = 50
_RQ_SUSPENDED = "rq:suspended"  # what `rq suspend` sets. It lies outside the partition, so no script reads it.


class Criteria(Struct, omit_defaults=True):
    tenants: Sequence[str]  # EVERY_TENANT alone stands for all
    code: str | None = None
    channel: str | None = None
    provider: str | None = None
    status: str | None = None
    person: str | None = None  # a digest
    notification: str | None = None
    since: int = 0  # this and `until` are about acceptance
    until: int | None = None
    changed_since: int = 0


class DeliveryLog:
    def __init__(self, partition: Partition, upgrade: Upgrade) -> None:
        self._partition, self._upgrade = partition, upgrade

    async def read(self, *notifications_or_deliveries: str) -> list[Record]:
        return await self._with_suspension(await self._partition.run("read", notifications_or_deliveries, list[Record]))

    async def content(self, notification: str) -> tuple[bytes | None, bytes | None]:
        """Its parameters, less the secret ones, and its envelope."""
        parameters, envelope = await self._partition.redis.hmget(self._partition.key(f"n:{notification}"), "p", "e")
        return parameters, envelope

    async def search(self, criteria: Criteria, limit: int, cursor: str | None = None) -> tuple[list[Record], str]:
        """A page, newest first, and the cursor of the next or "". It is short only at the end, or after a long look."""
        if criteria.changed_since or not criteria.person:
            await self._upgrade.require()
        records: list[Record] = []
        gives_up = time.monotonic() + _LONGEST_SEARCH_SECONDS
        while True:
            given = {"filter": criteria, "limit": limit - len(records), **_ranges(criteria, cursor or _END)}
            found, cursor = await self._partition.run("search", given, tuple[list[Record], str])
            records += found
            if not cursor or len(records) == limit or time.monotonic() > gives_up:
                return await self._with_suspension(records), cursor

    async def _with_suspension(self, records: list[Record]) -> list[Record]:
        waits = [record.wait for record in records if record.wait]
        if waits and await self._partition.redis.exists(_RQ_SUSPENDED):
            for wait in waits:
                wait.is_suspended = True
        return records

    async def cancel(self, notification: str) -> list[Closed]:
        """It may have too many deliveries for one script."""
        cancelled: list[Closed] = []
        while True:
            closed = await self._partition.change("cancel", notification, list[Closed])
            cancelled += closed
            if len(closed) < MOST_CLOSED:
                return cancelled

    async def apply(self, verb: Verb, status: str, deliveries: list[str], dry_run: bool = False) -> Applied:
        """To those of `deliveries` that still have this status, which may be "open"."""
        total, run = Applied(), self._partition.run if dry_run else self._partition.change
        while total.looked_at < len(deliveries):
            ids = deliveries[total.looked_at : total.looked_at + _MOST_IN_A_SCRIPT]
            step = await run("verbs", {"verb": verb, "status": status, "ids": ids, "dry_run": dry_run}, Applied)
            total.looked_at += step.looked_at
            total.done += step.done
            total.refusals += step.refusals
            total.closed += step.closed
        return total

    async def replay(self, deliveries: list[str]) -> tuple[int, list[str]]:
        """How many were queued again, and a reason for each failed one that was not."""
        applied = await self.apply("replay", "failed", deliveries)
        return applied.done, applied.refusals

    async def resend(self, delivery: str, notification: str, key: str, fingerprint: str) -> Resent:
        """`notification` is the id for the new one, and `key` the digest of an idempotency key or ""."""
        given = {"id": delivery, "as": notification, "key": key, "fingerprint": fingerprint, "key_seconds": KEY_SECONDS}
        resent = await self._partition.change("resend", given, Resent)
        require_room(resent.lack, resent.tenant)
        return resent

    async def record_receipt(self, provider: str, reference: str, receipt: Receipt) -> list[Closed]:
        """`provider` is a key. `reference` is how its own id for the message was stored when it was sent."""
        return await self.record_receipts(provider, [(reference, receipt)])

    async def record_receipts(self, provider: str, receipts: Sequence[tuple[str, Receipt]]) -> list[Closed]:
        """Up to RECEIPTS_AT_A_TIME, each after its reference."""
        listed = [
            {
                "delivery": each.delivery_id or "",
                "reference": reference,
                "receipt": (each.status or "", each.detail, each.suppress or "", cause_in(each.detail)),
            }
            for reference, each in receipts
        ]
        return await self._partition.change("receipt", {"provider": provider, "receipts": listed}, list[Closed])


def _ranges(criteria: Criteria, cursor: str) -> dict[str, tuple[str, str]]:
    """Between which entries to read the indexes of ids and, if the order goes by change, those of late changes."""
    after = id_bound(criteria.since)
    before = min(cursor, _END if criteria.until is None else id_bound(criteria.until))
    if criteria.notification:
        return {"ids": (max(after, criteria.notification), min(before, criteria.notification + _END))}
    if criteria.person or not criteria.changed_since:
        return {"ids": (after, before)}
    return {
        "ids": (max(after, id_bound(criteria.changed_since - CHANGE_IS_LATE_AFTER_MS)), before),
        "late": (max(after, id_bound(criteria.changed_since)), cursor),
    }
