"""Render a claimed delivery, with the template version and the tenant's profile that accepted it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from channels.contract import Attachment, Email, Message
from channels.errors import DeliveryError
from gateway.bounces.tokens import sign
from gateway.common import jsoncodec
from gateway.delivery.budget import RenderBudget
from gateway.kinds.contract import Kind, Outgoing
from gateway.model.digests import address_digest, id_digest
from gateway.model.ids import id_time
from gateway.model.lanes import provider_of
from gateway.model.parcels import Envelope, Target, decode_envelope
from gateway.model.statuses import REPORT_CODE
from gateway.model.tenants import NO_PROFILE, Profile, decode_profile
from gateway.people.links import Links, OptOut
from gateway.rendering.body import Scope
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.wire.exchanging import Claim
from gateway.templating import Template

T = TypeVar("T")
_NO_ENVELOPE = Envelope()
# An outcome report names no version of a template.
REPORT = Template(
    REPORT_CODE,
    {
        f"{REPORT_CODE}/notification.toml": 'channels = ["webhook"]',
        f"{REPORT_CODE}/chat.txt": "{{ code }} by {{ channel }}: {{ status }} ({{ delivery }})",
    },
)


class Content(Struct, gc=False):
    """What the deliveries of one notification share."""

    parameters: dict[str, Any]
    secrets: dict[str, Any]
    envelope: Envelope
    profile: Profile

    @classmethod
    def read(cls, public: Any, secret: Any, envelope: Any, profile: Any) -> "Content":
        """Each is JSON, or false if there is none."""
        parameters, secrets = jsoncodec.decode(public) if public else {}, jsoncodec.decode(secret) if secret else {}
        parameters.update(secrets)
        return cls(
            parameters,
            secrets,
            decode_envelope(envelope) if envelope else _NO_ENVELOPE,
            decode_profile(profile) if profile else NO_PROFILE,
        )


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
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._lanes, self._links = settings, store.lanes, Links(settings, store.people)
        self._templates = _Recent(self._fetch_template, most=2000, seconds=3600)
        self._files = _Recent(store.lanes.blob, most=8, seconds=5)
        self._keys = _Recent(lambda _: store.people.signing_key(), most=1, seconds=60)
        self._signs_mail = bool(settings.bounce_domains)

    async def _fetch_template(self, version: str) -> Template:
        return Template.from_bundle(await self._lanes.blob(version))

    async def compose(
        self, kind: Kind, claim: Claim, target: Target, content: Content, traceparent: str | None, budget: RenderBudget
    ) -> Message:
        link = await self._link(kind, claim, target) if claim.category else None
        envelope, profile = content.envelope, content.profile
        if claim.senders_from:
            newer = decode_profile(claim.senders_from)
            profile = msgspec.structs.replace(profile, email_sender=newer.email_sender, sms_sender=newer.sms_sender)
        scope = Scope(
            content.parameters, target.person, link, id_time(claim.id) / 1000, profile.for_templates(claim.tenant)
        )
        scope.is_accepted = True
        template = await self._templates.get(claim.template) if claim.template else REPORT
        files = await self._attachments(envelope) if envelope.files and kind.has_envelope else ()
        outgoing = Outgoing(claim.id, target, claim.secrets, claim.due / 1000, envelope, files, profile, traceparent)
        key = await self._keys.get("") if self._signs_mail else None
        budget.require()
        began = time.perf_counter()
        try:
            message = kind.message(template, scope, outgoing, self._settings)
        finally:
            budget.spend(time.perf_counter() - began)
        if key and isinstance(message, Email):
            message.bounce_token = sign(key, claim.id, provider_of(claim.destination), message.recipient)
        return message

    async def _attachments(self, envelope: Envelope) -> list[Attachment]:
        return [
            Attachment(f.filename, f.content_type, await self._files.get(f.blob), f.content_id) for f in envelope.files
        ]

    async def _link(self, kind: Kind, claim: Claim, target: Target) -> str | None:
        if not self._links.base:
            raise DeliveryError("misconfigured", "this worker has no public_url for the unsubscribe link")
        person = target.person
        if not kind.is_personal and (address := person.get("email") or person.get("phone")):
            digest = address_digest(address)
        elif not kind.is_personal and "id" in person:
            digest = id_digest(person["id"])
        else:
            digest = kind.own_digest(target.address)
        # A copy is rendered for the recipient, but read by somebody else.
        whose = id_digest(person["id"]) if "id" in person and target.kind != "copy" else ""
        return await self._links.url(OptOut(claim.tenant, digest, claim.category, whose))
