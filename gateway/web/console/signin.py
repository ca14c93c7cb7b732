"""Signing in with a key, and out again."""

from starlette.responses import Response

from gateway.telemetry import logs
from gateway.web.console.sessions import COOKIE, LIFETIME_SECONDS, ROLES
from gateway.web.console.visit import ROOT, Visit, link, redirect


async def form(visit: Visit) -> Response:
    if visit.keys.keyless:
        return redirect(ROOT)
    return visit.page("sign_in", next=visit.query.get("next", ""), error="")


async def sign_in(visit: Visit) -> Response:
    caller, wanted = visit.keys.find(visit.form.get("key", "").encode()), visit.form.get("next", "")
    if not caller:
        return visit.page("sign_in", 403, next=wanted, error="This key is not known.")
    if caller.role not in ROLES:
        error = f"This is a {caller.role} key. The console needs one with the role read or admin."
        return visit.page("sign_in", 403, next=wanted, error=error)
    response = redirect(wanted if wanted.startswith(f"{ROOT}/") else ROOT)
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    secure = visit.request.headers.get("origin", "").startswith("https:")
    token = await visit.sessions.begin(caller)
    response.set_cookie(COOKIE, token, LIFETIME_SECONDS, path=ROOT, secure=secure, httponly=True, samesite="lax")
    logs.event("info", "signed in to the console", key=caller.name)
    return response


async def sign_out(visit: Visit) -> Response:
    await visit.sessions.end(visit.token)
    response = redirect(link("/sign-in"))
    response.delete_cookie(COOKIE, ROOT)
    return response
