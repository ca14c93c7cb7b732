"""The delivery log: reading, searching, cancelling, replaying and receipts."""

from collections.abc import Sequence

from msgspec import Struct

from channels.contract import Receipt
from gateway.model.ids import id_bound
from gateway.store.cancelling import cancel_in_parts
from gateway.store.partition import Partition
from gateway.store.upgrade import Upgrade
from gateway.store.wire.exchanging import Closed
from gateway.store.wire.reading import Record


class Criteria(Struct, omit_defaults=True):
    tenants: Sequence[str]  # EVERY_TENANT alone stands for all
    code: str | None = None
    channel: str | None = None
    provider: str | None = None
    status: str | None = None
    person: str | None = None  # a digest


class DeliveryLog:
    def __init__(self, partition: Partition, upgrade: Upgrade) -> None:
        self._partition, self._upgrade = partition, upgrade

    async def read(self, *notifications_or_deliveries: str) -> list[Record]:
        return await self._partition.run("read", notifications_or_deliveries, list[Record])

    async def content(self, notification: str) -> tuple[bytes | None, bytes | None]:
        """Its parameters, less the secret ones, and its envelope."""
        parameters, envelope = await self._partition.redis.hmget(self._partition.key(f"n:{notification}"), "p", "e")
        return parameters, envelope

    async def search(
        self, criteria: Criteria, limit: int, since: int = 0, until: int | None = None, cursor: str | None = None
    ) -> tuple[list[Record], str]:
        """A page, newest first, and the cursor of the next or ""."""
        if not criteria.person:
            await self._upgrade.require()
        before = min(cursor or "g", "g" if until is None else id_bound(until))
        given = {"filter": criteria, "limit": limit, "before": before, "after": id_bound(since)}
        return await self._partition.run("search", given, tuple[list[Record], str])

    async def cancel(self, notification: str) -> list[Closed]:
        return await cancel_in_parts(self._partition, notification)

    async def replay(self, deliveries: list[str], dry_run: bool = False) -> tuple[int, list[str]]:
        """How many were queued again, and a reason for each failed one that was not."""
        return await self._partition.change("replay", {"ids": deliveries, "dry_run": dry_run}, tuple[int, list[str]])

    async def record_receipt(self, provider: str, reference: str, receipt: Receipt) -> list[Closed]:
        """`provider` is a key. `reference` is how its own id for the message was stored when it was sent."""
        given = {
            "provider": provider,
            "delivery": receipt.delivery_id or "",
            "reference": reference,
            "receipt": (receipt.status or "", receipt.detail, receipt.suppress or ""),
        }
        return await self._partition.change("receipt", given, list[Closed])
