"""A stored delivery as callers see it."""

from typing import cast

from gateway.model.deliveries import Attempt, Delivery
from gateway.model.fields import moment
from gateway.model.ids import id_time
from gateway.model.lanes import read_destination
from gateway.model.parcels import decode_target
from gateway.model.statuses import Status
from gateway.store.wire.reading import Record

# Not the provider's words: they were about another delivery, perhaps another tenant's.
_PAUSES = {
    "down": "Held, with its retries unspent: the destination has failed every recent attempt.",
    "misconfigured": "Held, with its retries unspent: the provider refuses our credentials or settings.",
}


def shown(record: Record) -> Delivery:
    """Without secrets. Of a place that a caller chose only the origin is shown: a URL's path is often its password."""
    delivery = record.delivery
    target, destination = decode_target(delivery.target), read_destination(delivery.destination)
    attempts = [
        Attempt(
            moment(a.at),
            a.adapter or None,
            a.error if a.kind else None,
            a.kind or None,
            a.provider_id or None,
            read_destination(a.provider).provider,
        )
        for a in delivery.attempts
    ]
    return Delivery(
        id=record.id,
        notification=record.id.partition("-")[0],
        tenant=record.head.tenant,
        code=record.head.code,
        recipient=target.recipient,
        channel=delivery.channel,
        provider=destination.provider,
        address=destination.place if destination.is_callers and target.address else target.address or None,
        status=cast(Status, delivery.status),
        created_at=moment(id_time(record.id)),
        attempts=attempts,
        reason=delivery.reason or _PAUSES.get(record.paused_by),
        next_attempt_at=moment(record.due) if record.due else None,
    )
