"""One request to the console, and the pages that answer it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from gateway.kinds import KINDS, VIEWS
from gateway.model.callers import Caller
from gateway.web.console.sessions import COOKIE, Sessions, csrf_token
from gateway.web.keys import Keys
from gateway.web.services import Services

ROOT = "/console"
STATIC = Path(__file__).with_name("static")
NOBODY = Caller("", "", None, frozenset())
_TENANTS_SUGGESTED = 200
_NOTICE_COOKIE = "gateway_notice"


@dataclass(slots=True)
class Visit:
    request: Request
    gateway: Services
    caller: Caller = NOBODY
    form: dict[str, str] = field(default_factory=dict)

    @property
    def keys(self) -> Keys:
        return self.gateway.keys

    @property
    def sessions(self) -> Sessions:
        return Sessions(self.gateway, self.keys)

    @property
    def token(self) -> str:
        return self.request.cookies.get(COOKIE, "")

    @property
    def csrf(self) -> str:
        return csrf_token(self.token)

    @property
    def may_change(self) -> bool:
        return self.caller.role == "admin"

    @property
    def is_from_script(self) -> bool:
        return "x-csrf-token" in self.request.headers

    @property
    def query(self) -> dict[str, str]:
        """Without the fields that a form left blank."""
        return {name: value.strip() for name, value in self.request.query_params.items() if value.strip()}

    async def tenants(self) -> list[str]:
        """Some to suggest; none for a gateway that serves only one."""
        callers = [key.caller(name) for name, key in self.gateway.settings.keys.items()]
        names = {each for caller in callers for each in caller.tenants or filter(None, [caller.own_tenant])}
        names.update(await self.gateway.store.profiles.tenants("", _TENANTS_SUGGESTED))
        has_many = len(names | {self.caller.tenant}) > 1 or any(
            key.tenants for key in self.gateway.settings.keys.values()
        )
        return sorted(names)[:_TENANTS_SUGGESTED] if has_many else []

    def page(self, name: str, status: int = 200, **shown: Any) -> Response:
        notice = "" if self.is_from_script else unquote(self.request.cookies.get(_NOTICE_COOKIE, ""))
        page = _pages().get_template(f"{name}.html").render(shown, visit=self, notice=notice)
        response = HTMLResponse(page.encode(errors="replace"), status)  # a file's name need not be UTF-8
        if notice:
            response.delete_cookie(_NOTICE_COOKIE, ROOT)
        return response


def link(path: str = "", query: Mapping[str, object] | None = None, **more: object) -> str:
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return ROOT + quote(path, errors="replace") + (f"?{urlencode(given)}" if given else "")


def redirect(address: str, notice: str = "") -> Response:
    """The next page shows the notice, once."""
    response = RedirectResponse(address, 303)
    if notice:
        response.set_cookie(_NOTICE_COOKIE, quote(notice), 30, path=ROOT, httponly=True, samesite="strict")
    return response


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _duration(seconds: float) -> str:
    size, unit = next((each for each in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


def indented(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@cache
def _asset(name: str) -> str:
    """Its address changes with its content, so a browser's copy is never stale."""
    return link(f"/static/{name}", v=sha256((STATIC / name).read_bytes()).hexdigest()[:10])


@cache
def _pages() -> Environment:
    pages = Environment(
        loader=PackageLoader("gateway.web.console", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.policies["json.dumps_kwargs"] = {}  # `tojson` keeps the order of keys
    pages.globals.update(link=link, asset=_asset, kinds=KINDS, views=VIEWS)
    pages.filters.update(counted=counted, duration=_duration, indented=indented, number="{:,}".format)
    return pages
