"""Webhooks over HTTP: signed JSON, or a message for a chat service."""

import re
import time
from ipaddress import ip_network
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import PlainValidator

from channels.contract import Accepted, Limits, Webhook, WebhookFormat
from channels.errors import DeliveryError, Kind, tidy
from channels.outbound import http_client
from channels.outbound.guard import Network
from channels.outbound.reply import Reply
from channels.settings import AdapterSettings, CaFile, ListFromText
from channels.webhook.chat import chat_body
from channels.webhook.signing import SigningSecret, signature

NO_SECRET = (
    "there is no secret to sign this webhook with: give the destination its own, set webhook.secret, "
    "or set webhook.allow_unsigned = true"
)
_SENT = Accepted()
# The statuses after which the same request cannot succeed. Of a stranger's receiver, only 410 says so.
_FINAL: dict[WebhookFormat, tuple[int, ...]] = {
    "json": (410,),
    "slack": (400, 404, 410, 413),
    "discord": (400, 404, 410, 413),
    "teams": (410, 413),  # a workflow that is switched off answers 400
}
_TEAMS_FAILURE = re.compile(r"HTTP error (\d{3})|message delivery failed", re.I)
_OLD_DISCORD_API = re.compile(r"^(https?://[^/]+/api)(/v[1-7])?(?=/webhooks/)")


def _network(value: Any) -> Network:
    return ip_network(str(value).strip())


class WebhookSettings(AdapterSettings):
    secret: SigningSecret | None = None
    allow_unsigned: bool = False
    allow_networks: Annotated[tuple[Annotated[Network, PlainValidator(_network)], ...], ListFromText] = ()
    ca_file: CaFile | None = None

    @property
    def missing_secret(self) -> str:
        """Why a JSON webhook that brings no secret is refused; empty if it is not."""
        return NO_SECRET if self.secret is None and not self.allow_unsigned else ""


class HttpWebhook:
    Settings = WebhookSettings

    def __init__(self, settings: WebhookSettings, limits: Limits) -> None:
        self._settings = settings
        self._secrets = settings.secret_values()
        # Two pools, or a caller's URL could borrow a connection that the guard never saw.
        self._trusted = http_client(limits, ca_file=settings.ca_file)
        self._guarded = http_client(limits, ca_file=settings.ca_file, guard=settings.allow_networks)

    async def send(self, message: Webhook) -> Accepted:
        url, body, is_json = message.url, message.body, message.format == "json"
        headers = {"Content-Type": "application/json"}
        try:
            if is_json:
                self._sign(message, headers)
            else:
                body = chat_body(message.format, body.decode())
        except ValueError as error:
            raise DeliveryError("permanent", str(error)) from None
        if message.format == "discord":
            url = _confirmed(url)
        if message.traceparent:
            headers["traceparent"] = message.traceparent
        client = self._trusted if message.trusted else self._guarded
        reply = await client.request("POST", url, headers, body, repeatable=is_json)
        if not reply.ok:
            raise _refusal(reply, url, reply.status, is_final=reply.status in _FINAL[message.format])
        # Teams' older connectors report a failure inside a 200.
        if message.format == "teams" and (failures := _TEAMS_FAILURE.findall(reply.text)):
            status = int(max(failures) or 500)
            raise _refusal(reply, url, status, is_final=status in (400, *_FINAL["teams"]))
        return _SENT

    async def check(self) -> str:
        signing = "the signing secret is valid" if self._secrets else "there is no default signing secret"
        return f"{signing}; webhooks have no login, so no receiver was called"

    async def aclose(self) -> None:
        await self._trusted.aclose()
        await self._guarded.aclose()

    def _sign(self, message: Webhook, headers: dict[str, str]) -> None:
        headers["webhook-id"] = message.id
        headers["webhook-timestamp"] = now = str(int(time.time()))
        if secrets := message.secrets or self._secrets:
            headers["webhook-signature"] = signature(secrets, message.id, now, message.body)
        elif why := self._settings.missing_secret:
            raise ValueError(why)


def _confirmed(url: str) -> str:
    """Without `wait=true`, Discord answers 204 even for a message that it did not save.

    Without a version it serves an old one, whose `Retry-After` is in milliseconds.
    """
    address, _, query = _OLD_DISCORD_API.sub(r"\1/v10", url).partition("?")
    kept = [pair for pair in query.split("&") if pair and not pair.startswith("wait=")]
    return f"{address}?{'&'.join([*kept, 'wait=true'])}"


def _refusal(reply: Reply, url: str, status: int, *, is_final: bool) -> DeliveryError:
    said = "redirects are not followed" if 300 <= reply.status < 400 else reply.text
    words = f"HTTP {reply.status}: {tidy(said, _private_parts(url))}".removesuffix(": ")
    kind: Kind = "permanent" if is_final else "transient"
    return DeliveryError(kind, words, retry_after=reply.retry_after, overloaded=status == 429)


def _private_parts(url: str) -> list[str]:
    """Error pages often repeat the path, and a path or query is often the receiver's only password."""
    parts = urlsplit(url)
    pieces = [piece for piece in re.split("[/&=]", f"{parts.path}/{parts.query}") if len(piece) >= 6]
    pieces += [parts.path.rstrip("/"), parts.query, parts.password or ""]
    return pieces + [unquote(piece) for piece in pieces]
