"""What is stored as JSON beside a delivery: whom it is for, and what comes with the message."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.json import Decoder

from channels.contract import Mailbox


class Target(Struct, omit_defaults=True, gc=False):
    recipient: int
    address: str
    kind: Literal["address", "endpoint", "copy", "erased"] = "address"
    person: dict[str, Any] = {}  # what templates see as `recipient`


class StoredFile(Struct, omit_defaults=True):
    filename: str
    content_type: str
    blob: str
    size: int
    content_id: str = ""


class Envelope(Struct, omit_defaults=True):
    cc: list[Mailbox] = []
    reply_to: Mailbox | None = None
    files: list[StoredFile] = []
    mail_number: int = 0  # the delivery whose Message-ID the copies share
    traceparent: str | None = None


decode_target = Decoder(Target).decode
decode_envelope = Decoder(Envelope).decode
