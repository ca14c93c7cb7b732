"""`POST /notify`, singly and in batches."""

from collections.abc import Mapping
from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from starlette.types import Receive, Scope

from gateway.common import jsoncodec
from gateway.intake import Submission
from gateway.intake.sizes import count_recipients
from gateway.model.fields import InTenant, Strict
from gateway.model.problems import Refused
from gateway.model.requests import Acceptance, AcceptedDelivery, NotifyRequest
from gateway.telemetry.tracing import read_traceparent
from gateway.web.api.batches import check_batch_recipients, parse_in_turns, parse_request
from gateway.web.context import admit, read_query, services
from gateway.web.keys import CHANGE
from gateway.web.openapi import describe, results_of
from gateway.web.services import Services
from gateway.web.wire import Items, body_of, has_gone, parse_batch, read_body, reply

router = APIRouter(tags=["Sending"])
_EXAMPLE = {"code": "order.shipped", "parameters": {"order": "A-1001"}, "to": {"email": "zoe@example.com"}}
_HEADERS = {
    "Idempotency-Key": "The same key and request returns the same id and sends once, for at least 24 hours.",
    "traceparent": "Reaches the logs and outgoing webhooks.",
}


class Batch(Strict):
    notifications: list[NotifyRequest]


class _UnreadBatch(Strict):
    notifications: Items


_batches = jsoncodec.decoder(_UnreadBatch)


class BatchAcceptance(Struct, gc=False):
    status: int
    id: str
    deliveries: list[AcceptedDelivery]


async def accept_one(gateway: Services, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive) -> Acceptance:
    caller = gateway.keys.admit(headers.get(b"authorization", b""), CHANGE)
    if scope["query_string"]:
        caller, _ = read_query(Request(scope), caller, InTenant)
    request = parse_request(await read_body(receive, headers.get(b"content-length")))
    if key := headers.get(b"idempotency-key"):
        request.idempotency_key = key_from_header(key, request.idempotency_key)
    parent = read_traceparent(header.decode("latin-1")) if (header := headers.get(b"traceparent")) else None
    gone = partial(has_gone, receive)
    if gateway.tracer:
        with gateway.tracer.span("accept", parent, code=request.code) as traceparent:
            return await gateway.intake.accept(caller, Submission(request, traceparent), gone)
    return await gateway.intake.accept(caller, Submission(request, parent), gone)


def key_from_header(header: bytes, in_body: str | None) -> str:
    key = header.decode(errors="backslashreplace").strip()
    if len(key) > 2 and key[0] == key[-1] == '"':  # as the IETF draft writes it
        key = key[1:-1]
    if len(key) > 255:
        raise Refused(422, "the Idempotency-Key header has more than 255 characters", "/idempotency_key")
    if in_body not in (None, key):
        raise Refused(422, "it differs from the Idempotency-Key header", "/idempotency_key")
    return key


@router.post("/notify", **describe(Acceptance, status=202, body=NotifyRequest, example=_EXAMPLE, headers=_HEADERS))
async def notify(request: Request) -> Response:
    """Send a notification. A 202 means that it is stored and certain to render; a 4xx, that nothing was queued.

    After a 503 or a time-out it may or may not be stored: repeat it with the same `Idempotency-Key`.
    """
    headers = dict(request.scope["headers"])
    return reply(await accept_one(services(request), request.scope, headers, request.receive), 202)


@router.post(
    "/notify/batch", **describe(results_of(BatchAcceptance), body=Batch, example={"notifications": [_EXAMPLE]})
)
async def notify_in_batch(request: Request) -> Response:
    """Send up to 1,000 notifications. Each is accepted or refused by itself, and has its own `idempotency_key`."""
    caller = admit(request, CHANGE)
    if "idempotency-key" in request.headers:
        raise Refused(422, "a batch takes no Idempotency-Key header: give each notification its idempotency_key")
    items = await _read_batch(request)
    parent = read_traceparent(request.headers.get("traceparent"))
    submissions = [item if isinstance(item, Refused) else Submission(item, parent) for item in items]
    results = await services(request).intake.accept_each(caller, submissions, partial(has_gone, request.receive))
    shown = [r.problem if isinstance(r, Refused) else BatchAcceptance(202, r.id, r.deliveries) for r in results]
    return reply({"results": shown})


async def _read_batch(request: Request) -> list[NotifyRequest | Refused]:
    batch = parse_batch(_batches, await body_of(request)).notifications
    items, recipients = [], 0
    async for item in parse_in_turns(parse_request, batch, "/notifications"):
        items.append(item)
        if isinstance(item, NotifyRequest):
            recipients += count_recipients(item)
            check_batch_recipients(recipients, "/notifications")
    return items
