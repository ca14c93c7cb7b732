"""The delivery log: reading, searching, cancelling, replaying and receipts."""

from typing import cast

from msgspec import Struct

from channels.contract import Channel, Receipt
from gateway.model.deliveries import Attempt, Delivery
from gateway.model.fields import moment
from gateway.model.parcels import Target, decode_target
from gateway.model.statuses import Status
from gateway.store.connection import Connection
from gateway.store.lanes import Closed
from gateway.store.records import Head, StoredDelivery, id_bound, id_time

# Not the provider's words: they were about another delivery, perhaps another tenant's.
_PAUSES = {
    "down": "Held, with its retries unspent: the destination has failed every recent attempt.",
    "misconfigured": "Held, with its retries unspent: the provider refuses our credentials or settings.",
}


class Record(Struct, array_like=True):
    id: str
    head: Head
    delivery: StoredDelivery
    due: int
    paused_by: str

    @property
    def target(self) -> Target:
        return decode_target(self.delivery.target)

    def shown(self) -> Delivery:
        """Without secrets; a webhook URL's path and query count as such."""
        delivery, target = self.delivery, self.target
        is_url = delivery.channel == "webhook" and target.kind == "address"
        paused = _PAUSES.get(self.paused_by)
        attempts = [
            Attempt(moment(a.at), a.adapter or None, a.error if a.kind else None, a.kind or None, a.provider_id or None)
            for a in delivery.attempts
        ]
        return Delivery(
            id=self.id,
            notification=self.id.partition("-")[0],
            tenant=self.head.tenant,
            code=self.head.code,
            recipient=target.recipient,
            channel=delivery.channel,
            address=delivery.lane.removeprefix("webhook:") if is_url else target.address or None,
            status=cast(Status, delivery.status),
            created_at=moment(id_time(self.id)),
            attempts=attempts,
            reason=delivery.reason or paused or None,
            next_attempt_at=moment(self.due) if self.due else None,
        )


class Criteria(Struct, omit_defaults=True):
    tenant: str | None = None
    code: str | None = None
    channel: str | None = None
    status: str | None = None
    person: str | None = None  # a digest


class DeliveryLog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, notification_or_delivery: str) -> list[Record]:
        return await self._connection.run("read", notification_or_delivery, list[Record])

    async def content(self, notification: str) -> tuple[bytes | None, bytes | None]:
        """Its parameters, less the secret ones, and its envelope."""
        parameters, envelope = await self._connection.redis.hmget(f"gw:n:{notification}", "p", "e")
        return parameters, envelope

    async def search(
        self, criteria: Criteria, limit: int, since: int = 0, until: int | None = None, cursor: str | None = None
    ) -> tuple[list[Record], str]:
        """A page, newest first, and the cursor of the next or ""."""
        before = min(cursor or "g", "g" if until is None else id_bound(until))
        given = {"filter": criteria, "limit": limit, "before": before, "after": id_bound(since)}
        return await self._connection.run("search", given, tuple[list[Record], str])

    async def cancel(self, notification: str) -> list[Closed]:
        return await self._connection.change("cancel", notification, list[Closed])

    async def replay(self, deliveries: list[str], dry_run: bool = False) -> tuple[int, list[str]]:
        """How many were queued again, and a reason for each failed one that was not."""
        return await self._connection.change("replay", {"ids": deliveries, "dry_run": dry_run}, tuple[int, list[str]])

    async def record_receipt(self, channel: Channel, adapter: str, receipt: Receipt) -> list[Closed]:
        given = {
            "channel": channel,
            "delivery": receipt.delivery_id or "",
            "reference": f"{adapter}:{receipt.provider_id}",
            "receipt": (receipt.status or "", receipt.detail, receipt.suppress or ""),
        }
        return await self._connection.change("receipt", given, list[Closed])
