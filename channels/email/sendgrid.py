"""Email through SendGrid's SMTP relay, with its signed Event Webhook."""

import json
from base64 import b64decode
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr, field_validator

from channels.contract import Callback, Limits, Reading, SingleUse
from channels.email import vendor_events as events
from channels.email.vendor_events import TAG, Finding, text_at
from channels.email.vendor_smtp import Relay, RelaySettings
from channels.errors import Unverified
from channels.settings import Text, Token

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

_HOSTS = {"us": "smtp.sendgrid.net", "eu": "smtp.eu.sendgrid.net"}
_FRESH_SECONDS = 25 * 3600  # it repeats a batch for a day, and does not say that it signs it anew


class SendGridSettings(RelaySettings):
    api_key: Token
    verification_key: Text | None = None

    def login(self) -> tuple[str, str, SecretStr]:
        return _HOSTS[self.region], "apikey", self.api_key

    @field_validator("verification_key")
    @classmethod
    def _is_a_key(cls, text: str | None) -> str | None:
        if text:
            _public_key(text)
        return text


class SendGrid(Relay):
    Settings = SendGridSettings

    def __init__(self, settings: SendGridSettings, limits: Limits) -> None:
        self._key = _public_key(settings.verification_key) if settings.verification_key else None
        super().__init__(settings, limits, verifies=bool(self._key))

    def _tag_header(self, tag: str) -> tuple[str, str]:
        return "X-SMTPAPI", json.dumps({"unique_args": {TAG: tag}})

    async def receipts(self, callback: Callback) -> Reading:
        timestamp = callback.headers.get("x-twilio-email-event-webhook-timestamp", "")
        self._verify(timestamp.encode(errors="replace") + callback.body, callback)
        seconds, batch, found = events.require_fresh(timestamp, _FRESH_SECONDS), events.parse(callback.body), []
        for event in batch if isinstance(batch, list) else ():
            found += self._tags.receipts(_finding(event), text_at(event, TAG), text_at(event, "email"))
        return Reading(found, once=SingleUse(sha256(callback.body).hexdigest(), "", seconds) if found else None)

    def _verify(self, signed: bytes, callback: Callback) -> None:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
        from cryptography.hazmat.primitives.hashes import SHA256

        if not self._key:
            raise Unverified("verification_key is not set, so SendGrid's signature cannot be checked")
        try:
            signature = b64decode(callback.headers.get("x-twilio-email-event-webhook-signature", ""))
            self._key.verify(signature, signed, ECDSA(SHA256()))
        except (InvalidSignature, ValueError):
            raise Unverified("X-Twilio-Email-Event-Webhook-Signature does not match") from None


def _finding(event: Any) -> Finding | None:
    reason = text_at(event, "reason")
    match text_at(event, "event"):
        case "delivered":
            return events.DELIVERED
        case "spamreport":
            return events.COMPLAINT
        case "deferred":
            return events.deferred("SendGrid is still trying", text_at(event, "response") or reason)
        case "dropped":
            return events.bounced("SendGrid did not send it", reason)
        case "bounce" if (kind := text_at(event, "type")) in ("blocked", "expired"):
            return events.bounced(f"SendGrid reports it as {kind}", reason)
        case "bounce":
            is_invalid = text_at(event, "bounce_classification") == "Invalid Address"
            is_dead = events.mailbox_is_dead(f"{reason} {text_at(event, 'status')}", vendor_says_so=is_invalid)
            return events.bounced("SendGrid reports a bounce", reason, is_dead=is_dead)
    return None


def _public_key(text: str) -> "EllipticCurvePublicKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
    from cryptography.hazmat.primitives.serialization import load_der_public_key

    try:
        key = load_der_public_key(b64decode(text))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, EllipticCurvePublicKey):
        raise ValueError("must be the verification key of SendGrid's signed Event Webhook, which starts with MFkw")
    return key
