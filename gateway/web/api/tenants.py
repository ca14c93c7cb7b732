"""Tenants' profiles."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from gateway.model.fields import InTenant, Name
from gateway.model.problems import Refused
from gateway.model.tenants import Tenant, TenantPage
from gateway.web.context import admit, admit_asking, services
from gateway.web.keys import CHANGE, LOOK
from gateway.web.openapi import describe
from gateway.web.wire import json_body, reply

router = APIRouter(tags=["Tenants"])
_EXAMPLE = {"name": "Acme", "email_sender": "Acme <hello@acme.example.com>", "brand": {"colour": "#0f766e"}}


class TenantSearch(InTenant):
    cursor: Annotated[Name, Meta(description="`next` of the page before")] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


def _to_change(request: Request, id: str) -> str:
    """A tenant's own key may not: it could choose any sender on a shared account, or lift its own rate."""
    if not (caller := admit(request, CHANGE)).manages_tenants:
        raise Refused(403, "this needs an admin key, or one with `tenants`")
    return caller.tenant_for(id)


@router.get("/tenants", **describe(TenantPage, query=TenantSearch))
async def list_tenants(request: Request) -> Response:
    """The tenants that have a profile. A tenant needs none to send."""
    caller, wanted = admit_asking(request, LOOK, TenantSearch)
    return reply(await services(request).tenants.page(caller, wanted.cursor or "", wanted.limit))


@router.put("/tenants/{id}", **describe(Tenant, body=Tenant, example=_EXAMPLE))
async def put_tenant(request: Request, id: str) -> Response:
    """Create or replace a profile. What was accepted before keeps the one that it had, but for `rate`."""
    tenant = _to_change(request, id)
    return reply(await services(request).tenants.put(tenant, await json_body(request, Tenant)))


@router.get("/tenants/{id}", **describe(Tenant, errors=(404,)))
async def get_tenant(request: Request, id: str) -> Response:
    """A tenant's profile."""
    return reply(await services(request).tenants.get(admit(request, LOOK).tenant_for(id)))


@router.delete("/tenants/{id}", **describe(status=204))
async def delete_tenant(request: Request, id: str) -> Response:
    """Delete a profile. The tenant's deliveries, directory and suppressions stay."""
    await services(request).tenants.delete(_to_change(request, id))
    return Response(status_code=204)
