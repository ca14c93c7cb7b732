"""What stands before every page: sign-in, roles, CSRF, the content policy, and errors as pages."""

import hmac
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Literal
from urllib.parse import parse_qsl

from redis.exceptions import RedisError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.model.problems import Refused
from gateway.store.outages import log_outage
from gateway.web.console.visit import ROOT, Visit, link, redirect
from gateway.web.context import services
from gateway.web.keys import DEVELOPER
from gateway.web.wire import body_of, problem_reply

Handler = Callable[[Visit], Awaitable[Response]]
Needs = Literal["anyone", "read", "admin"]

_MAX_FORM_BYTES = 16_384
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "referrer-policy": "same-origin",  # with no-referrer, a form's Origin would be null
    "x-content-type-options": "nosniff",
}


def route(method: str, path: str, handler: Handler, needs: Needs) -> Route:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request, services(request))
        try:
            await _admit(visit, needs)
            response = await handler(visit)
        except Refused as refusal:
            response = _refused(visit, refusal)
        except RedisError as error:
            log_outage(error)
            response = await _outage(visit)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return Route(ROOT + path, endpoint, methods=[method], include_in_schema=False)


async def _admit(visit: Visit, needs: Needs) -> None:
    request = visit.request
    if needs != "anyone":
        if not (caller := DEVELOPER if visit.keys.keyless else await visit.sessions.caller(visit.token)):
            raise Refused(401, "You are signed out. Sign in again in another tab, and then repeat this.")
        visit.caller = caller
    if request.method == "POST":
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise Refused(403, "This request came from another site's page, so nothing was done.")
        if not visit.is_from_script:
            visit.form = dict(parse_qsl((await body_of(request, _MAX_FORM_BYTES)).decode(errors="replace")))
        given = request.headers.get("x-csrf-token") or visit.form.pop("csrf", "")
        if needs != "anyone" and not hmac.compare_digest(given.encode(), visit.csrf.encode()):
            raise Refused(403, "This page is from an earlier sign-in, so nothing was done. Reload it.")
    if needs == "admin" and not visit.may_change:
        raise Refused(403, "Your key can look, but not change anything. This needs an admin key.")


def _refused(visit: Visit, refusal: Refused) -> Response:
    request = visit.request
    if visit.is_from_script:
        return problem_reply(refusal)
    if refusal.status == 401:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else ROOT
        return redirect(link("/sign-in", next=wanted != ROOT and wanted))
    return visit.page("error", refusal.status, title=HTTPStatus(refusal.status).phrase, detail=refusal.detail)


async def _outage(visit: Visit) -> Response:
    """Nobody's session can be checked now, so this shows only what /readyz tells anyone."""
    if visit.is_from_script:
        return problem_reply(Refused(503, "Redis did not answer, so this may not have been done. Try again."))
    return visit.page("outage", 503, readiness=(await visit.gateway.inspector.inspect()).readiness)
