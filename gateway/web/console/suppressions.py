"""Addresses that are not sent to."""

from starlette.responses import Response

from gateway.model.callers import EVERY_TENANT
from gateway.model.people import Suppression, SuppressionPage
from gateway.model.problems import Refused
from gateway.people.suppressions import Seen, Suppressions
from gateway.web.console.visit import Visit, link, redirect

PAGE = 100


async def search(visit: Visit, error: str = "") -> Response:
    gateway, query = visit.gateway, visit.query
    page = SuppressionPage([], None)
    try:
        tenants = visit.caller.narrowed(query.get("tenant")).tenants
        if "address" in query:
            page.suppressions = await _find(gateway.suppressions, tenants, query["address"].strip())
        else:
            page = await gateway.suppressions.page(tenants, query.get("cursor"), PAGE)
    except Refused as refusal:
        error = refusal.detail
    return visit.page(
        "suppressions",
        422 if error else 200,
        page=page,
        error=error,
        categories=_categories(visit),
        tenants=await visit.tenants(),
    )


async def add(visit: Visit) -> Response:
    form = visit.form
    try:
        if form.get("category") not in (None, *_categories(visit)):
            raise Refused(422, "no template has this category", "/category")
        tenant = visit.caller.tenant_for(named) if (named := form.get("tenant", "").strip()) else EVERY_TENANT
        await visit.gateway.suppressions.add(tenant, form.get("address", ""), form.get("category"))
    except Refused as refusal:
        return await search(visit, refusal.detail)
    return redirect(link("/suppressions"), "Suppressed. That also holds for what is already queued.")


async def lift(visit: Visit) -> Response:
    form = visit.form
    await visit.gateway.suppressions.lift(
        form.get("tenant", ""), form.get("digest", ""), form.get("category"), form.get("reason", "")
    )
    return redirect(link("/suppressions"), "Lifted.")


async def _find(suppressions: Suppressions, tenants: Seen, address_or_id: str) -> list[Suppression]:
    by_id = await suppressions.of_recipient(tenants, address_or_id)
    try:
        by_address = await suppressions.find(tenants, address_or_id)
    except Refused:
        if by_id:
            return by_id
        raise
    return by_address + [row for row in by_id if row not in by_address]  # an id may look like an address


def _categories(visit: Visit) -> list[str]:
    return sorted(visit.gateway.library.current.categories)
