"""Choose a request's deliveries, and render each once to prove that it can be."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from channels.contract import Channel
from channels.webhook.chat import chat_body
from channels.webhook.http import NO_SECRET
from gateway.common import jsoncodec
from gateway.health import editions
from gateway.intake import content
from gateway.model.callers import Caller
from gateway.model.digests import address_digest
from gateway.model.limits import MAX_RECIPIENTS
from gateway.model.parcels import Envelope, Target
from gateway.model.problems import Refused, unreadable
from gateway.model.requests import AcceptedDelivery, NotifyRequest, Recipient
from gateway.model.statuses import Status
from gateway.people.links import Links, OptOut
from gateway.people.recipients import Addressee, Hook, checked, read_recipient
from gateway.rendering.body import Scope
from gateway.settings import Settings
from gateway.store.records import FORMAT, PRIORITIES, Head, NewNotification, Secrets, StoredDelivery, new_id
from gateway.templating import Template

_ADDRESS_FIELD = {"email": "email", "sms": "phone", "webhook": "webhook"}
_LONGEST_TURN = 0.005  # seconds of rendering, after which other requests get theirs


@dataclass(slots=True)
class Plan:
    notification: NewNotification
    blobs: dict[str, bytes]
    shown: list[AcceptedDelivery]
    traceparent: str | None


@dataclass(slots=True)
class _Draft:
    id: str
    caller: Caller
    template: Template
    parameters: dict[str, Any]
    now: int
    status: Status
    priority: str
    addressed_by_template: bool
    deliveries: list[StoredDelivery]
    shown: list[AcceptedDelivery]

    def add(self, delivery: StoredDelivery, recipient: int) -> None:
        if delivery.status != "standby":
            self.shown.append(
                AcceptedDelivery(f"{self.id}-{len(self.deliveries)}", recipient, delivery.channel, self.status)
            )
        self.deliveries.append(delivery)


def recipients_of(request: NotifyRequest, template: Template, parameters: dict[str, Any]) -> list[Recipient]:
    if isinstance(request.to, Recipient):
        return [request.to]
    if request.to is not None:
        if not request.to:
            raise Refused(422, "the list is empty", "/to")
        if len(request.to) > MAX_RECIPIENTS:
            raise Refused(413, f"there are {len(request.to):,} recipients; the most is {MAX_RECIPIENTS:,}", "/to")
        return request.to
    if (default := template.default_recipient(parameters)) is None:
        raise Refused(422, f"name a recipient, since the template {template.code} has no [to]", "/to")
    try:
        return [msgspec.convert(default, Recipient)]
    except msgspec.ValidationError as error:
        raise unreadable(error, "/to") from None


class Planner:
    def __init__(self, settings: Settings, links: Links) -> None:
        self._links = links
        self._blocked = editions.blocked_channels(settings)
        self._webhook = settings.webhook
        self._needs_own_secret = getattr(settings.webhook.providers[0].options, "needs_own_secret", False)

    async def plan(
        self,
        caller: Caller,
        request: NotifyRequest,
        template: Template,
        parameters: dict[str, Any],
        recipients: list[Recipient],
        traceparent: str | None,
    ) -> Plan:
        spec, started = template.spec, time.time()
        if spec.category and not self._links.base:
            raise Refused(503, f"{template.code} has a category, and its unsubscribe link needs public_url to be set")
        now = int(started * 1000)
        start, expires = content.read_times(request, template, now)
        status: Status = "scheduled" if start > now else "queued"
        priority = PRIORITIES[request.priority or spec.priority]
        draft = _Draft(new_id(now), caller, template, parameters, now, status, priority, request.to is None, [], [])

        for number, recipient in enumerate(recipients):
            pointer = f"/to/{number}" if isinstance(request.to, list) else "/to"
            self._add_recipient(draft, number, read_recipient(recipient, pointer), pointer)
            if number and time.time() - started > _LONGEST_TURN:
                await asyncio.sleep(0)
                started = time.time()

        fields, blobs = content.parameter_fields(template, parameters), {template.version: template.bundle}
        files: list[str] = []
        if request.cc or request.bcc or request.reply_to or request.attachments or traceparent:
            envelope = _envelope(draft, request, len(recipients), blobs)
            envelope.traceparent = traceparent
            fields += ["e", jsoncodec.encode(envelope).decode()]
            files = [file.blob for file in envelope.files]
        has_secrets = template.secret_names or any([delivery.secrets for delivery in draft.deliveries])  # noqa: C419
        head = Head(
            FORMAT,
            caller.tenant,
            template.code,
            template.version,
            spec.category or "",
            start,
            expires,
            caller.report_to,
            files,
            Secrets.KEPT if has_secrets else Secrets.NONE,
            len(draft.deliveries),
        )
        return Plan(NewNotification(draft.id, "", "", head, draft.deliveries, fields), blobs, draft.shown, traceparent)

    def _add_recipient(self, draft: _Draft, number: int, addressee: Addressee, pointer: str) -> None:
        template, reachable = draft.template, addressee.digests
        spec = template.spec
        channels = [channel for channel in spec.channels if channel in reachable]
        at_once = len(channels) or 1
        if spec.fallback:
            channels += [channel for channel in spec.fallback if channel in reachable]
        if not channels:
            fields = " or ".join(_ADDRESS_FIELD[channel] for channel in spec.used_channels)
            raise Refused(422, f"no address that {template.code} can use: give {fields}", pointer)
        first = len(draft.deliveries)
        siblings = (first, first + len(channels) - 1) if len(channels) > at_once else ()

        link = None
        if spec.category:
            link = self._links.example(OptOut(draft.caller.tenant, reachable[channels[0]], spec.category))
        scope = Scope(draft.parameters, addressee.fields, link, draft.now / 1000)
        for position, channel in enumerate(channels):
            if channel in self._blocked:
                raise Refused(503, f"{channel} has no real adapter, and this edition must deliver it: see /readyz")
            target, lane, secrets = self._prove(draft, channel, number, addressee, scope, pointer)
            delivery = StoredDelivery(
                draft.status if position < at_once else "standby",
                channel,
                lane,
                draft.priority,
                addressee.filed_under(channel),
                jsoncodec.encode(target).decode(),
                secrets,
                siblings,
            )
            draft.add(delivery, number)

    def _prove(
        self, draft: _Draft, channel: Channel, number: int, addressee: Addressee, scope: Scope, pointer: str
    ) -> tuple[Target, str, list[str]]:
        """Its target, its lane and its signing secrets."""
        fields, hook = addressee.fields, addressee.hook
        if channel == "email":
            draft.template.prove_email(scope)
            return Target(number, fields["email"], "address", fields), channel, []
        if channel == "sms":
            draft.template.sms(scope)
            return Target(number, fields["phone"], "address", fields), channel, []
        assert hook
        self._prove_webhook(draft, hook, scope, pointer + "/webhook")
        target = Target(number, hook.address, "endpoint" if hook.is_endpoint else "address", fields)
        return target, f"webhook:{hook.place}", hook.secrets

    def _prove_webhook(self, draft: _Draft, hook: Hook, scope: Scope, pointer: str) -> None:
        template, endpoint = draft.template, None
        if hook.is_endpoint:
            endpoint = self._webhook.endpoints.get(hook.address)
            if draft.addressed_by_template and template.endpoint:
                if not endpoint and not self._webhook.is_null:
                    raise Refused(503, f"{template.code} needs [webhook.endpoints.{hook.address}], which is not set")
            elif not endpoint or draft.caller.tenant not in endpoint.tenants:
                detail = f'no endpoint "{hook.address}" lists "{draft.caller.tenant}" among its tenants'
                raise Refused(422, detail, pointer + "/endpoint")
        if endpoint and endpoint.format != "json":
            checked(lambda text: chat_body(endpoint.format, text), template.chat(scope), "/parameters")
            return
        if self._needs_own_secret and not (hook.secrets or (endpoint and endpoint.secret)):
            raise Refused(422, NO_SECRET, pointer)
        template.webhook(scope)


def _envelope(draft: _Draft, request: NotifyRequest, recipients: int, blobs: dict[str, bytes]) -> Envelope:
    """Also adds a delivery for each address in cc and bcc."""
    cc, bcc = content.read_mailboxes(request.cc, "/cc"), content.read_mailboxes(request.bcc, "/bcc")
    envelope = Envelope(cc, next(iter(content.read_mailboxes(request.reply_to, "/reply_to")), None))
    mails = [number for number, delivery in enumerate(draft.deliveries) if delivery.channel == "email"]
    if request.attachments:
        if "email" not in draft.template.spec.used_channels:
            raise Refused(422, f"the template {draft.template.code} sends no email", "/attachments")
        envelope.files = content.read_attachments(request.attachments, blobs)
    if not (cc or bcc):
        return envelope
    pointer = "/cc" if cc else "/bcc"
    if recipients > 1 or not mails or draft.deliveries[mails[0]].status == "standby":
        raise Refused(422, "copies need exactly one recipient, who is sent an email", pointer)
    if len(cc) + len(bcc) >= MAX_RECIPIENTS:
        raise Refused(413, f"a notification has at most {MAX_RECIPIENTS:,} recipients", pointer)
    envelope.mail_number, original = mails[0], draft.deliveries[mails[0]]
    person, seen = jsoncodec.decode(original.target)["person"], {original.people[0]}
    for mailbox in (*cc, *bcc):
        if (digest := address_digest(mailbox.address)) not in seen:
            seen.add(digest)
            target = jsoncodec.encode(Target(0, mailbox.address, "copy", person)).decode()
            draft.add(StoredDelivery(draft.status, "email", "email", draft.priority, [digest], target, []), 0)
    return envelope
