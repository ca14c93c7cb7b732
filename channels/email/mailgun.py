"""Email through Mailgun's SMTP relay, with its signed webhooks."""

import hmac
import json
from typing import Any

from pydantic import SecretStr

from channels.contract import Callback, Limits, Reading, SingleUse
from channels.email import vendor_events as events
from channels.email.vendor_events import TAG, Finding, text_at
from channels.email.vendor_smtp import Relay, RelaySettings
from channels.errors import Unverified
from channels.settings import Text, Token

_HOSTS = {"us": "smtp.mailgun.org", "eu": "smtp.eu.mailgun.org"}
_FRESH_SECONDS = 9 * 3600  # it repeats an event for eight hours, and does not say that it signs it anew


class MailgunSettings(RelaySettings):
    username: Text
    password: Token
    signing_key: Token | None = None

    def login(self) -> tuple[str, str, SecretStr]:
        return _HOSTS[self.region], self.username, self.password


class Mailgun(Relay):
    Settings = MailgunSettings

    def __init__(self, settings: MailgunSettings, limits: Limits) -> None:
        super().__init__(settings, limits, verifies=bool(settings.signing_key))
        self._key = settings.signing_key

    def _tag_header(self, tag: str) -> tuple[str, str]:
        return "X-Mailgun-Variables", json.dumps({TAG: tag})

    async def receipts(self, callback: Callback) -> Reading:
        if not self._key:
            raise Unverified("signing_key is not set, so Mailgun's signature cannot be checked")
        body = events.parse(callback.body)
        timestamp, token, given = (text_at(body, "signature", name) for name in ("timestamp", "token", "signature"))
        expected = hmac.digest(self._key.get_secret_value().encode(), (timestamp + token).encode(), "sha256").hex()
        if not hmac.compare_digest(expected.encode(), given.encode()):
            raise Unverified("Mailgun's signature does not match")
        seconds, event = events.require_fresh(timestamp, _FRESH_SECONDS), body.get("event-data")
        read = _finding(event), text_at(event, "user-variables", TAG), text_at(event, "recipient")
        # The signature does not cover the event, so even one that we ignore must use up its token.
        return Reading(self._tags.receipts(*read), 200, SingleUse(expected, repr(read), seconds))


def _finding(event: Any) -> Finding | None:
    reason = text_at(event, "reason")
    code, said, explained = (text_at(event, "delivery-status", name) for name in ("code", "message", "description"))
    said = said or explained
    said = said if said.startswith(code) else f"{code} {said}"
    match text_at(event, "event"):
        case "delivered":
            return events.DELIVERED
        case "complained":
            return events.COMPLAINT
        case "rejected":
            return events.bounced("Mailgun did not send it", text_at(event, "reject", "reason"))
        case "failed" if text_at(event, "severity") == "temporary":
            return events.deferred("Mailgun is still trying", said)
        case "failed" if reason.startswith("suppress-"):
            return events.bounced("Mailgun did not send it", said or reason)
        case "failed":
            reply = f"{said} {text_at(event, 'delivery-status', 'enhanced-code')}"
            is_dead = reason not in ("espblock", "old") and events.mailbox_is_dead(reply)
            return events.bounced(f"Mailgun reports a failure ({reason or 'bounce'})", said, is_dead=is_dead)
    return None
