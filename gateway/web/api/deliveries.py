"""What became of notifications, and cancelling or replaying them."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from gateway.model.deliveries import Delivery, DeliveryFilter, DeliveryPage, Notification, Replayed, ReplayRequest
from gateway.model.problems import Refused
from gateway.web.context import admit, admit_asking, services
from gateway.web.keys import CHANGE, LOOK
from gateway.web.openapi import describe
from gateway.web.wire import json_body, reply

router = APIRouter(tags=["Deliveries"])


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
    await history.replay(caller, id)
    return reply(await history.notification(caller, id))


@router.get("/deliveries", **describe(DeliveryPage, query=DeliverySearch))
async def search_deliveries(request: Request) -> Response:
    """Search, newest first. `since` and `until` are about when a notification was accepted."""
    caller, wanted = admit_asking(request, LOOK, DeliverySearch)
    return reply(await services(request).history.search(caller, wanted, wanted.limit))


@router.post(
    "/deliveries/replay", **describe(Replayed, body=ReplayRequest, example={"channel": "sms", "dry_run": True})
)
async def replay_deliveries(request: Request) -> Response:
    """Replay the failed deliveries that match. Expiry and suppressions still hold."""
    caller = admit(request, CHANGE)
    return reply(await services(request).history.replay_matching(caller, await json_body(request, ReplayRequest)))


@router.get("/deliveries/{id}", **describe(Delivery, errors=(404,)))
async def get_delivery(request: Request, id: str) -> Response:
    """One delivery, with every attempt."""
    return reply(await services(request).history.delivery(admit(request, LOOK), id))


@router.post("/deliveries/{id}/replay", **describe(Delivery, errors=(404, 409)))
async def replay_delivery(request: Request, id: str) -> Response:
    """Send one failed delivery again."""
    caller, history = admit(request, CHANGE), services(request).history
    before = await history.delivery(caller, id)
    if not await history.replay(caller, id):
        raise Refused(409, f"only a failed delivery can be replayed, and this one is {before.status}")
    return reply(await history.delivery(caller, id))
