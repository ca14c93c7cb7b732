"""The recipient directory, suppressions and erasure."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from gateway.common import jsoncodec
from gateway.model.callers import EVERY_TENANT
from gateway.model.fields import InTenant, Name, Strict
from gateway.model.people import DirectoryEntry, Erased, ErasureRequest, SuppressionPage, Upserted
from gateway.model.problems import Refused
from gateway.people import erasure
from gateway.web.api.batches import parse_in_turns
from gateway.web.context import admit, admit_asking, key_of, services
from gateway.web.keys import CHANGE, LOOK
from gateway.web.openapi import describe, results_of
from gateway.web.wire import Items, body_of, json_body, parse, parse_batch, query, reply

router = APIRouter(tags=["People"])
_PERSON = {"email": "zoe@example.com", "name": "Zoë", "version": 3}


class AtVersion(InTenant):
    version: Annotated[int, Meta(ge=0, le=2**53, description="by default the stored one")] = 0


class InCategory(InTenant):
    category: Annotated[Name, Meta(description="makes it an opt-out of this category alone")] | None = None


class SuppressionSearch(InTenant):
    address: Name | None = None
    recipient: Annotated[Name, Meta(description="an id: what that person has unsubscribed from")] | None = None
    cursor: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="roughly")] = 100


class Entries(Strict):
    recipients: list[DirectoryEntry]


class _UnreadEntries(Strict):
    recipients: Items


_entries = jsoncodec.decoder(_UnreadEntries)


@router.put(
    "/recipients",
    **describe(results_of(Upserted), body=Entries, example={"recipients": [{"id": "u1"} | _PERSON]}),
)
async def put_recipients(request: Request) -> Response:
    """Create or replace up to 1,000 recipients, each by itself."""
    tenant, items = admit(request, CHANGE).tenant, parse_batch(_entries, await body_of(request)).recipients
    read = partial(parse, jsoncodec.decoder(DirectoryEntry))
    entries = [entry async for entry in parse_in_turns(read, items, "/recipients")]
    results = await services(request).directory.upsert(tenant, entries)
    return reply({"results": [each.problem if isinstance(each, Refused) else each for each in results]})


@router.put("/recipients/{id:path}", **describe(Upserted, body=DirectoryEntry, example=_PERSON, errors=(409,)))
async def put_recipient(request: Request, id: str) -> Response:
    """Create or replace a recipient. `applied` is false if the same or a newer version is stored."""
    tenant, entry = admit(request, CHANGE).tenant, await json_body(request, DirectoryEntry)
    if entry.id not in (None, id) or len(id) > 255:
        raise Refused(422, "it must be the id in the path, of at most 255 characters", "/id")
    entry.id = id
    [result] = await services(request).directory.upsert(tenant, [entry])
    if isinstance(result, Refused):
        raise result
    return reply(result)


@router.get("/recipients/{id:path}", **describe(DirectoryEntry, errors=(404,)))
async def get_recipient(request: Request, id: str) -> Response:
    """A recipient, less any webhook secrets."""
    return reply(await services(request).directory.get(admit(request, LOOK).tenant, id))


@router.delete("/recipients/{id:path}", **describe(Upserted, query=AtVersion))
async def delete_recipient(request: Request, id: str) -> Response:
    """Delete a recipient, and cancel what is open for that id. Only an upsert with a newer version brings it back."""
    caller, asked = admit_asking(request, CHANGE, AtVersion)
    return reply(await services(request).directory.delete(caller.tenant, id, asked.version))


@router.get("/suppressions", **describe(SuppressionPage, query=SuppressionSearch))
async def list_suppressions(request: Request) -> Response:
    """Addresses that are not sent to, and opt-outs."""
    (caller, wanted), suppressions = admit_asking(request, LOOK, SuppressionSearch), services(request).suppressions
    if wanted.address and wanted.recipient:
        raise Refused(422, "give an address or a recipient, not both", "/recipient")
    if wanted.recipient:
        return reply(SuppressionPage(await suppressions.of_recipient(caller.tenants, wanted.recipient), None))
    if wanted.address:
        return reply(SuppressionPage(await suppressions.find(caller.tenants, wanted.address), None))
    return reply(await suppressions.page(caller.tenants, wanted.cursor, wanted.limit))


def _whose_suppression(request: Request) -> tuple[str, InCategory]:
    """An admin key may also name `*`: every tenant, those that are made later too."""
    caller, asked = key_of(request, CHANGE), query(request, InCategory)
    if asked.tenant == EVERY_TENANT:
        if caller.role != "admin":
            raise Refused(403, "what holds for every tenant needs an admin key", "/tenant")
        return EVERY_TENANT, asked
    return admit_asking(request, CHANGE, InCategory)[0].tenant, asked


@router.put("/suppressions/{address:path}", **describe(SuppressionPage, query=InCategory))
async def suppress(request: Request, address: str) -> Response:
    """Stop sending to an email address or phone number. It also holds for what is already queued."""
    tenant, asked = _whose_suppression(request)
    rows = await services(request).suppressions.add(tenant, address, asked.category)
    return reply(SuppressionPage(rows, None))


@router.delete("/suppressions/{address:path}", **describe(status=204, query=InCategory))
async def lift_suppression(request: Request, address: str) -> Response:
    """Lift a suppression, or an opt-out at all its addresses. Its `digest` serves in place of an erased address."""
    tenant, asked = _whose_suppression(request)
    await services(request).suppressions.lift(tenant, address, asked.category)
    return Response(status_code=204)


@router.post("/erasures", **describe(Erased, body=ErasureRequest, example={"email": "zoe@example.com"}))
async def erase(request: Request) -> Response:
    """Cancel what is open for a person and remove their data. Suppressions stay, hashed."""
    caller = admit(request, CHANGE)
    if caller.role == "send" and len(caller.tenants or ()) != 1:
        # Or finding nobody in the key's own tenant would look like having erased them.
        raise Refused(422, "an erasure is within one tenant, and this key acts for several, so name one", "/tenant")
    return reply(
        await erasure.erase(services(request).store.people, caller.tenant, await json_body(request, ErasureRequest))
    )
