"""What became of notifications, and what can be done about it."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from gateway.history.verbs import BulkVerb
from gateway.model.deliveries import (
    BulkRequest,
    Cancelled,
    Deleted,
    Delivery,
    DeliveryFilter,
    DeliveryPage,
    Notification,
    Replayed,
)
from gateway.model.problems import Refused
from gateway.store.log import Verb
from gateway.web.api.notify import key_from_header
from gateway.web.context import admit, admit_asking, services
from gateway.web.keys import CHANGE, LOOK
from gateway.web.openapi import describe
from gateway.web.wire import json_body, reply

router = APIRouter(tags=["Deliveries"])
_EXAMPLE = {"channel": "sms", "dry_run": True}
_RESEND_HEADERS = {"Idempotency-Key": "The same key returns the same new delivery, for at least 24 hours."}


class DeliverySearch(DeliveryFilter):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


@router.get("/notifications/{id}", **describe(Notification, errors=(404,)))
async def get_notification(request: Request, id: str) -> Response:
    """A notification's deliveries, with every attempt."""
    return reply(await services(request).history.notification(admit(request, LOOK), id))


@router.post("/notifications/{id}/cancel", **describe(Notification, errors=(404,)))
async def cancel_notification(request: Request, id: str) -> Response:
    """Stop what has not started. An attempt in flight finishes, and is not retried."""
    caller = admit(request, CHANGE)
    if "-" in id:
        raise Refused(404, "give the notification's id, not a delivery's: this cancels all of its deliveries")
    return reply(await services(request).history.cancel(caller, id))


@router.post("/notifications/{id}/replay", **describe(Notification, errors=(404, 409)))
async def replay_notification(request: Request, id: str) -> Response:
    """Send what failed again, with a fresh set of retries."""
    caller, history = admit(request, CHANGE), services(request).history
    await history.verbs.replay_failed(caller, id)
    return reply(await history.notification(caller, id))


@router.get("/deliveries", **describe(DeliveryPage, query=DeliverySearch))
async def search_deliveries(request: Request) -> Response:
    """Search, newest first. `since` and `until` are about acceptance, and `changed_since` about the last status."""
    caller, wanted = admit_asking(request, LOOK, DeliverySearch)
    return reply(await services(request).history.search(caller, wanted, wanted.limit))


async def _to_matching(request: Request, verb: BulkVerb) -> Response:
    caller, verbs = admit(request, CHANGE), services(request).history.verbs
    return reply(await verbs.apply_to_matching(verb, caller, await json_body(request, BulkRequest)))


@router.post("/deliveries/replay", **describe(Replayed, body=BulkRequest, example=_EXAMPLE))
async def replay_deliveries(request: Request) -> Response:
    """Replay the failed deliveries that match, or the suppressed ones. Expiry and suppressions still hold."""
    return await _to_matching(request, "replay")


@router.post("/deliveries/cancel", **describe(Cancelled, body=BulkRequest, example=_EXAMPLE))
async def cancel_deliveries(request: Request) -> Response:
    """Cancel the open deliveries that match. Their fallbacks do not start."""
    return await _to_matching(request, "cancel")


@router.post("/deliveries/delete", **describe(Deleted, body=BulkRequest, example=_EXAMPLE))
async def delete_deliveries(request: Request) -> Response:
    """Remove the failed deliveries that match, for good."""
    return await _to_matching(request, "delete")


@router.get("/deliveries/{id}", **describe(Delivery, errors=(404,)))
async def get_delivery(request: Request, id: str) -> Response:
    """One delivery, with every attempt."""
    return reply(await services(request).history.delivery(admit(request, LOOK), id))


async def _to_one(request: Request, verb: Verb, id: str) -> Response:
    caller, history = admit(request, CHANGE), services(request).history
    await history.verbs.apply(verb, caller, id)
    return Response(status_code=204) if verb == "delete" else reply(await history.delivery(caller, id))


@router.post("/deliveries/{id}/replay", **describe(Delivery, errors=(404, 409)))
async def replay_delivery(request: Request, id: str) -> Response:
    """Send one failed or suppressed delivery again."""
    return await _to_one(request, "replay", id)


@router.post("/deliveries/{id}/cancel", **describe(Delivery, errors=(404, 409)))
async def cancel_delivery(request: Request, id: str) -> Response:
    """Cancel one open delivery. Its fallback does not start. One in flight is a 409, and is not tried again."""
    return await _to_one(request, "cancel", id)


@router.post("/deliveries/{id}/delete", **describe(status=204, errors=(404, 409)))
async def delete_delivery(request: Request, id: str) -> Response:
    """Remove one failed delivery, for good."""
    return await _to_one(request, "delete", id)


@router.post("/deliveries/{id}/retry", **describe(Delivery, errors=(404, 409)))
async def retry_delivery(request: Request, id: str) -> Response:
    """Make a waiting delivery due now. At a paused destination it goes as a probe, or when one succeeds."""
    return await _to_one(request, "retry", id)


@router.post("/deliveries/{id}/resend", **describe(Delivery, status=202, headers=_RESEND_HEADERS, errors=(404, 409)))
async def resend_delivery(request: Request, id: str) -> Response:
    """Send a closed delivery again, as a new one with its own id. The answer is the new one."""
    caller, header = admit(request, CHANGE), request.headers.get("idempotency-key", "")
    key = key_from_header(header.encode("latin-1"), None)
    return reply(await services(request).history.verbs.resend(caller, id, key), 202)
