"""A message as it was sent. Its text is not stored, so it is rendered again from the version that accepted it."""

import asyncio
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
from starlette.responses import HTMLResponse, Response

from channels.sms.segments import measure
from gateway.delivery.messages import Content, outcome_report
from gateway.model.parcels import Envelope
from gateway.rendering.body import Scope
from gateway.rendering.errors import RenderError
from gateway.rendering.values import MASK
from gateway.store.log import Record
from gateway.store.records import id_time
from gateway.templating import RenderedEmail, Template
from gateway.web.console.visit import Visit, counted
from gateway.web.services import Services

_template_in = lru_cache(64)(Template.from_bundle)


@dataclass(slots=True)
class Message:
    """`missing` says why there is nothing to show."""

    email: RenderedEmail | None = None
    text: str = ""  # of an SMS, a chat message or a webhook
    remark: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    envelope: Envelope = field(default_factory=Envelope)
    has_secrets: bool = False
    missing: str = ""


async def as_sent(gateway: Services, records: list[Record]) -> list[Message]:
    store = gateway.store
    contents = [await store.log.content(record.id.partition("-")[0]) for record in records]
    bundles: dict[str, bytes] = {}
    for version in {record.head.template for record in records} - {""}:
        try:
            bundles[version] = await store.lanes.blob(version)
        except LookupError:
            continue  # `retention` ended while this page was being made

    def render_all() -> list[Message]:
        return [_message(gateway, r, bundles, *content) for r, content in zip(records, contents, strict=True)]

    return await asyncio.to_thread(render_all)


def _message(
    gateway: Services, record: Record, bundles: dict[str, bytes], public: bytes | None, envelope: bytes | None
) -> Message:
    head, target = record.head, record.target
    if target.kind == "erased" or public is None:
        return Message(missing="Its content was erased, at the request of a recipient.")
    content, created = Content.read(public, None, envelope), id_time(record.id) / 1000
    if not head.template:
        report = outcome_report(head.code, Scope(content.parameters, {}, None, created))
        return Message(text=pretty_json(report), parameters=content.parameters)
    if head.template not in bundles:
        return Message(missing="Its template is no longer kept.")
    template = _template_in(bundles[head.template])
    message = Message(parameters=template.masked(content.parameters), envelope=content.envelope)
    message.has_secrets = bool(template.secret_names)
    # The real link would let a key that may only look unsubscribe the recipient.
    scope = Scope(message.parameters, target.person, MASK if head.category else None, created)
    endpoint = gateway.settings.webhook.endpoints.get(target.address) if target.kind == "endpoint" else None
    try:
        if record.delivery.channel == "email":
            message.email = template.email(scope)
        elif record.delivery.channel == "sms":
            message.text = template.sms(scope)
            message.remark = "" if message.has_secrets else sms_size(message.text)
        elif endpoint and endpoint.format != "json":
            message.text = template.chat(scope)
        else:
            message.text = pretty_json(template.webhook(scope))
    except RenderError as error:
        message.missing = f"It cannot be shown with its secrets masked: {error.cause}"
    return message


def pretty_json(body: bytes | str) -> str:
    return msgspec.json.format(body if isinstance(body, str) else body.decode())


def sms_size(text: str) -> str:
    size = measure(text)
    why = f", because of “{size.forced_by}”" if size.forced_by else ""
    return f"{counted(len(text), 'character')} · {counted(size.segments, 'segment')} · {size.encoding}{why}"


async def frame(visit: Visit) -> Response:
    """The empty page that mail is put into. Mail needs inline styles, which the console's own policy forbids."""
    images = "data: https:" if "images" in visit.query else "data:"
    policy = (
        f"sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src {images}; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
    )
    headers = {"content-security-policy": policy, "referrer-policy": "no-referrer", "x-dns-prefetch-control": "off"}
    return HTMLResponse("<!doctype html><title>Mail</title>", headers=headers)
