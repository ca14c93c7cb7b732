"""SMS through Vonage's SMS API, with its signed receipts and STOP replies."""

import hashlib
import hmac
from collections.abc import Sequence
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from channels.contract import Accepted, Callback, Consent, Limits, Receipt, Sms
from channels.email.refusals import sender_refused
from channels.errors import DeliveryError, Kind, Unverified, tidy
from channels.outbound import FORM, http_client
from channels.outbound.reply import Reply, basic_auth, json_object
from channels.settings import AdapterSettings, BaseUrl, Text, Token
from channels.sms.keywords import consent
from channels.sms.segments import measure
from channels.sms.settings import Sender

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("1", "5", "10"), "transient"),  # throttled, internal error, too many connections
    **dict.fromkeys(("3", "6", "7", "12", "22", "33"), "permanent"),  # this text, or this number
    **dict.fromkeys(("2", "4", "8", "9", "11", "14", "23", "29", "32"), "misconfigured"),  # account, credit
}
_OVERLOADED = ("1", "10")
_BAD_SENDER = "15"
_BARRED = "7"  # the number is on a list that a failover must not get round
_MAX_CALLBACK_LENGTH = 100


class VonageSettings(AdapterSettings):
    api_key: Text
    api_secret: Token
    sender: Sender
    signature_secret: Token | None = None
    signature_method: Literal["md5hash", "md5", "sha1", "sha256", "sha512"] = "md5hash"
    base_url: BaseUrl = "https://rest.nexmo.com"


class Vonage:
    Settings = VonageSettings

    def __init__(self, settings: VonageSettings, limits: Limits) -> None:
        self._settings = settings
        self._http = http_client(limits)
        self._auth = basic_auth(settings.api_key, settings.api_secret.get_secret_value())
        self._headers = {**self._auth, **FORM}
        # A receipt that cannot be verified would be refused, so none is asked for.
        url = limits.receipt_url if settings.signature_secret else None
        self._url_too_long = len(url or "") > _MAX_CALLBACK_LENGTH
        self._receipts = {"callback": url, "status-report-req": "1"} if url and not self._url_too_long else {}

    async def send(self, message: Sms) -> Accepted:
        sender = message.sender or self._settings.sender
        form = {
            "from": sender.lstrip("+"),
            "to": message.to.lstrip("+"),
            "text": message.text,
            "type": "text" if measure(message.text).encoding == "GSM-7" else "unicode",
            "client-ref": message.id,
            **(self._receipts or {"status-report-req": "0"}),
        }
        url = f"{self._settings.base_url}/sms/json"
        reply = await self._http.request("POST", url, self._headers, urlencode(form).encode())
        if not reply.ok:
            raise self._http_refusal(reply)
        parts = reply.json().get("messages")
        if not (isinstance(parts, list) and parts and all(isinstance(part, dict) for part in parts)):
            raise reply.unreadable()
        # A refusal is a 200 too, with a status for each part of a long text.
        refused = [part for part in parts if str(part.get("status")) != "0"]
        if not refused:
            return Accepted(provider_id=parts[0].get("message-id"), receipt_expected=bool(self._receipts))
        status = str(refused[0].get("status"))
        words = tidy(f"Vonage {status}: {refused[0].get('error-text', '')}", self._settings.secret_values())
        if len(refused) < len(parts):
            raise DeliveryError("uncertain", f"{len(parts) - len(refused)} of {len(parts)} parts were taken; {words}")
        if status == _BAD_SENDER:
            raise sender_refused(words, sender == self._settings.sender)
        kind, is_theirs = _KINDS.get(status, "transient"), _KINDS.get(status) == "transient"
        raise DeliveryError(
            kind, words, provider_fault=is_theirs, overloaded=status in _OVERLOADED, conclusive=status == _BARRED
        )

    async def check(self) -> str:
        url = f"{self._settings.base_url}/account/get-balance"
        reply = await self._http.request("GET", url, self._auth, repeatable=True)
        if not reply.ok:
            raise self._http_refusal(reply)
        note = f"; no receipts, as their URL is over {_MAX_CALLBACK_LENGTH} characters" if self._url_too_long else ""
        return tidy(f"Vonage accepts the credentials; the balance is {reply.json().get('value')}{note}")

    async def aclose(self) -> None:
        await self._http.aclose()

    async def receipts(self, callback: Callback) -> Sequence[Receipt | Consent]:
        # The account's settings choose between a query, a form and JSON.
        if "json" in callback.headers.get("content-type", "") and callback.body:
            fields = {name: str(value) for name, value in json_object(callback.body).items()}
        else:
            form = callback.body.decode(errors="replace") or urlsplit(callback.url).query
            fields = dict(parse_qsl(form, keep_blank_values=True))
        self._verify(fields)
        status, delivery, message_id = fields.get("status"), fields.get("client-ref") or None, fields.get("messageId")
        if status is None:
            return consent("+" + fields.get("msisdn", ""), fields.get("text", ""))
        if status == "delivered":
            return [Receipt("delivered", "", delivery, message_id)]
        if status in ("expired", "failed", "rejected"):
            detail = tidy(f"Vonage reports {status}, error {fields.get('err-code')}")
            return [Receipt("bounced", detail, delivery, message_id)]
        return []

    def _verify(self, fields: dict[str, str]) -> None:
        if not self._settings.signature_secret:
            raise Unverified("signature_secret is not set, so Vonage's signature cannot be checked")
        secret, method = self._settings.signature_secret.get_secret_value().encode(), self._settings.signature_method
        # A name that holds a separator could pass off other fields under the same signature.
        if any("&" in name or "=" in name for name in fields):
            raise Unverified("a field has a name that Vonage does not use")
        pairs = sorted((name, value.replace("&", "_").replace("=", "_")) for name, value in fields.items())
        signed = "".join(f"&{name}={value}" for name, value in pairs if name != "sig").encode(errors="replace")
        digest = hashlib.md5(signed + secret).digest() if method == "md5hash" else hmac.digest(secret, signed, method)
        if not hmac.compare_digest(digest.hex().encode(), fields.get("sig", "").lower().encode(errors="replace")):
            raise Unverified("Vonage's signature does not match; check signature_secret and signature_method")

    def _http_refusal(self, reply: Reply) -> DeliveryError:
        return reply.provider_error(tidy(f"HTTP {reply.status}: {reply.text}", self._settings.secret_values()))
