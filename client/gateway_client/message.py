"""A request for delivery, and its form on the wire."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Literal

from gateway_client.values import checked_name, plain, plain_parameters, to_json

DEFAULT_TENANT = "default"

_OPTIONAL_FIELDS = ("to", "send_at", "expires_at", "priority", "reply_to", "cc", "bcc")


@dataclass(frozen=True, slots=True)
class Attachment:
    filename: str
    content_type: str
    content: bytes = field(repr=False)
    content_id: str | None = None  # shows it inline, where the HTML has `cid:` and this


@dataclass(frozen=True, slots=True, repr=False)
class NotificationMessage:
    """Asks for the template `code` to be delivered. The other fields are those of `POST /notify`."""

    code: str
    parameters: Mapping[str, object] = field(default_factory=dict)
    _: KW_ONLY
    to: Mapping[str, object] | Sequence[Mapping[str, object]] | None = None
    tenant: str = DEFAULT_TENANT
    idempotency_key: str | None = None
    send_at: datetime | None = None
    expires_at: datetime | None = None
    priority: Literal["high", "normal", "low"] | None = None
    reply_to: str | None = None
    cc: Sequence[str] | None = None
    bcc: Sequence[str] | None = None
    attachments: Sequence[Attachment] = ()

    def __repr__(self) -> str:
        # Only the template knows which parameters are secret, and `to` may hold webhook secrets.
        return f"NotificationMessage({self.code!r}, tenant={self.tenant!r}, ...)"


def request_body(message: NotificationMessage, default_key: str) -> bytes:
    """The body of `POST /notify`, which is also one item of a batch. Raises InvalidMessage."""
    checked_name(message.tenant, "/tenant")
    key = default_key if message.idempotency_key is None else message.idempotency_key
    request: dict[str, object] = {
        "code": checked_name(message.code, "/code"),
        "idempotency_key": checked_name(key, "/idempotency_key"),
        "parameters": plain_parameters(message.parameters, "/parameters"),
    }
    for name in _OPTIONAL_FIELDS:
        if (value := getattr(message, name)) is not None:
            request[name] = plain(value, f"/{name}")
    if message.attachments:
        files = [
            {"filename": file.filename, "content_type": file.content_type, "content": b64encode(file.content).decode()}
            | ({"content_id": file.content_id} if file.content_id else {})
            for file in message.attachments
        ]
        request["attachments"] = plain(files, "/attachments")
    return to_json(request)


def with_tenant(body: bytes, tenant: str) -> bytes:
    """A `request_body` that names its tenant. Only the sender knows whether its key needs that."""
    return b'{"tenant":%b,%b' % (to_json(tenant), body[1:])
