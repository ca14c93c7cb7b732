"""SMS through Twilio's Messages API, with its status callbacks and STOP replies."""

import hmac
from base64 import b64encode
from collections.abc import Sequence
from typing import Annotated, Self
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

from pydantic import StringConstraints, model_validator

from channels.contract import Accepted, Callback, Consent, Limits, Receipt, Sms
from channels.email.refusals import sender_refused
from channels.errors import DeliveryError, Kind, Unverified, tidy
from channels.outbound import FORM, http_client
from channels.outbound.reply import Reply, basic_auth
from channels.settings import AdapterSettings, BaseUrl, Token
from channels.sms.keywords import consent
from channels.sms.settings import Sender

_OPTED_OUT = "21610"
_COUNTRY_BARRED = "21408"  # the account's guard against fraud, which a failover must not get round
# Codes whose HTTP status, 400, would wrongly mean that this message is at fault.
_KINDS: dict[str, Kind] = {
    "20003": "misconfigured",  # credentials
    "20005": "misconfigured",  # account not active
    "21608": "misconfigured",  # a trial account, or one with no approved profile
    "21609": "misconfigured",  # invalid StatusCallback
    "21701": "misconfigured",  # no such Messaging Service
    "21611": "transient",  # the sender's queue is full
}
_BAD_SENDER = {
    "21212",  # invalid
    "21603",  # missing
    "21606",  # cannot send SMS
    "21659",  # not a Twilio number
    "21660",  # belongs to another account
    "21661",  # cannot send SMS
    "21711",  # not in the Messaging Service
}
# A sound sender that cannot take this text: its queue is full, or the recipient's country does not allow it.
_UNFIT_SENDER = {"21611", "21612", "21657"}
# By default Twilio repeats a callback once, and only if it could not connect.
_CALLBACK_RETRIES = "#rc=3&rp=all"


def _sid(prefix: str) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, pattern=rf"^\s*{prefix}[0-9A-Za-z]+\s*$")


class TwilioSettings(AdapterSettings):
    account_sid: Annotated[str, _sid("AC")]
    auth_token: Token | None = None
    api_key: Annotated[str, _sid("SK")] | None = None
    api_secret: Token | None = None
    sender: Sender | None = None
    messaging_service_sid: Annotated[str, _sid("MG")] | None = None
    base_url: BaseUrl = "https://api.twilio.com"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.require_together("api_key", "api_secret")
        if not (self.auth_token or self.api_key):
            raise ValueError("set auth_token, or api_key and api_secret")
        if not (self.sender or self.messaging_service_sid):
            raise ValueError("set sender or messaging_service_sid")
        return self


class Twilio:
    Settings = TwilioSettings

    def __init__(self, settings: TwilioSettings, limits: Limits) -> None:
        self._settings = settings
        self._http = http_client(limits)
        self._url = f"{settings.base_url}/2010-04-01/Accounts/{settings.account_sid}/Messages.json"
        password = settings.api_secret or settings.auth_token
        assert password
        self._auth = basic_auth(settings.api_key or settings.account_sid, password.get_secret_value())
        self._headers = {**self._auth, **FORM}
        # Callbacks are signed with the auth token only, never with an API key.
        self._receipt_url = limits.receipt_url if settings.auth_token else None

    async def send(self, message: Sms) -> Accepted:
        form = f"To={quote_plus(message.to)}&Body={quote_plus(message.text)}"
        if sender := message.sender or self._settings.sender:
            form += f"&From={quote_plus(sender)}"
        # Beside a service, From picks one sender of its pool, and the service's opt-outs still apply.
        if service := self._settings.messaging_service_sid:
            form += f"&MessagingServiceSid={service}"
        if self._receipt_url:
            callback = f"{self._receipt_url}?delivery={quote(message.id)}{_CALLBACK_RETRIES}"
            form += f"&StatusCallback={quote_plus(callback)}"
        reply = await self._http.request("POST", self._url, self._headers, form.encode())
        if not reply.ok:
            raise self._refusal(reply, is_default_sender=sender == self._settings.sender)
        if not (sid := reply.json().get("sid")):
            raise reply.unreadable()
        return Accepted(provider_id=str(sid), receipt_expected=bool(self._receipt_url))

    async def check(self) -> str:
        reply = await self._http.request("GET", f"{self._url}?PageSize=1", self._auth, repeatable=True)
        if not reply.ok:
            raise self._refusal(reply, is_default_sender=True)
        return f"Twilio accepts the credentials of account {self._settings.account_sid}"

    async def aclose(self) -> None:
        await self._http.aclose()

    async def receipts(self, callback: Callback) -> Sequence[Receipt | Consent]:
        pairs = parse_qsl(callback.body.decode(errors="replace"), keep_blank_values=True)
        self._verify(callback, pairs)
        form = dict(pairs)
        status, code = form.get("MessageStatus", "received"), form.get("ErrorCode", "")
        if status == "received":
            return consent(form.get("From", ""), form.get("OptOutType") or form.get("Body", ""))
        delivery, sid = dict(parse_qsl(urlsplit(callback.url).query)).get("delivery"), form.get("MessageSid")
        if status in ("delivered", "read"):
            return [Receipt("delivered", "", delivery, sid)]
        if status in ("undelivered", "failed", "canceled"):
            detail = tidy(f"Twilio reports {status}" + (f", error {code}" if code else ""))
            return [Receipt("bounced", detail, delivery, sid, "stop" if code == _OPTED_OUT else None)]
        return []

    def _verify(self, callback: Callback, pairs: list[tuple[str, str]]) -> None:
        if not self._settings.auth_token:
            raise Unverified("auth_token is not set, so Twilio's signature cannot be checked")
        key = self._settings.auth_token.get_secret_value().encode()
        given = callback.headers.get("x-twilio-signature", "").encode(errors="replace")
        fields = "".join(name + value for name, value in sorted(set(pairs)))
        for url in _with_and_without_port(callback.url):
            if hmac.compare_digest(b64encode(hmac.digest(key, (url + fields).encode(errors="replace"), "sha1")), given):
                return
        raise Unverified("X-Twilio-Signature does not match")

    def _refusal(self, reply: Reply, *, is_default_sender: bool) -> DeliveryError:
        problem = reply.json()
        code = str(problem.get("code") or "")
        said = problem.get("message") or problem.get("detail") or problem.get("title") or reply.text
        label = f"Twilio {code}" if code else f"HTTP {reply.status}"
        words = tidy(f"{label}: {said}", self._settings.secret_values())
        if code == _OPTED_OUT:
            return DeliveryError("permanent", words, suppress="stop")
        if code in _BAD_SENDER or (code in _UNFIT_SENDER and not is_default_sender):
            return sender_refused(words, is_default_sender)
        if code in _KINDS:
            return DeliveryError(_KINDS[code], words, provider_fault=True)
        if code == _COUNTRY_BARRED:
            return DeliveryError("permanent", words, conclusive=True)
        return reply.provider_error(words)


def _with_and_without_port(url: str) -> list[str]:
    """Twilio signs either form."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return [parts._replace(netloc=place).geturl() for place in (host, f"{host}:{port}")]
