"""Addresses that are not sent to."""

from starlette.responses import Response

from gateway.model.people import SuppressionPage
from gateway.model.problems import Refused
from gateway.web.console.visit import Visit, link, redirect

PAGE = 100


async def search(visit: Visit, error: str = "") -> Response:
    gateway, query = visit.gateway, visit.query
    tenants = [query["tenant"]] if "tenant" in query else gateway.tenants
    page = SuppressionPage([], None)
    try:
        if "address" in query:
            page.suppressions = [row for each in tenants for row in await gateway.privacy.find(each, query["address"])]
        else:
            page = await gateway.privacy.page(tenants, query.get("cursor"), PAGE)
    except Refused as refusal:
        error = refusal.detail
    return visit.page("suppressions", 422 if error else 200, page=page, error=error, categories=_categories(visit))


async def add(visit: Visit) -> Response:
    form, tenants = visit.form, visit.gateway.tenants
    try:
        if form.get("category") not in (None, *_categories(visit)):
            raise Refused(422, "no template has this category", "/category")
        if form.get("tenant") not in (None, *tenants):
            raise Refused(422, "no key has this tenant", "/tenant")
        for tenant in [form["tenant"]] if "tenant" in form else tenants:
            await visit.gateway.privacy.suppress(tenant, form.get("address", ""), form.get("category"))
    except Refused as refusal:
        return await search(visit, refusal.detail)
    return redirect(link("/suppressions"), "Suppressed. That also holds for what is already queued.")


async def lift(visit: Visit) -> Response:
    form = visit.form
    await visit.gateway.privacy.lift(form.get("tenant", ""), form.get("digest", ""), form.get("category"))
    return redirect(link("/suppressions"), "Lifted.")


def _categories(visit: Visit) -> list[str]:
    return sorted(
        {each.spec.category for each in visit.gateway.library.current.templates.values() if each.spec.category}
    )
