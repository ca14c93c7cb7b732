"""Render a claimed delivery, with the template version that accepted it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from channels.contract import Attachment, Channel, Email, Mailbox, Message, Sms, Webhook
from channels.errors import DeliveryError
from gateway.common import jsoncodec
from gateway.model.digests import address_digest, id_digest
from gateway.model.fields import moment
from gateway.model.parcels import Envelope, Target, decode_envelope, decode_target
from gateway.people.links import Links, OptOut
from gateway.rendering.body import Scope
from gateway.settings import Settings
from gateway.store.lanes import Claim, Lanes
from gateway.store.records import id_time
from gateway.templating import Template

T = TypeVar("T")
_NO_ENVELOPE = Envelope()


@dataclass(slots=True)
class Content:
    """What the deliveries of one notification share."""

    parameters: dict[str, Any]
    secrets: dict[str, Any]
    envelope: Envelope

    @classmethod
    def read(cls, public: Any, secret: Any, envelope: Any) -> "Content":
        parameters, secrets = jsoncodec.decode(public) if public else {}, jsoncodec.decode(secret) if secret else {}
        parameters.update(secrets)
        return cls(parameters, secrets, decode_envelope(envelope) if envelope else _NO_ENVELOPE)


class _Recent(Generic[T]):
    """Fetches each name once, however many ask at the same moment, and keeps the last few."""

    def __init__(self, fetch: Callable[[str], Awaitable[T]], most: int, seconds: float) -> None:
        self._fetch, self._most, self._seconds = fetch, most, seconds
        self._kept: dict[str, asyncio.Future[T]] = {}

    async def get(self, name: str) -> T:
        if (future := self._kept.get(name)) is None:
            if len(self._kept) >= self._most:
                del self._kept[next(iter(self._kept))]
            future = self._kept[name] = asyncio.ensure_future(self._fetch(name))
            asyncio.get_running_loop().call_later(self._seconds, self._kept.pop, name, None)
        try:
            return future.result() if future.done() else await asyncio.shield(future)
        except Exception:
            self._kept.pop(name, None)
            raise


class Composer:
    def __init__(self, settings: Settings, lanes: Lanes, links: Links) -> None:
        self._webhook, self._lanes, self._links = settings.webhook, lanes, links
        self.templates = _Recent(self._fetch_template, most=2000, seconds=3600)
        self._files = _Recent(lanes.blob, most=8, seconds=5)

    async def _fetch_template(self, version: str) -> Template:
        return Template.from_bundle(await self._lanes.blob(version))

    async def compose(self, channel: Channel, claim: Claim, content: Content, traceparent: str | None) -> Message:
        target = decode_target(claim.target)
        link = await self._link(channel, claim, target) if claim.category else None
        scope = Scope(content.parameters, target.person, link, id_time(claim.id) / 1000)
        if not claim.template:
            return self._webhook_for(claim, target, None, scope, traceparent)
        template = await self.templates.get(claim.template)
        if channel == "sms":
            return Sms(claim.id, target.address, template.sms(scope))
        if channel == "webhook":
            return self._webhook_for(claim, target, template, scope, traceparent)
        mail, envelope = template.email(scope), content.envelope
        return Email(
            claim.id,
            f"{claim.notification}-{envelope.mail_number}" if target.kind == "copy" else claim.id,
            target.address,
            Mailbox(target.person["email"], target.person.get("name", "")),
            mail.subject,
            mail.text,
            mail.html,
            claim.start / 1000,
            template.spec.sender,
            envelope.cc,
            envelope.reply_to,
            await self._attachments(envelope) if envelope.files else (),
            link,
        )

    async def _attachments(self, envelope: Envelope) -> list[Attachment]:
        return [Attachment(f.filename, f.content_type, await self._files.get(f.blob)) for f in envelope.files]

    async def _link(self, channel: Channel, claim: Claim, target: Target) -> str | None:
        if not self._links.base:
            raise DeliveryError("misconfigured", "this worker has no public_url for the unsubscribe link")
        person = target.person
        if address := target.address if channel != "webhook" else person.get("email") or person.get("phone"):
            digest = address_digest(address)
        else:
            digest = id_digest(person["id"]) if "id" in person else address_digest(claim.lane.removeprefix("webhook:"))
        return await self._links.url(OptOut(claim.tenant, digest, claim.category))

    def _webhook_for(
        self, claim: Claim, target: Target, template: Template | None, scope: Scope, traceparent: str | None
    ) -> Webhook:
        endpoint = self._webhook.endpoints.get(target.address) if target.kind == "endpoint" else None
        if target.kind == "endpoint" and not endpoint and not self._webhook.is_null:
            raise DeliveryError("misconfigured", f"this worker has no [webhook.endpoints.{target.address}]")
        if template is None:
            body = outcome_report(claim.code, scope)
        elif endpoint and endpoint.format != "json":
            body = template.chat(scope).encode()
        else:
            body = template.webhook(scope)
        if not endpoint:
            return Webhook(claim.id, target.address, body, "json", claim.secrets, False, traceparent)
        secrets = [endpoint.secret.get_secret_value()] if endpoint.secret else []
        return Webhook(claim.id, endpoint.url.get_secret_value(), body, endpoint.format, secrets, True, traceparent)


def outcome_report(code: str, scope: Scope) -> bytes:
    return jsoncodec.encode({"type": code, "timestamp": moment(round(scope.created * 1000)), "data": scope.parameters})
