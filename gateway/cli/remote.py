"""Calling a running gateway: where it is, which key to use, and what its refusals mean."""

import argparse
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from gateway.cli.output import plain
from gateway.common.user_error import UserError

if TYPE_CHECKING:
    import httpx

TIMEOUT = 60


def add_remote_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("which gateway")
    group.add_argument("--url", help="default: GATEWAY_URL, or the listen setting")
    group.add_argument("--key", metavar="SECRET", help="default: GATEWAY_KEY, or a suitable key from the settings")


def path_of(collection: str, id: str) -> str:
    return f"/{collection}/{quote(id, safe='')}"


def is_delivery(id: str) -> bool:
    return bool(re.search(r"-\d+$", id))


def path_of_id(id: str) -> str:
    return path_of("deliveries" if is_delivery(id) else "notifications", id)


class Remote:
    def __init__(self, args: argparse.Namespace, roles: Sequence[str], tenant: str | None = None) -> None:
        """`roles` are those that may do the job, the most suitable first."""
        import httpx

        url, key = _find(args, roles, tenant)
        if key and not (key.isascii() and key.isprintable()):
            raise UserError("The key holds a character that no key has: check how it was pasted.")
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo:
            raise UserError("The gateway's URL must look like https://notify.example.com")
        self._url = url
        self._client = httpx.Client(
            base_url=base,
            headers={"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {}),
            timeout=TIMEOUT,
            trust_env=base.host not in ("127.0.0.1", "::1", "localhost"),  # a proxy cannot reach our loopback
        )

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        return self._call("GET", path, params=query)

    def post(self, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Any:
        from gateway.common import jsoncodec

        try:
            content = None if body is None else jsoncodec.encode(body)
        except UnicodeEncodeError:
            raise UserError("An argument is not UTF-8 text.") from None
        return self._call("POST", path, content=content, headers=headers)

    def _call(self, method: str, path: str, **request: Any) -> Any:
        import httpx

        try:
            reply = self._client.request(method, path, **request)
        except httpx.ConnectError as error:
            raise UserError(f"cannot reach {self._url}: {error}. Is the gateway running there?") from None
        except httpx.HTTPError as error:
            raise Unanswered(f"no answer from {self._url}: {str(error) or type(error).__name__}") from None
        if reply.status_code == 204:
            return {}
        try:
            body = reply.json()
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise Unanswered(f"{self._url} answered {reply.status_code}, and not as a gateway would.")
        if not reply.is_success:
            raise (Unanswered if reply.is_server_error else UserError)(_describe(reply, body))
        return body


class Unanswered(UserError):
    """The request may or may not have taken effect."""


def _find(args: argparse.Namespace, roles: Sequence[str], tenant: str | None) -> tuple[str, str | None]:
    url, key = args.url or os.environ.get("GATEWAY_URL"), args.key or os.environ.get("GATEWAY_KEY")
    if not (url and key):
        from gateway.settings import client_variable, load_access

        access = load_access()
        url = url or client_variable("url") or access.listen.local_url
        key = key or client_variable("key")
        # A key from the local settings goes only to the local gateway, never to whatever URL was typed.
        if not key and url.rstrip("/") == access.listen.local_url:
            able = [each for name, each in access.keys.items() if not tenant or each.caller(name).sees(tenant)]
            suitable = (each for role in roles for each in able or access.keys.values() if each.role == role)
            key = next((each.secret.get_secret_value() for each in suitable), None)
    return url.strip(), key and key.strip()


def _describe(reply: "httpx.Response", problem: Mapping[str, Any]) -> str:
    detail = plain(problem.get("detail") or problem.get("title") or reply.reason_phrase)
    lines = [f"{detail} (HTTP {reply.status_code})"]
    faults = [(plain(error.get("pointer")), plain(error.get("detail"))) for error in problem.get("errors") or ()]
    lines += [f"  {pointer}: {cause}" for pointer, cause in faults if cause not in detail]
    if reply.status_code == 401:
        lines.append("Give a key with --key or GATEWAY_KEY.")
    return "\n".join(lines)
