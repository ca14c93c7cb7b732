"""A stored delivery as callers see it."""

from typing import cast

from gateway.history.waiting import why_it_waits
from gateway.model.deliveries import Attempt, Delivery
from gateway.model.fields import moment
from gateway.model.ids import id_time
from gateway.model.lanes import read_destination
from gateway.model.parcels import decode_target
from gateway.model.statuses import Status
from gateway.store.wire.reading import Record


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
        changed_at=moment(max(delivery.changed, id_time(record.id))),
        attempts=attempts,
        reason=why_it_waits(delivery, record.wait) if record.wait else delivery.reason or None,
        next_attempt_at=moment(record.due) if record.due else None,
    )
