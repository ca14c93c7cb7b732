"""Sends claimed rows to the gateway, and narrows a failure down to the rows that caused it."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from gateway_client.connection import Connection
from gateway_client.errors import GatewayError, Rejected, Unauthorized, Unavailable
from gateway_client.message import with_tenant
from gateway_client.replies import error_from, read_reply
from gateway_client.sql.claims import Outcome, Row
from gateway_client.sql.outbox import DELETE, EVENT, NOTIFICATION, UPSERT
from gateway_client.values import to_json

# A recipient exists before the messages of the same claim name it, and until they have been accepted.
_TURN = {UPSERT: 0, NOTIFICATION: 1, EVENT: 1, DELETE: 2}


async def forward(gateway: Connection, rows: Sequence[Row]) -> list[Outcome]:
    """Gives every row an outcome."""
    outcomes: list[Outcome] = []
    batches = _grouped(rows, lambda row: _request_for(gateway, row))
    batches.sort(key=lambda batch: _TURN[batch[0].kind])
    while batches:
        batch = batches.pop(0)
        try:
            outcomes += await _SENDERS[batch[0].kind](gateway, batch)
        except GatewayError as error:
            if is_outage(error):
                return outcomes + [Outcome(unsent, error) for unsent in (batch, *batches)]
            blamed, to_repeat = _narrow(batch, error)
            outcomes += blamed
            batches = to_repeat + batches
    return outcomes


def _request_for(gateway: Connection, row: Row) -> Hashable:
    """The same for rows that can share one. A message names its tenant itself, and a directory route in its URL."""
    if row.kind == DELETE:
        return row.id
    return row.kind, None if row.kind != UPSERT and gateway.shares_key(row.tenant) else row.tenant


def is_outage(error: GatewayError | None) -> bool:
    """Whether the gateway gave no answer at all, so that other rows would fare no better."""
    return isinstance(error, Unavailable) and error.status is None


async def _post_notifications(gateway: Connection, rows: Sequence[Row]) -> list[Outcome]:
    tenant, items = rows[0].tenant, [row.body.encode() for row in rows]
    if gateway.names(tenant):
        items = [with_tenant(item, row.tenant) for item, row in zip(items, rows, strict=True)]
    response = await gateway.request(tenant, "POST", "/notify/batch", b'{"notifications":%b}' % _json_list(items))
    return _each_outcome(rows, read_reply(response, "results", list), taken=202)


async def _post_events(gateway: Connection, rows: Sequence[Row]) -> list[Outcome]:
    tenant, items = rows[0].tenant, [row.body.encode() for row in rows]
    if not gateway.names(tenant):
        # Every stored event names one, if only "default", and the gateway would take that for another tenant.
        items = [_without_tenant(item) for item in items]
    response = await gateway.request(tenant, "POST", "/events", _json_list(items), "application/cloudevents-batch+json")
    read_reply(response, "notifications", list)
    return [Outcome(rows)]


async def _put_recipients(gateway: Connection, rows: Sequence[Row]) -> list[Outcome]:
    tenant, body = rows[0].tenant, b'{"recipients":%b}' % _json_list(row.body.encode() for row in rows)
    response = await gateway.request(tenant, "PUT", gateway.path_for(tenant, "/recipients"), body)
    return _each_outcome(rows, read_reply(response, "results", list), taken=200)


async def _delete_recipient(gateway: Connection, rows: Sequence[Row]) -> list[Outcome]:
    [row] = rows
    read_reply(await gateway.request_delete(row.tenant, row.name, json.loads(row.body)["version"]), "applied", bool)
    return [Outcome(rows)]


_SENDERS = {NOTIFICATION: _post_notifications, EVENT: _post_events, UPSERT: _put_recipients, DELETE: _delete_recipient}


def _without_tenant(event: bytes) -> bytes:
    return to_json({name: value for name, value in json.loads(event).items() if name != "tenant"})


def _each_outcome(rows: Sequence[Row], results: list[Any], taken: int) -> list[Outcome]:
    if len(results) != len(rows):
        raise Unavailable(f"{len(rows)} rows got {len(results)} results")
    return [
        Outcome([row], None if result["status"] == taken else _row_error(result["status"], result))
        for row, result in zip(rows, results, strict=True)
    ]


def _row_error(status: int, problem: Mapping[str, Any], retry_after: float = 0) -> GatewayError:
    error = error_from(status, problem, retry_after)
    return _as_keys_fault(error) or error


def _as_keys_fault(error: GatewayError) -> Unauthorized | None:
    """A batch of events gives 422 for a forbidden tenant. The key is what needs fixing, so the row is held."""
    if isinstance(error, Rejected) and "/tenant" in error.errors:
        return Unauthorized(str(error), status=error.status, errors=error.errors)
    return None


def _narrow(batch: list[Row], error: GatewayError) -> tuple[list[Outcome], list[list[Row]]]:
    """After a request failed as a whole: the rows that are to blame, and smaller batches to try."""
    if blamed := _named_in(error, len(batch)):
        others = [row for index, row in enumerate(batch) if index not in blamed]
        return [Outcome([batch[index]], cause) for index, cause in blamed.items()], [others] if others else []
    if unauthorized := _as_keys_fault(error):
        return [Outcome(batch, unauthorized)], []
    if isinstance(error, Rejected) and len(batch) > 1:
        # Such as a proxy whose size limit is below the gateway's.
        return [], [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    if (
        isinstance(error, Unavailable)
        and batch[0].kind != UPSERT
        and len(by_name := _grouped(batch, lambda row: row.name)) > 1
    ):
        # The gateway may be unable to serve just one template.
        return [], by_name
    return [Outcome(batch, error)], []


def _named_in(error: GatewayError, count: int) -> dict[int, GatewayError]:
    """An error of its own for each item that a pointer such as /3/data/owner names."""
    causes: defaultdict[int, list[dict[str, str]]] = defaultdict(list)
    for pointer, detail in error.errors.items():
        index, _, rest = pointer.removeprefix("/").partition("/")
        if index.isdecimal() and int(index) < count:
            causes[int(index)].append({"pointer": f"/{rest}", "detail": detail})
    return {
        index: _row_error(error.status or 0, {"detail": "The event was not taken", "errors": errors}, error.retry_after)
        for index, errors in causes.items()
    }


def _grouped(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups: defaultdict[Hashable, list[Row]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _json_list(items: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)
