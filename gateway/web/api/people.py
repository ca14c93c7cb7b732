"""The recipient directory, suppressions and erasure."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from gateway.common import jsoncodec
from gateway.model.fields import Name, Strict
from gateway.model.people import DirectoryEntry, Erased, ErasureRequest, SuppressionPage, Upserted
from gateway.model.problems import Refused
from gateway.web.context import services
from gateway.web.keys import CHANGE, LOOK, admit
from gateway.web.openapi import describe, results_of
from gateway.web.wire import Items, body_of, json_body, parse_batch, parse_each, query, reply

router = APIRouter(tags=["People"])
_PERSON = {"email": "zoe@example.com", "name": "Zoë", "version": 3}


class InTenant(Strict):
    tenant: Annotated[Name, Meta(description="for read and admin keys; by default the key's own")] | None = None


class AtVersion(InTenant):
    version: Annotated[int, Meta(ge=0, le=2**53, description="by default the stored one")] = 0


class InCategory(InTenant):
    category: Annotated[Name, Meta(description="makes it an opt-out of this category alone")] | None = None


class SuppressionSearch(InTenant):
    address: Name | None = None
    cursor: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="roughly")] = 100


class Entries(Strict):
    recipients: list[DirectoryEntry]


class _UnreadEntries(Strict):
    recipients: Items


_entries = jsoncodec.decoder(_UnreadEntries)


Asked = TypeVar("Asked", bound=InTenant)


def _tenant_and(request: Request, roles: tuple[str, ...], shape: type[Asked]) -> tuple[str, Asked]:
    caller, asked = admit(request, roles), query(request, shape)
    return caller.tenant_for(asked.tenant), asked


def _tenant(request: Request, roles: tuple[str, ...]) -> str:
    return _tenant_and(request, roles, InTenant)[0]


@router.put(
    "/recipients",
    **describe(results_of(Upserted), body=Entries, query=InTenant, example={"recipients": [{"id": "u1"} | _PERSON]}),
)
async def put_recipients(request: Request) -> Response:
    """Create or replace up to 1,000 recipients, each by itself."""
    tenant, items = _tenant(request, CHANGE), parse_batch(_entries, await body_of(request)).recipients
    entries = parse_each(jsoncodec.decoder(DirectoryEntry), items, "/recipients")
    results = await services(request).directory.upsert(tenant, entries)
    return reply({"results": [each.problem if isinstance(each, Refused) else each for each in results]})


@router.put(
    "/recipients/{id:path}", **describe(Upserted, body=DirectoryEntry, query=InTenant, example=_PERSON, errors=(409,))
)
async def put_recipient(request: Request, id: str) -> Response:
    """Create or replace a recipient. `applied` is false if the same or a newer version is stored."""
    tenant, entry = _tenant(request, CHANGE), await json_body(request, DirectoryEntry)
    if entry.id not in (None, id) or len(id) > 255:
        raise Refused(422, "it must be the id in the path, of at most 255 characters", "/id")
    entry.id = id
    [result] = await services(request).directory.upsert(tenant, [entry])
    if isinstance(result, Refused):
        raise result
    return reply(result)


@router.get("/recipients/{id:path}", **describe(DirectoryEntry, query=InTenant, errors=(404,)))
async def get_recipient(request: Request, id: str) -> Response:
    """A recipient, less any webhook secrets."""
    return reply(await services(request).directory.get(_tenant(request, LOOK), id))


@router.delete("/recipients/{id:path}", **describe(Upserted, query=AtVersion))
async def delete_recipient(request: Request, id: str) -> Response:
    """Delete a recipient. Only an upsert with a newer version brings it back."""
    tenant, asked = _tenant_and(request, CHANGE, AtVersion)
    return reply(await services(request).directory.delete(tenant, id, asked.version))


@router.get("/suppressions", **describe(SuppressionPage, query=SuppressionSearch))
async def list_suppressions(request: Request) -> Response:
    """Addresses that are not sent to, and opt-outs."""
    caller, wanted, gateway = admit(request, LOOK), query(request, SuppressionSearch), services(request)
    tenants = [caller.tenant_for(wanted.tenant)] if wanted.tenant or caller.visible_tenant else gateway.tenants
    if wanted.address:
        rows = [row for tenant in tenants for row in await gateway.privacy.find(tenant, wanted.address)]
        return reply(SuppressionPage(rows, None))
    return reply(await gateway.privacy.page(tenants, wanted.cursor, wanted.limit))


@router.put("/suppressions/{address:path}", **describe(SuppressionPage, query=InCategory))
async def suppress(request: Request, address: str) -> Response:
    """Stop sending to an email address or phone number. It also holds for what is already queued."""
    tenant, asked = _tenant_and(request, CHANGE, InCategory)
    rows = await services(request).privacy.suppress(tenant, address, asked.category)
    return reply(SuppressionPage(rows, None))


@router.delete("/suppressions/{address:path}", **describe(status=204, query=InCategory))
async def lift_suppression(request: Request, address: str) -> Response:
    """Lift a suppression or an opt-out. Its `digest` serves in place of an erased address."""
    tenant, asked = _tenant_and(request, CHANGE, InCategory)
    await services(request).privacy.lift(tenant, address, asked.category)
    return Response(status_code=204)


@router.post("/erasures", **describe(Erased, body=ErasureRequest, query=InTenant, example={"email": "zoe@example.com"}))
async def erase(request: Request) -> Response:
    """Cancel what is open for a person and remove their data. Suppressions stay, hashed."""
    tenant = _tenant(request, CHANGE)
    return reply(await services(request).privacy.erase(tenant, await json_body(request, ErasureRequest)))
