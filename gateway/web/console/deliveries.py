"""Searching the log, one delivery's story, and cancelling or replaying."""

import re
from datetime import UTC, datetime
from typing import get_args

import msgspec
from starlette.responses import Response

from channels.contract import CHANNELS
from gateway.history.showing import shown
from gateway.model.deliveries import BulkRequest, DeliveryFilter, DeliveryPage, Replayed
from gateway.model.problems import Refused, unreadable
from gateway.model.statuses import OPEN, Status
from gateway.telemetry import logs
from gateway.web.console.messages import as_sent
from gateway.web.console.visit import Visit, counted, link, redirect

PAGE = 50
_ID = re.compile(r"[0-9a-f]{24}(-[0-9]+)?")
_FILTERS = ("recipient", "status", "channel", "provider", "code", "tenant", "since", "until")


def _filters(given: dict[str, str]) -> dict[str, str]:
    return {name: given[name] for name in _FILTERS if name in given}


def _request(filters: dict[str, str], **more: object) -> BulkRequest:
    try:
        return msgspec.convert(filters | more, BulkRequest)
    except msgspec.ValidationError as error:
        raise unreadable(error) from None


async def search(visit: Visit) -> Response:
    gateway, filters = visit.gateway, _filters(visit.query)
    # A recipient's id may look like one of ours.
    if _ID.fullmatch(text := filters.get("recipient", "")) and await gateway.history.knows(text):
        return redirect(link(f"/deliveries/{text}"))
    try:
        wanted: DeliveryFilter = _request(filters, cursor=visit.query.get("cursor"))
        page, error = await gateway.history.search(visit.caller, wanted, PAGE), ""
    except Refused as refusal:
        page, error = DeliveryPage([], None), refusal.detail
    return visit.page(
        "deliveries",
        422 if error else 200,
        page=page,
        error=error,
        filters=filters,
        statuses=("open", *get_args(Status)),
        channels=CHANNELS,
        providers=sorted({name for each in gateway.settings.channels.values() for name in each.providers}),
        tenants=await visit.tenants(),
        codes=sorted(gateway.library.current.templates),
    )


async def show(visit: Visit) -> Response:
    """A notification's id stands for its first delivery."""
    history, wanted = visit.gateway.history, visit.request.path_params["id"]
    record = (await history.records(visit.caller, wanted))[0]
    siblings = (await history.notification(visit.caller, record.id)).deliveries
    [message] = await as_sent(visit.gateway, [record])
    return visit.page(
        "delivery",
        delivery=shown(record),
        version=record.head.template,
        message=message,
        siblings=siblings,
        still_open=sum(each.status in OPEN for each in siblings),
        is_open=record.delivery.status in OPEN,
    )


async def cancel(visit: Visit) -> Response:
    id = visit.request.path_params["id"]
    after = await visit.gateway.history.cancel(visit.caller, id.partition("-")[0])
    statuses = {each.status for each in after.deliveries}
    if statuses & OPEN:
        notice = "An attempt is under way. It will finish, and not be retried."
    else:
        notice = "Cancelled." if "cancelled" in statuses else "It was too late: nothing was left to cancel."
    return redirect(link(f"/deliveries/{id}"), notice)


async def replay(visit: Visit) -> Response:
    id = visit.request.path_params["id"]
    replayed = await visit.gateway.history.verbs.replay_failed(visit.caller, id)
    return redirect(link(f"/deliveries/{id}"), "Queued again." if replayed else "It is no longer failed.")


async def count_replay(visit: Visit) -> Response:
    # What is accepted after the count is not replayed.
    filters = {"until": datetime.now(UTC).isoformat()} | _filters(visit.query) | {"status": "failed"}
    found = await visit.gateway.history.verbs.apply_to_matching("replay", visit.caller, _request(filters, dry_run=True))
    return visit.page("replay", filters=filters, found=found)


async def replay_matching(visit: Visit) -> Response:
    filters = _filters(visit.form)
    done = await visit.gateway.history.verbs.apply_to_matching("replay", visit.caller, _request(filters))
    assert isinstance(done, Replayed)
    logs.event("info", "replayed from the console", key=visit.caller.name, deliveries=done.replayed)
    refused = f" {done.refused:,} had expired or been erased." if done.refused else ""
    notice = f"Queued {counted(done.replayed, 'delivery', 'deliveries')} again.{refused}"
    return redirect(link("/deliveries", filters, status=None, until=None), notice)
