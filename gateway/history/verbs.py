"""What can be done to deliveries, one at a time or by filters: replay, cancel, delete, retry and resend."""

import time
from collections import Counter
from typing import Literal

from msgspec.structs import replace

from gateway.history.finding import find_page, look_up, look_up_delivery
from gateway.history.showing import shown
from gateway.model.callers import Caller
from gateway.model.deliveries import BulkRequest, BulkResult, Cancelled, Deleted, Delivery, DeliveryFilter, Replayed
from gateway.model.idempotency import first_under_key, key_digest
from gateway.model.ids import new_id
from gateway.model.problems import Refused
from gateway.model.statuses import OPEN, SoughtStatus
from gateway.store.log import DeliveryLog, Verb
from gateway.store.wire.reading import Applied
from gateway.telemetry import logs
from gateway.telemetry.outcomes import log_closed

BulkVerb = Literal["replay", "cancel", "delete"]
_OPEN: tuple[SoughtStatus, ...] = ("open", "scheduled", "queued", "retrying")
# What each is for. The first is meant where a request names none.
_STATUSES: dict[Verb, tuple[SoughtStatus, ...]] = {
    "replay": ("failed", "suppressed"),
    "cancel": _OPEN,
    "delete": ("failed",),
    "retry": _OPEN,
}
_ONLY = {
    "replay": "only a failed or suppressed delivery can be replayed",
    "cancel": "only an open delivery can be cancelled",
    "delete": "only a failed delivery can be deleted",
    "retry": "only a waiting delivery can be retried",
}
_DONE = {"replay": "replayed", "cancel": "cancelled", "delete": "deleted", "retry": "retried"}
_RESULTS: dict[BulkVerb, type[Replayed | Cancelled | Deleted]] = {
    "replay": Replayed,
    "cancel": Cancelled,
    "delete": Deleted,
}
_FILTERS = [name for name in DeliveryFilter.__struct_fields__ if name != "cursor"]
_FOUND_AT_A_TIME = 400


class Verbs:
    def __init__(self, log: DeliveryLog) -> None:
        self._log = log

    async def apply(self, verb: Verb, caller: Caller, delivery: str) -> None:
        status = (await look_up_delivery(self._log, caller, delivery)).delivery.status
        if status not in _STATUSES[verb]:
            raise Refused(409, f"{_ONLY[verb]}, and this one is {status}")
        applied = await self._apply(verb, caller, "open" if status in OPEN else status, [delivery])
        if not applied.done:
            cause = applied.refusals[0] if applied.refusals else f"it is no longer {status}"
            raise Refused(409, f"it cannot be {_DONE[verb]}: {cause}")

    async def replay_failed(self, caller: Caller, notification_or_delivery: str) -> int:
        """Queue again whichever of its deliveries failed, and say how many."""
        records = await look_up(self._log, caller, notification_or_delivery)
        replayed, refusals = await self._log.replay([each.id for each in records if each.delivery.status == "failed"])
        if refusals and not replayed:
            raise Refused(409, f"it cannot be replayed: {refusals[0]}")
        return replayed

    async def apply_to_matching(self, verb: BulkVerb, caller: Caller, wanted: BulkRequest) -> BulkResult:
        status = wanted.status or _STATUSES[verb][0]
        if status not in _STATUSES[verb]:
            raise Refused(422, _ONLY[verb], "/status")
        if not any(getattr(wanted, name) for name in _FILTERS):
            raise Refused(422, f'give a filter; {{"status": "{status}"}} means every {status} delivery', "")
        wanted, cursor, matched, done, refusals = replace(wanted, status=status), wanted.cursor, 0, 0, Counter[str]()
        while True:
            limit = min(wanted.limit - matched, _FOUND_AT_A_TIME) if wanted.limit else _FOUND_AT_A_TIME
            records, cursor = await find_page(self._log, caller, wanted, limit, cursor)
            applied = await self._apply(verb, caller, status, [record.id for record in records], wanted.dry_run)
            matched, done = matched + len(records), done + applied.done
            refusals.update(applied.refusals)
            if not cursor or matched == wanted.limit:
                return _RESULTS[verb](matched, refusals.total(), dict(refusals), cursor or None, done)

    async def _apply(self, verb: Verb, caller: Caller, status: str, ids: list[str], dry_run: bool = False) -> Applied:
        applied = await self._log.apply(verb, status, ids, dry_run)
        log_closed(applied.closed)
        if applied.done:
            logs.event("info", f"{_DONE[verb]} on request", key=caller.name, deliveries=applied.done)
        return applied

    async def resend(self, caller: Caller, delivery: str, idempotency_key: str) -> Delivery:
        """The new delivery. It is a notification of its own, so that the first one's story stays as it was."""
        head = (await look_up_delivery(self._log, caller, delivery)).head
        key = key_digest(head.tenant, idempotency_key) if idempotency_key else ""
        proposed, fingerprint = new_id(int(time.time() * 1000)), f"resend {delivery}"
        resent = await self._log.resend(delivery, proposed, key, fingerprint)
        if resent.refusal:
            raise Refused(409, f"it cannot be sent again: {resent.refusal}")
        notification = first_under_key(resent.holder, fingerprint)
        if notification == proposed:
            facts = {"notification": notification, "tenant": head.tenant, "code": head.code, "resend_of": delivery}
            logs.event("info", "accepted", **facts, deliveries=1, key=caller.name)
        return shown(await look_up_delivery(self._log, caller, f"{notification}-0"))
