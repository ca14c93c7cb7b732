"""`POST /events`: CloudEvents 1.0 in its structured, binary and batch modes."""

from contextlib import nullcontext
from functools import partial
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Raw, Struct, field

from gateway.common import jsoncodec
from gateway.intake import Submission
from gateway.intake.room import Room
from gateway.intake.sizes import WIDENING, is_widened
from gateway.model.callers import DEFAULT_TENANT
from gateway.model.fields import NO_PARAMETERS, Parameters, no_parameters
from gateway.model.limits import MAX_TRIGGERED_BYTES, SMALL_BODY_BYTES
from gateway.model.problems import Fault, Refused, unreadable
from gateway.model.requests import Acceptance, NotifyRequest
from gateway.telemetry.tracing import read_traceparent
from gateway.web.api.batches import check_batch_recipients, parse_in_turns
from gateway.web.context import admit, services
from gateway.web.keys import CHANGE
from gateway.web.openapi import describe
from gateway.web.wire import Items, body_of, has_gone, parse, parse_batch, reply

router = APIRouter(tags=["Sending"])
STRUCTURED, BATCH = "application/cloudevents+json", "application/cloudevents-batch+json"
Attribute = Annotated[str, Meta(min_length=1, max_length=2000)]


class CloudEvent(Struct):
    """`type` is the topic, `data` the parameters, and `source` with `id` the idempotency key."""

    specversion: Literal["1.0"]
    id: Attribute
    source: Attribute
    type: Attribute
    data: Parameters = field(default_factory=no_parameters)
    data_base64: bytes | None = None
    traceparent: str | None = None
    tenant: Attribute | None = None


class Triggered(Struct):
    notifications: list[str]


_events, _items = jsoncodec.decoder(CloudEvent), jsoncodec.decoder(Items)
_room = Room(MAX_TRIGGERED_BYTES * 3 // 2, "large events", longest_line=256)
_EXAMPLE = {
    "specversion": "1.0",
    "id": "e1",
    "source": "/shop",
    "type": "shop.order.shipped.v1",
    "data": {"order": "A-1", "customer_email": "zoe@example.com"},
}
_BINARY_MODE = {f"ce-{name}": "In binary mode." for name in ("specversion", "id", "source", "type", "tenant")}


@router.post(
    "/events",
    **describe(
        Triggered,
        status=202,
        body=CloudEvent,
        media_type=STRUCTURED,
        example=_EXAMPLE,
        other_bodies={BATCH: list[CloudEvent], "application/json": Parameters},
        headers=_BINARY_MODE,
    ),
)
async def publish_events(request: Request) -> Response:
    """Trigger every template that takes the event's topic. A redelivered event notifies once.

    Also takes binary mode (`ce-*` headers) and `application/cloudevents-batch+json`, where one bad event
    refuses the whole batch and `errors` points at each.
    """
    caller, gateway = admit(request, CHANGE), services(request)
    content_type, body = request.headers.get("content-type", "").lower(), await body_of(request)
    is_batch = content_type.startswith("application/cloudevents-batch")
    if is_batch:
        events = [event async for event in parse_in_turns(partial(parse, _events), parse_batch(_items, body), "")]
    elif content_type.startswith("application/cloudevents"):
        events = [parse(_events, body)]
    else:
        events = [_binary_event(request, body)]

    submissions: list[tuple[int, Submission | Refused]] = []
    unrouted = triggered_bytes = 0
    for position, event in enumerate(events):
        if isinstance(event, Refused):
            submissions.append((position, event))
            continue
        # An outbox writes "default" into each event that names no tenant, whichever tenant its relay's key has.
        named = None if event.tenant == DEFAULT_TENANT and not caller.sees(DEFAULT_TENANT) else event.tenant
        try:
            codes = gateway.library.codes_taking(event.type, caller.tenant_for(named))
        except Refused as refusal:
            submissions.append((position, refusal))
            continue
        unrouted += not codes
        parent = read_traceparent(event.traceparent or request.headers.get("traceparent"))
        data = Raw(event.data_base64) if event.data_base64 else event.data
        triggered_bytes += len(data) * len(codes) * (1 + WIDENING * is_widened(bytes(data)))
        if is_batch:
            _check_size(len(submissions) + len(codes), triggered_bytes)
        for code in codes:
            wanted = NotifyRequest(code, data, tenant=named)
            submissions.append((position, Submission(wanted, parent, (event.source, event.id))))

    gone = partial(has_gone, request.receive)
    is_small = triggered_bytes <= SMALL_BODY_BYTES
    async with nullcontext() if is_small else _room.taken(caller.name, min(triggered_bytes, _room.share)):
        results = await gateway.intake.accept_all(caller, [each for _, each in submissions], gone)
    if refusals := [(at, r) for (at, _), r in zip(submissions, results, strict=True) if isinstance(r, Refused)]:
        raise _as_one(refusals, is_batch)
    if unrouted:
        await gateway.store.figures.count("unrouted", unrouted)
    if _takes_body_for_an_event(request):
        return Response(status_code=202)
    return reply(Triggered([result.id for result in results if isinstance(result, Acceptance)]), 202)


@router.options("/events", include_in_schema=False)
async def allow_events(request: Request) -> Response:
    """The handshake of CloudEvents' webhooks, which Azure Event Grid needs. It takes no key, since each event does."""
    headers = {"Allow": "OPTIONS, POST"}
    if origin := request.headers.get("webhook-request-origin"):
        headers |= {"WebHook-Allowed-Origin": origin, "WebHook-Allowed-Rate": "*"}
    return Response(headers=headers)


def _takes_body_for_an_event(request: Request) -> bool:
    """Knative says so with `Prefer: reply`, and counts any other body as a failed delivery."""
    preferences = ",".join(request.headers.getlist("prefer")).lower().split(",")
    return "reply" in (each.partition(";")[0].strip() for each in preferences)


def _check_size(notifications: int, triggered_bytes: int) -> None:
    """All are held until the last is rendered, each with its own copy of the data."""
    check_batch_recipients(notifications)
    if triggered_bytes > MAX_TRIGGERED_BYTES:
        counted = "once for each template and four times over if it is not ASCII"
        raise Refused(413, f"the data, counted {counted}, is over {MAX_TRIGGERED_BYTES:,} bytes; send it in parts")


def _binary_event(request: Request, body: bytes) -> CloudEvent:
    attributes = {
        name[3:]: unquote(value.removeprefix('"').removesuffix('"'))
        for name, value in request.headers.items()
        if name.startswith("ce-") and not name.startswith("ce-data")
    }
    if not attributes:
        raise Refused(422, f"send an event with Content-Type {STRUCTURED}, or with its attributes in ce-* headers")
    try:
        event = msgspec.convert(attributes, CloudEvent)
    except msgspec.ValidationError as error:
        raise unreadable(error) from None
    event.data = Raw(body) if body else NO_PARAMETERS
    return event


def _as_one(refusals: list[tuple[int, Refused]], is_batch: bool) -> Refused:
    """The caller's faults come first: unlike ours, they will not pass."""
    refusals = [each for each in refusals if each[1].status != 503] or refusals
    position, first = refusals[0]
    status = 422 if is_batch and first.status != 503 else first.status
    whole = Refused(status, f"event {position}: {first.detail}" if is_batch else first.detail)
    whole.faults = [
        Fault((f"/{at}" if is_batch else "") + fault.pointer.replace("/parameters", "/data", 1), fault.detail)
        for at, refusal in refusals
        for fault in refusal.faults or [Fault("", refusal.detail)]
    ]
    return whole
