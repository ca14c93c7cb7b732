"""The application: its routes, its errors, and a short way round FastAPI for the busiest route."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from redis.exceptions import RedisError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from gateway.common import jsoncodec
from gateway.model.limits import MAX_REQUEST_BYTES
from gateway.model.problems import Refused
from gateway.store.outages import unavailable
from gateway.web import console, openapi
from gateway.web.api import bounces, deliveries, events, notify, people, templates, tenants
from gateway.web.calls import Calls
from gateway.web.keys import CHANGE, WATCH, refuse_other_sites
from gateway.web.public import probes, receipts, unsubscribe
from gateway.web.services import Services
from gateway.web.strangers import Strangers
from gateway.web.uploads import UNCOUNTED_BYTES, Uploads
from gateway.web.wire import problem_reply

_JSON = (b"content-type", b"application/json")
_PROBES, _SENDING = ("/healthz", "/readyz"), ("/notify/batch", "/events")


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return problem_reply(error)
    if isinstance(error, RedisError):
        return problem_reply(unavailable(error, writing=request.method != "GET"))
    if isinstance(error, HTTPException):
        return problem_reply(Refused(error.status_code, f"{error.detail}; /docs lists the routes"), error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return problem_reply(Refused(422, first["msg"], f"/{first['loc'][-1]}"))
    return problem_reply(Refused(500, "the gateway has a fault; its log says where"))


def probe_app(gateway: Services, build: Callable[..., FastAPI] = FastAPI, **options: Any) -> FastAPI:
    options = {"openapi_url": None, "docs_url": None, "redoc_url": None} | options
    app = build(**options)
    app.state.services = gateway
    for kind in (Refused, RedisError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_problem)
    app.include_router(probes.router)
    return app


def full_app(gateway: Services) -> FastAPI:
    app = probe_app(
        gateway,
        build=FastAPIOffline,  # serves Swagger UI's files itself
        title="Notification gateway",
        summary="A 202 means it is delivered, or you can see why not.",
        version=version("notification-gateway"),
        openapi_url="/openapi.json",
        docs_url="/docs",
        static_url="/docs/static",
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (notify, events, deliveries, bounces, people, tenants, templates, receipts, unsubscribe):
        app.include_router(module.router)
    app.router.routes.extend(console.ROUTES)
    app.openapi = lambda: openapi.document(app)  # type: ignore[method-assign]
    return app


class Front:
    """Answers `POST /notify` itself: FastAPI's routing and dependencies would cost more than accepting it does."""

    def __init__(self, gateway: Services) -> None:
        self._gateway, self._app = gateway, full_app(gateway)
        self._uploads, self._strangers, self._calls = Uploads(), Strangers(), Calls(self._app)

    def key_name(self, authorization: bytes) -> str | None:
        try:
            return self._gateway.keys.admit(authorization, CHANGE + WATCH).name
        except Refused:
            return None

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        headers = dict(reversed(scope["headers"]))  # of two with one name the first counts, as it does in FastAPI
        if int(headers.get(b"content-length", 0)) > UNCOUNTED_BYTES or b"transfer-encoding" in headers:
            return self._answer_within_room(scope, headers, receive, send)
        return self._answer(scope, headers, receive, send)

    async def _answer_within_room(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        if (key := self.key_name(headers.get(b"authorization", b""))) is None:
            return await self._answer(scope, headers, receive, send)  # it is counted in the lobby
        async with self._uploads.metered(key, int(headers.get(b"content-length", 0)), receive) as metered:
            return await self._answer(scope, headers, metered, send)

    async def _answer(self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        try:
            if self._gateway.keys.keyless:
                refuse_other_sites(headers)
            if scope["path"] != "/notify" or scope["method"] != "POST":
                return await self._route(scope, headers, receive, send)
            body = jsoncodec.encode(await notify.accept_one(self._gateway, scope, headers, receive))
        except (Refused, RedisError) as error:
            return await (await _as_problem(Request(scope), error))(scope, receive, send)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 202, "headers": [_JSON, length]})
        await send({"type": "http.response.body", "body": body})
        return None

    async def _route(self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        if scope["path"] not in _PROBES:
            if (key := self.key_name(headers.get(b"authorization", b""))) is None:
                size = MAX_REQUEST_BYTES if b"transfer-encoding" in headers else headers.get(b"content-length", 0)
                receive = await self._strangers.paced(int(size), receive)
            elif scope["path"] not in _SENDING:
                return await self._calls.answer(key, headers.get(b"content-length"), scope, receive, send)
        return await self._app(scope, receive, send)
