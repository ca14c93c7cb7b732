"""The delivery log as callers use it: look, search and cancel."""

import contextlib

from gateway.history.finding import find_page, look_up, look_up_delivery
from gateway.history.showing import shown
from gateway.history.verbs import Verbs
from gateway.model.callers import Caller
from gateway.model.deliveries import Delivery, DeliveryFilter, DeliveryPage, Notification
from gateway.store import Store
from gateway.store.wire.reading import Record
from gateway.telemetry.outcomes import log_closed


class History:
    def __init__(self, store: Store) -> None:
        self._log, self._lanes = store.log, store.lanes
        self.verbs = Verbs(store.log)

    async def records(self, caller: Caller, notification_or_delivery: str) -> list[Record]:
        return await look_up(self._log, caller, notification_or_delivery)

    async def knows(self, notification_or_delivery: str) -> bool:
        return bool(await self._log.read(notification_or_delivery))

    async def notification(self, caller: Caller, notification: str) -> Notification:
        deliveries = [shown(record) for record in await self.records(caller, notification.partition("-")[0])]
        first = deliveries[0]
        return Notification(first.notification, first.tenant, first.code, first.created_at, deliveries)

    async def delivery(self, caller: Caller, delivery: str) -> Delivery:
        return shown(await look_up_delivery(self._log, caller, delivery))

    async def search(self, caller: Caller, wanted: DeliveryFilter, limit: int) -> DeliveryPage:
        records, cursor = await find_page(self._log, caller, wanted, limit, wanted.cursor)
        return DeliveryPage([shown(record) for record in records], cursor or None)

    async def captured(self, caller: Caller, limit: int, cursor: str | None) -> tuple[list[Record], str]:
        """A page of what the `capture` adapter caught, and the cursor of the next or ""."""
        return await find_page(self._log, caller, DeliveryFilter(status="captured"), limit, cursor)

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
