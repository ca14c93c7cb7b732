"""Choose a request's deliveries and their providers, and render each once to prove that it can be."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from channels.contract import Channel
from gateway.common import jsoncodec
from gateway.intake import content
from gateway.intake.draft import Draft
from gateway.intake.envelope import add_envelope, weigh_mails
from gateway.intake.pace import pace_of
from gateway.kinds import KINDS
from gateway.kinds.contract import Address, Proof
from gateway.model.callers import Caller
from gateway.model.ids import new_id
from gateway.model.lanes import destination_key
from gateway.model.limits import MAX_RECIPIENTS
from gateway.model.parcels import Target
from gateway.model.problems import Refused, unreadable
from gateway.model.requests import AcceptedDelivery, NotifyRequest, Recipient
from gateway.model.statuses import Status
from gateway.people.links import Links, OptOut
from gateway.people.recipients import read_recipient
from gateway.people.tenants import Snapshot
from gateway.providers.routing import Router
from gateway.rendering.body import Scope
from gateway.settings import Settings
from gateway.store.records import FORMAT, STORED_PRIORITY, Head, Secrets, StoredDelivery
from gateway.store.wire.accepting import NewNotification
from gateway.templating import Template


class Submission(Struct, gc=False):
    """One request, with what came beside it."""

    request: NotifyRequest
    traceparent: str | None = None
    event: tuple[str, str] | None = None  # its source and id: any redelivery of it counts as the same request


class Plan(Struct, gc=False):
    submission: Submission
    notification: NewNotification
    blobs: dict[str, bytes]
    shown: list[AcceptedDelivery]


def recipients_of(
    request: NotifyRequest, template: Template, parameters: dict[str, Any], tenant: Snapshot
) -> list[Recipient]:
    if isinstance(request.to, Recipient):
        return [request.to]
    if request.to is not None:
        if not request.to:
            raise Refused(422, "the list is empty", "/to")
        if len(request.to) > MAX_RECIPIENTS:
            raise Refused(413, f"there are {len(request.to):,} recipients; the most is {MAX_RECIPIENTS:,}", "/to")
        return request.to
    if (default := template.default_recipient(parameters, tenant.for_templates)) is None:
        raise Refused(422, f"name a recipient, since the template {template.code} has no [to]", "/to")
    try:
        return [msgspec.convert(default, Recipient)]
    except msgspec.ValidationError as error:
        raise unreadable(error, "/to") from None


class Planner:
    def __init__(self, settings: Settings, links: Links) -> None:
        self._settings, self._links = settings, links
        self._routers = {name: Router(channel) for name, channel in settings.channels.items()}
        self._blocked = {provider.key for provider in settings.blocked_providers()}

    async def plan(
        self,
        submission: Submission,
        tenant: Snapshot,
        caller: Caller,
        template: Template,
        parameters: dict[str, Any],
        recipients: list[Recipient],
    ) -> Plan:
        request, spec, pace = submission.request, template.spec, pace_of(caller.name)
        if spec.category and not self._links.base:
            raise Refused(503, f"{template.code} has a category, and its unsubscribe link needs public_url to be set")
        now = int(time.time() * 1000)
        due, expires = content.read_times(request, template, now)
        status: Status = "scheduled" if due > now else "queued"
        priority = STORED_PRIORITY[request.priority or spec.priority]
        draft = Draft(new_id(now), request, tenant, template, parameters, now, due, status, priority, [], [])

        for number, recipient in enumerate(recipients):
            pointer = f"/to/{number}" if isinstance(request.to, list) else "/to"
            await pace.run(self._add_recipient, draft, number, recipient, pointer)

        fields, blobs = content.parameter_fields(template, parameters), {template.version: template.bundle}
        files: list[str] = []
        if template.images.size:
            weigh_mails(draft, 0)
        if request.cc or request.bcc or request.reply_to or request.attachments or submission.traceparent:
            envelope = await pace.run(add_envelope, draft, len(recipients), blobs)
            envelope.traceparent = submission.traceparent
            fields += ["e", jsoncodec.encode(envelope).decode()]
            files = [file.blob for file in envelope.files]
        has_secrets = template.secret_names or any([delivery.secrets for delivery in draft.deliveries])  # noqa: C419
        head = Head(
            FORMAT,
            tenant.id,
            template.code,
            template.version,
            spec.category or "",
            tenant.version,
            expires,
            caller.report_to,
            files,
            Secrets.KEPT if has_secrets else Secrets.NONE,
            len(draft.deliveries),
        )
        if spec.fallback:
            head.fallback_after = content.fallback_after(template, max(due, now), expires)
        return Plan(submission, NewNotification(draft.id, "", "", head, draft.deliveries, fields), blobs, draft.shown)

    def _add_recipient(self, draft: Draft, number: int, recipient: Recipient, pointer: str) -> None:
        addressee = read_recipient(recipient, pointer, draft.tenant.profile)
        spec, reachable = draft.template.spec, addressee.addresses
        channels = [channel for channel in spec.channels if channel in reachable]
        at_once = len(channels) or 1
        siblings: tuple[int, ...] = ()
        if spec.fallback:
            channels += [channel for channel in spec.fallback if channel in reachable]
        if not channels:
            fields = " or ".join(KINDS[channel].address_field for channel in spec.used_channels)
            raise Refused(422, f"no address that {draft.template.code} can use: give {fields}", pointer)
        if len(channels) > at_once:
            first = len(draft.deliveries)
            siblings = (first, first + sum(len(reachable[channel]) for channel in channels) - 1)

        link = None
        if spec.category:
            link = self._links.example(OptOut(draft.tenant.id, reachable[channels[0]][0].digest, spec.category))
        scope = Scope(draft.parameters, addressee.fields, link, draft.now / 1000, draft.tenant.for_templates)
        proven = []
        for position, channel in enumerate(channels):
            for address in reachable[channel]:
                delivery = StoredDelivery(
                    draft.status if position < at_once else "standby",
                    channel,
                    self._prove(draft, channel, address, scope, pointer),
                    draft.priority,
                    addressee.filed_under(address),
                    jsoncodec.encode(Target(number, address.text, address.form, addressee.fields)).decode(),
                    list(address.secrets),
                    siblings,
                    due=draft.due,
                )
                if spec.category and (own := KINDS[channel].own_digest(address.text)) not in delivery.people:
                    delivery.people.append(own)
                proven.append(delivery)
        for delivery in proven:  # only now, since a lengthy rendering has all this begun again
            draft.add(delivery, number)

    def _prove(self, draft: Draft, channel: Channel, address: Address, scope: Scope, pointer: str) -> str:
        """Returns its destination's key."""
        template, tenant = draft.template, draft.tenant.id
        provider = self._routers[channel].choose(tenant, template.code, template.spec.category or "", address.text)
        if provider.key in self._blocked:
            raise Refused(503, f"{provider.table} has no real adapter, and this edition must deliver it: see /readyz")
        endpoint = template.endpoint if draft.request.to is None else None
        proof = Proof(address, self._settings, provider, tenant, pointer, endpoint, draft.request.attachments or ())
        KINDS[channel].prove(template, scope, proof)
        return destination_key(provider.key, address.place)
