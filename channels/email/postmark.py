"""Email through Postmark's API, with its webhooks.

Its SMTP relay takes every mail and refuses some afterwards, too late to hold a backlog or to fail over.
"""

import hmac
from base64 import b64decode
from typing import Any

from pydantic import field_validator

from channels.contract import Accepted, Attachment, Callback, Email, Limits, Mailbox, Reading
from channels.email import vendor_events as events
from channels.email.headers import one_line
from channels.email.refusals import sender_refused
from channels.email.vendor_api import ApiSettings, JsonApi, encode, given, mailbox, other_headers, sole_recipient
from channels.email.vendor_events import TAG, Finding, text_at
from channels.errors import DeliveryError, Unverified
from channels.outbound.reply import Reply
from channels.settings import BaseUrl, Text, Token

# These come with HTTP 422, which would wrongly mean that this mail is at fault.
_BAD_SENDER = {"400", "401"}  # no such sender signature; not confirmed
_BAD_ACCOUNT = {"10", "405", "412", "413", "1235", "1236"}  # token; credits; approval; stream
_INACTIVE_RECIPIENT = "406"  # on its own list, which does not say why
_DELAYS = {"Transient", "DnsError"}
_DEAD = {"HardBounce", "BadEmailAddress"}
_NO_BOUNCES = {"AutoResponder", "AddressChange", "ChallengeVerification", "OpenRelayTest", "Subscribe", "Unsubscribe"}


class PostmarkSettings(ApiSettings):
    server_token: Token
    stream: Text = "outbound"
    webhook_password: Token | None = None
    base_url: BaseUrl = "https://api.postmarkapp.com"

    @field_validator("webhook_password")
    @classmethod
    def _cannot_be_guessed(cls, password: Token | None) -> Token | None:
        if password and len(password) < 16:
            raise ValueError("must have at least 16 characters; make one with: openssl rand -hex 24")
        return password


class Postmark(JsonApi):
    Settings = PostmarkSettings

    def __init__(self, settings: PostmarkSettings, limits: Limits) -> None:
        login = {"X-Postmark-Server-Token": settings.server_token.get_secret_value()}
        super().__init__(settings, limits, login, verifies=bool(settings.webhook_password))
        self._stream, self._password = settings.stream, settings.webhook_password

    async def send(self, message: Email) -> Accepted:
        sender = message.sender or self._sender
        headers = [*other_headers(message, sender), ("X-PM-KeepID", "true")]
        request = {
            "From": mailbox(sender),
            "To": sole_recipient(message),
            "ReplyTo": message.reply_to and mailbox(message.reply_to),
            "Subject": one_line(message.subject),
            "TextBody": message.text,
            "HtmlBody": message.html,
            "Headers": [{"Name": name, "Value": value} for name, value in headers],
            "Attachments": [_attachment(each) for each in message.attachments] or None,
            "Metadata": {TAG: self._tags.of(message)},
            "MessageStream": self._stream,
        }
        reply = await self._http.request("POST", f"{self._url}/email", self._headers, encode(given(request)))
        return self._accepted(reply, "MessageID", sender)

    async def check(self) -> str:
        if not (reply := await self._get("/server")).ok:
            raise self._refusal(reply, self._sender)
        sandbox = "; its server is a sandbox, and delivers nothing"
        return "Postmark accepts the token" + (sandbox if reply.json().get("DeliveryType") == "Sandbox" else "")

    async def receipts(self, callback: Callback) -> Reading:
        # Postmark never repeats what got a 403, so a slip in the password would lose events for good.
        if not self._password:
            raise Unverified("webhook_password is not set, so Postmark cannot be recognised", 401)
        if not hmac.compare_digest(_password_in(callback), self._password.get_secret_value().encode()):
            raise Unverified("the password of its Basic authentication is not webhook_password", 401)
        event = events.parse(callback.body)
        recipient = text_at(event, "Email") or text_at(event, "Recipient")
        return Reading(self._tags.receipts(_finding(event), text_at(event, "Metadata", TAG), recipient), 200)

    def _refusal(self, reply: Reply, sender: Mailbox) -> DeliveryError:
        problem = reply.json()
        code, said = text_at(problem, "ErrorCode"), text_at(problem, "Message")
        words = self._words(reply, code and f"(Postmark {code})", said)
        if code in _BAD_SENDER or (code == "300" and "'From'" in said):
            return sender_refused(words, sender.address == self._sender.address)
        if code == _INACTIVE_RECIPIENT:
            return DeliveryError("permanent", words, conclusive=True)  # they may have complained, so no failover
        return DeliveryError("misconfigured", words) if code in _BAD_ACCOUNT else reply.provider_error(words)


def _attachment(file: Attachment) -> dict[str, Any]:
    name, inline = one_line(file.filename) or "attachment", f"cid:{file.content_id}" if file.content_id else None
    return given({"Name": name, "ContentType": file.content_type, "Content": file.content, "ContentID": inline})


def _password_in(callback: Callback) -> bytes:
    scheme, _, login = callback.headers.get("authorization", "").partition(" ")
    try:
        return b64decode(login).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _finding(event: Any) -> Finding | None:
    kind, said = text_at(event, "Type"), text_at(event, "Details") or text_at(event, "Description")
    match text_at(event, "RecordType"):
        case "Delivery":
            return events.DELIVERED
        case "SpamComplaint" | "Bounce" if kind == "SpamComplaint":
            return events.COMPLAINT
        case "Bounce" if kind in _DELAYS:
            return events.deferred(f"Postmark reports {kind}", said)
        case "Bounce" if kind not in _NO_BOUNCES:
            is_dead = kind in _DEAD and events.mailbox_is_dead(said, vendor_says_so=True)
            return events.bounced(f"Postmark reports {kind}", said, is_dead=is_dead)
    return None
