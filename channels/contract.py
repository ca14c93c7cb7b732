"""What an adapter is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, get_args, runtime_checkable

Channel = Literal["email", "sms", "webhook"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
WebhookFormat = Literal["json", "slack", "discord", "teams"]
# Why an address must not be sent to again.
SuppressionReason = Literal["bounce", "complaint", "stop"]


@dataclass(slots=True)
class Mailbox:
    """A validated address, its domain in ASCII form, and any text as its display name."""

    address: str
    name: str = ""


@dataclass(slots=True)
class Attachment:
    filename: str
    content_type: str
    content: bytes
    content_id: str = ""  # with one it is inline, and the HTML shows it as `cid:` and this
    # Its base64, kept for the next mail.
    encoded: bytes | None = field(default=None, init=False, repr=False, compare=False)


@dataclass(slots=True)
class Email:
    """One copy of a mail for one envelope recipient: the To, or one Cc or Bcc."""

    id: str
    mail_id: str  # shared by every copy and every attempt; the left side of Message-ID
    recipient: str
    to: Mailbox
    subject: str
    text: str
    html: str | None
    date: float
    sender: Mailbox | None = None  # in place of the adapter's own
    cc: Sequence[Mailbox] = ()
    reply_to: Mailbox | None = None
    attachments: Sequence[Attachment] = ()
    unsubscribe_url: str | None = None
    headers: Sequence[tuple[str, str]] = ()  # more of them: valid names, with any text
    bounce_token: str | None = None  # names this delivery in an envelope sender, with the gateway's signature
    thread: str = ""  # hex digits, the same for all mails of a conversation


@dataclass(slots=True)
class Sms:
    id: str
    to: str  # E.164
    text: str
    sender: str | None = None  # in place of the adapter's own


@dataclass(slots=True)
class Webhook:
    id: str
    url: str
    body: bytes  # JSON; for a chat format, the UTF-8 text that the adapter wraps
    format: WebhookFormat = "json"
    secrets: Sequence[str] = ()  # none means the adapter's own
    trusted: bool = False  # named by an operator, so not subject to the address guard
    traceparent: str | None = None


Message = Email | Sms | Webhook


@dataclass(slots=True, frozen=True)
class Accepted:
    """The provider took the message; or a null adapter says that it went nowhere."""

    status: Literal["sent", "captured", "discarded"] = "sent"
    provider_id: str | None = None
    receipt_expected: bool = False


@dataclass(slots=True, frozen=True)
class Limits:
    """What every adapter is told, beside its own settings."""

    timeout: float  # one deadline for a whole `send` or `check`
    concurrency: int  # most calls of `send` in flight to one destination
    receipt_url: str | None = None  # where the provider can reach `receipts`
    proxy: str | None = field(default=None, repr=False)  # for all HTTP; the URL may hold a login


M_contra = TypeVar("M_contra", bound=Message, contravariant=True)


class Adapter(Protocol[M_contra]):
    """Carries one channel to one provider. It classifies failures, and never retries, sleeps or reads settings.

    The class has a pydantic model as its attribute `Settings`, and is built as `cls(settings, limits)`.
    Building one opens no connection and needs no event loop.
    """

    def __init__(self, settings: Any, limits: Limits) -> None: ...

    async def send(self, message: M_contra) -> Accepted:
        """Hand the message over, or raise `DeliveryError`."""

    async def check(self) -> str:
        """Log in without sending and say what was proved, or raise `DeliveryError`."""

    async def aclose(self) -> None: ...


@dataclass(slots=True, frozen=True)
class Callback:
    """A provider's HTTP request to `Limits.receipt_url`: a POST, or from Vonage also a GET."""

    url: str  # as the provider called it, with its query
    headers: Mapping[str, str]  # lower-case names
    body: bytes


@dataclass(slots=True, frozen=True)
class Receipt:
    """What became of a message, named by our id if the provider echoes it, else by the provider's.

    One with neither may be about another application's mail, and suppresses only for tenants that wrote to `address`.
    """

    status: Literal["delivered", "bounced", "deferred"] | None  # None for a complaint; a deferred one stays `sent`
    detail: str = ""
    delivery_id: str | None = None
    provider_id: str | None = None
    suppress: SuppressionReason | None = None
    address: str | None = None  # whom to suppress, should the message's record be gone


@dataclass(slots=True, frozen=True)
class Consent:
    """A person answered STOP, or START, to a text."""

    phone: str
    given: bool


@dataclass(slots=True, frozen=True)
class SingleUse:
    """What makes a signed callback unique. It counts once, and only for the content that it first came with."""

    token: str
    content: str
    seconds: int  # after which its signature is too old anyway


@dataclass(slots=True, frozen=True)
class Reading:
    """A callback's reports, where there is more to say about the callback itself."""

    reports: Sequence[Receipt | Consent]
    answer: int = 204  # the HTTP status after which the provider does not repeat it
    once: SingleUse | None = None


@runtime_checkable
class ReceivesReceipts(Protocol):
    async def receipts(self, callback: Callback) -> Sequence[Receipt | Consent] | Reading:
        """Read a callback. Raise `Unverified` unless the provider signed it, `DeliveryError` if we cannot tell now."""
