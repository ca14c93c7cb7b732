"""Email through Resend's API, with its signed webhooks."""

import hmac
import mimetypes
import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from channels.contract import Accepted, Attachment, Callback, Email, Limits, Mailbox, Receipt
from channels.email import vendor_events as events
from channels.email.headers import one_line
from channels.email.refusals import sender_refused
from channels.email.vendor_api import ApiSettings, JsonApi, encode, given, mailbox, other_headers, sole_recipient
from channels.email.vendor_events import TAG, Finding, text_at
from channels.errors import DeliveryError, Unverified
from channels.outbound.reply import Reply
from channels.settings import BaseUrl, Token
from channels.webhook.signing import SigningSecret, signature

_FRESH_SECONDS = 300  # each attempt is signed anew
# Nearly every refusal is named `validation_error`, so only its words say whose fault it is.
_BAD_SENDER = re.compile(r"domain is not verified|not authorized to send emails from|invalid `from`", re.I)
_BAD_KEY = "API key is invalid"


class ResendSettings(ApiSettings):
    api_key: Token
    signing_secret: SigningSecret | None = None
    base_url: BaseUrl = "https://api.resend.com"


class Resend(JsonApi):
    Settings = ResendSettings

    def __init__(self, settings: ResendSettings, limits: Limits) -> None:
        login = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"}
        super().__init__(settings, limits, login, verifies=bool(settings.signing_secret))
        self._secret = settings.signing_secret

    async def send(self, message: Email) -> Accepted:
        sender = message.sender or self._sender
        request = {
            "from": mailbox(sender),
            "to": [sole_recipient(message)],
            "reply_to": message.reply_to and mailbox(message.reply_to),
            "subject": one_line(message.subject),
            "text": message.text,
            "html": message.html,
            "headers": dict(other_headers(message, sender)),
            "attachments": [_attachment(each) for each in message.attachments] or None,
            "tags": [{"name": TAG, "value": self._tags.of(message)}],
        }
        body = encode(given(request))
        # Resend refuses a key that comes again with another body, as it would after `sender` is put right.
        headers = self._headers | {"Idempotency-Key": f"{message.id}/{sha256(body).hexdigest()[:16]}"}
        return self._accepted(await self._http.request("POST", f"{self._url}/emails", headers, body), "id", sender)

    async def check(self) -> str:
        reply = await self._get("/domains")
        if reply.status == 401 and reply.json().get("name") == "restricted_api_key":
            return "Resend knows the key, which may only send"
        if not reply.ok:
            raise self._refusal(reply, self._sender)
        return "Resend accepts the key"

    async def receipts(self, callback: Callback) -> Sequence[Receipt]:
        if not self._secret:
            raise Unverified("signing_secret is not set, so Resend's signature cannot be checked")
        id, timestamp, offered = (callback.headers.get(f"svix-{name}", "") for name in ("id", "timestamp", "signature"))
        expected = signature([self._secret.get_secret_value()], id, timestamp, callback.body).encode()
        if not any(hmac.compare_digest(expected, each.encode()) for each in offered.split()):
            raise Unverified("svix-signature does not match")
        events.require_fresh(timestamp, _FRESH_SECONDS)
        event = events.parse(callback.body)
        return self._tags.receipts(_finding(event), text_at(event, "data", "tags", TAG), text_at(event, "data", "to"))

    def _refusal(self, reply: Reply, sender: Mailbox) -> DeliveryError:
        problem = reply.json()
        name, said = text_at(problem, "name"), text_at(problem, "message")
        words = self._words(reply, name, said)
        if name == "invalid_from_address" or _BAD_SENDER.search(said):
            return sender_refused(words, sender.address == self._sender.address)
        if name.endswith("quota_exceeded") or _BAD_KEY in said:
            return DeliveryError("misconfigured", words)
        if name == "concurrent_idempotent_requests":  # it is still working on our last attempt
            return DeliveryError("uncertain", words)
        return reply.provider_error(words)


def _attachment(file: Attachment) -> dict[str, Any]:
    name = one_line(file.filename) or "attachment"
    # Resend takes and then drops a mail whose attachment's type is not its extension's. Given none, it uses that.
    agrees = mimetypes.guess_type(name)[0] in (None, file.content_type.partition(";")[0].strip().lower())
    fields = {"filename": name, "content_type": file.content_type if agrees else None, "content": file.content}
    return given(fields | {"content_id": file.content_id or None})


def _finding(event: Any) -> Finding | None:
    match text_at(event, "type"):
        case "email.delivered":
            return events.DELIVERED
        case "email.complained":
            return events.COMPLAINT
        case "email.delivery_delayed":
            return events.deferred("Resend is still trying", "")
        case "email.failed":
            return events.bounced("Resend did not send it", text_at(event, "data", "failed", "reason"))
        case "email.suppressed":
            return events.bounced("Resend did not send it", text_at(event, "data", "suppressed", "message"))
        case "email.bounced":
            fields = ("type", "subType", "diagnosticCode", "message")
            return _bounce(*(text_at(event, "data", "bounce", name) for name in fields))
    return None


def _bounce(kind: str, subtype: str, reply: str, explained: str) -> Finding:
    label = f"Resend reports {kind}/{subtype}"
    if kind != "Permanent" and subtype == "General" and not reply:
        return events.deferred(label, explained)  # an out-of-office reply looks the same
    # A block on our sender or content is "Permanent/General" too.
    is_new = kind == "Permanent" and "Suppress" not in subtype
    is_dead = is_new and events.mailbox_is_dead(reply, vendor_says_so=subtype == "NoEmail")
    return events.bounced(label, reply or explained, is_dead=is_dead)
