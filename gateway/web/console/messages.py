"""A message as it was sent. Its text is not stored, so it is rendered again from the version that accepted it."""

import asyncio
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from starlette.responses import HTMLResponse, Response

from gateway.delivery.messages import REPORT, Content
from gateway.kinds import KINDS
from gateway.kinds.contract import Rendered, View
from gateway.kinds.email.inline import for_a_browser
from gateway.model.ids import id_time
from gateway.model.parcels import Envelope, decode_target
from gateway.rendering.body import Scope
from gateway.rendering.errors import RenderError
from gateway.rendering.values import MASK
from gateway.store.wire.reading import Record
from gateway.templating import Template
from gateway.web.console.visit import Visit, counted
from gateway.web.services import Services

_template_in = lru_cache(64)(Template.from_bundle)


class Display(Struct):
    """One view of a message. Only a mail has a subject and HTML."""

    shape: str
    text: str
    subject: str = ""
    html: str | None = None
    remark: str = ""


@dataclass(slots=True)
class Message:
    """Without a `display`, `missing` says why there is nothing to show."""

    display: Display | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    envelope: Envelope = field(default_factory=Envelope)
    has_secrets: bool = False
    missing: str = ""


def display(view: View, rendered: Rendered) -> Display:
    if not isinstance(rendered, str):
        return Display(view.shape, rendered.text, rendered.subject, for_a_browser(rendered))
    remark = f"{counted(len(rendered), 'character')} · {view.measure(rendered)}" if view.measure else ""
    return Display(view.shape, msgspec.json.format(rendered) if view.shape == "json" else rendered, remark=remark)


async def as_sent(gateway: Services, records: list[Record]) -> list[Message]:
    contents = [await gateway.history.content(record) for record in records]
    blobs = await gateway.history.blobs(records)

    def render_all() -> list[Message]:
        return [_message(gateway, r, blobs, *content) for r, content in zip(records, contents, strict=True)]

    return await asyncio.to_thread(render_all)


def _message(
    gateway: Services, record: Record, blobs: dict[str, bytes], public: bytes | None, envelope: bytes | None
) -> Message:
    head, target = record.head, decode_target(record.delivery.target)
    if target.kind == "erased" or public is None:
        return Message(missing="Its content was erased, at the request of a recipient.")
    if head.template and head.template not in blobs:
        return Message(missing="Its template is no longer kept.")
    content = Content.read(public, None, envelope, blobs.get(head.profile))
    template = _template_in(blobs[head.template]) if head.template else REPORT
    message = Message(None, template.masked(content.parameters), content.envelope, bool(template.secret_names))
    # The real link would let a key that may only look unsubscribe the recipient.
    link, tenant = MASK if head.category else None, content.profile.for_templates(head.tenant)
    scope = Scope(message.parameters, target.person, link, id_time(record.id) / 1000, tenant, is_accepted=True)
    view = KINDS[record.delivery.channel].view_of(target, gateway.settings)
    try:
        message.display = display(view, view.render(template, scope))
    except RenderError as error:
        message.missing = f"It cannot be shown with its secrets masked: {error.cause}"
    if message.display and message.has_secrets:
        message.display.remark = ""  # it would measure the masks
    return message


async def frame(visit: Visit) -> Response:
    """The empty page that mail is put into. Mail needs inline styles, which the console's own policy forbids."""
    images = "data: https:" if "images" in visit.query else "data:"
    policy = (
        f"sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src {images}; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
    )
    headers = {"content-security-policy": policy, "referrer-policy": "no-referrer", "x-dns-prefetch-control": "off"}
    return HTMLResponse("<!doctype html><title>Mail</title>", headers=headers)
