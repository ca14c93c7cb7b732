"""Deliveries as callers see them, search them and act on them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from channels.contract import Channel
from gateway.model.fields import Moment, Name, Strict
from gateway.model.statuses import SoughtStatus, Status

# A delivery's id, with the time of its last change in front where the order goes by that.
Cursor = Annotated[
    str, Meta(pattern=r"^([0-9a-f]{11})?[0-9a-f]{24}-[0-9]{1,4}$", description="`next` of the page before")
]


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
    changed_at: Annotated[datetime, Meta(description="when its status last changed")]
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
    status: Annotated[SoughtStatus, Meta(description="`open` is scheduled, queued or retrying")] | None = None
    notification: Annotated[str, Meta(pattern=r"^[0-9a-f]{24}$", description="its id")] | None = None
    code: Name | None = None
    channel: Channel | None = None
    provider: Annotated[Name, Meta(description="a named one, or `default`")] | None = None
    recipient: Annotated[Name, Meta(description="an email address, phone number, webhook URL or id")] | None = None
    tenant: Name | None = None
    since: Moment | None = None
    until: Moment | None = None
    changed_since: Moment | None = None
    cursor: Cursor | None = None


class DeliveryPage(Struct):
    """Newest first. There are more while `next` is not null."""

    deliveries: list[Delivery]
    next: str | None


class BulkRequest(DeliveryFilter):
    """At least one filter; a `status` alone means all that have it. With `limit`, pass `next` back as `cursor`."""

    dry_run: bool = False
    limit: Annotated[int, Meta(ge=1)] | None = None


class BulkResult(Struct):
    matched: int
    refused: int
    refusals: Annotated[dict[str, int], Meta(description="how many were refused for each reason")]
    next: str | None


class Replayed(BulkResult):
    replayed: int


class Cancelled(BulkResult):
    """One that is in flight counts as refused. Its attempt ends, and it is not tried again."""

    cancelled: int


class Deleted(BulkResult):
    deleted: int
