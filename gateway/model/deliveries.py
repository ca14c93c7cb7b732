"""Deliveries as callers see, search and replay them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from channels.contract import Channel
from gateway.model.fields import Cursor, Moment, Name, Strict
from gateway.model.statuses import Status


class Attempt(Struct):
    """`error` is in the provider's own words, and null where the provider took the message."""

    at: datetime
    adapter: str | None
    error: str | None
    kind: Literal["transient", "permanent", "misconfigured", "uncertain"] | None
    provider_id: str | None
    provider: str


class Delivery(Struct, omit_defaults=True):
    """`reason` says why it waits or was not sent. A webhook's `address` is only its origin, or its endpoint's name."""

    id: str
    notification: str
    tenant: str
    code: str
    recipient: int
    channel: Channel
    provider: str
    address: str | None
    status: Status
    created_at: datetime
    attempts: list[Attempt]
    reason: str | None = None
    next_attempt_at: datetime | None = None


class Notification(Struct):
    id: str
    tenant: str
    code: str
    created_at: datetime
    deliveries: list[Delivery]


class DeliveryFilter(Strict):
    status: Status | None = None
    code: Name | None = None
    channel: Channel | None = None
    provider: Annotated[Name, Meta(description="a named one, or `default`")] | None = None
    recipient: Annotated[Name, Meta(description="an email address, phone number, webhook URL or id")] | None = None
    tenant: Name | None = None
    since: Moment | None = None
    until: Moment | None = None
    cursor: Cursor | None = None


class DeliveryPage(Struct):
    """Newest first. There are more while `next` is not null."""

    deliveries: list[Delivery]
    next: str | None


class ReplayRequest(DeliveryFilter):
    """At least one filter; `"status": "failed"` alone means all. With `limit`, pass `next` back as `cursor`."""

    dry_run: bool = False
    limit: Annotated[int, Meta(ge=1)] | None = None


class Replayed(Struct):
    """`refused` counts those that have expired, or whose secrets or recipient were erased."""

    matched: int
    replayed: int
    refused: int
    next: str | None
