"""A request to notify, and its acceptance."""

from typing import Annotated

from msgspec import Meta, Struct, field

from channels.contract import Channel
from gateway.model.fields import EmailAddress, Moment, Name, Parameters, Strict, no_parameters
from gateway.model.statuses import Priority, Status

# Looser than the checks that follow, which trim spaces first. The directory keeps these as they were written.
_Url = Annotated[str, Meta(max_length=8192)]
_Secret = Annotated[str, Meta(max_length=255)]


class WebhookTarget(Strict):
    """Either a `url`, with the secrets that sign for it (new, then old), or an `endpoint` that an operator named."""

    url: _Url | None = None
    secrets: Annotated[list[_Secret], Meta(max_length=4)] = []
    endpoint: Name | None = None


class Recipient(Strict):
    """Fields given beside an `id` take the place of those in the directory."""

    id: Name | None = None
    email: EmailAddress | None = None
    name: Annotated[str, Meta(max_length=255, examples=["Zoë"])] | None = None
    phone: Annotated[str, Meta(max_length=64, examples=["+12025550123"])] | None = None
    webhook: _Url | WebhookTarget | None = None
    locale: Annotated[str, Meta(max_length=64, examples=["de"])] | None = None
    timezone: Annotated[str, Meta(max_length=64, examples=["Europe/Berlin"])] | None = None


class AttachmentIn(Strict):
    filename: Name
    content: Annotated[str, Meta(description="base64")]
    content_type: Annotated[Name, Meta(description="by default it is told from the file")] = "application/octet-stream"
    content_id: Annotated[Name, Meta(description="shows it inline, where the HTML has `cid:` and this")] | None = None


class NotifyRequest(Strict):
    code: Annotated[Name, Meta(examples=["order.shipped"])]
    parameters: Parameters = field(default_factory=no_parameters)
    to: Recipient | list[Recipient] | None = None
    send_at: Moment | None = None
    expires_at: Moment | None = None
    expires_in: Annotated[float, Meta(gt=0, le=315_360_000, description="seconds after it is due")] | None = None
    priority: Priority | None = None
    reply_to: EmailAddress | None = None
    cc: EmailAddress | list[EmailAddress] | None = None
    bcc: EmailAddress | list[EmailAddress] | None = None
    attachments: list[AttachmentIn] | None = None
    idempotency_key: Name | None = None
    tenant: Annotated[Name, Meta(description="for a key that acts for several; by default its own")] | None = None


class AcceptedDelivery(Struct, gc=False):
    id: str
    recipient: int
    channel: Channel
    status: Status


class Acceptance(Struct, gc=False):
    """Stored in Redis, and certain to render."""

    id: str
    deliveries: list[AcceptedDelivery]
