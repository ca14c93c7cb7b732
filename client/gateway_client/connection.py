"""Talking to one gateway: its URL, the tenants' keys, and safe retries."""

import asyncio
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode
from uuid import uuid4

import httpx

from gateway_client.directory import DirectoryChange, RecipientDelete, change_body, recipient_path
from gateway_client.errors import Unauthorized, Unavailable
from gateway_client.message import DEFAULT_TENANT, NotificationMessage, request_body, with_tenant
from gateway_client.replies import read_reply

T = TypeVar("T")

Keys = str | Mapping[str, str] | None

_ANY_TENANT = "*"
_TENANT_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 5.0


class Connection(ABC):
    def __init__(self, url: str, keys: Keys, retries: int) -> None:
        self.url = _checked_url(url)
        self._keyless = keys is None
        by_tenant = {DEFAULT_TENANT: keys, _ANY_TENANT: keys} if isinstance(keys, str) else keys or {}
        self._own_keys = {name: _checked_key(name, key) for name, key in by_tenant.items()}
        self._shared_key = self._own_keys.pop(_ANY_TENANT, None)
        self._retries = retries

    @abstractmethod
    async def _send(self, method: str, url: str, headers: httpx.Headers, body: bytes | None) -> httpx.Response: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    def names(self, tenant: str) -> bool:
        """Whether requests must name this tenant. A key of its own says it all, and may know it by another name."""
        if self._keyless:
            return tenant != DEFAULT_TENANT and bool(_TENANT_ID.fullmatch(tenant))
        return tenant not in self._own_keys

    def shares_key(self, tenant: str) -> bool:
        """Whether it goes by name under the key that serves many."""
        has_key = self._keyless or self._shared_key is not None
        return has_key and self.names(tenant) and bool(_TENANT_ID.fullmatch(tenant))

    def path_for(self, tenant: str, path: str, **query: object) -> str:
        """For the routes that take their tenant from the query."""
        if self.names(tenant):
            query["tenant"] = tenant
        return f"{path}?{urlencode(query)}" if query else path

    async def publish(self, message: NotificationMessage) -> str:
        key = message.idempotency_key or str(uuid4())
        body = request_body(message, key)
        if self.names(message.tenant):
            body = with_tenant(body, message.tenant)
        try:
            return await self._with_retries(lambda: self.request(message.tenant, "POST", "/notify", body), "id", str)
        except Unavailable as error:
            error.idempotency_key = key
            raise

    async def update_directory(self, change: DirectoryChange) -> None:
        body = change_body(change)
        await self._with_retries(lambda: self._request_change(change, body), "applied", bool)

    async def topics(self, tenant: str) -> set[str]:
        path = self.path_for(tenant, "/templates")
        templates: list[Any] = await self._with_retries(lambda: self.request(tenant, "GET", path), "templates", list)
        return {topic for template in templates for topic in template["topics"]}

    async def request(
        self, tenant: str, method: str, path: str, body: bytes | None = None, content_type: str = "application/json"
    ) -> httpx.Response:
        """One attempt. Where `names(tenant)`, the path or the body must name it."""
        headers = httpx.Headers({"content-type": content_type})
        if not self._keyless:
            headers["authorization"] = f"Bearer {self._key_for(tenant)}"
        try:
            return await self._send(method, self.url + path, headers, body)
        except httpx.RequestError as error:
            raise Unavailable(f"No answer from {self.url}: {error!r}") from error

    async def request_delete(self, tenant: str, recipient_id: str, version: int) -> httpx.Response:
        path = self.path_for(tenant, recipient_path(recipient_id), version=version)
        return await self.request(tenant, "DELETE", path)

    async def _request_change(self, change: DirectoryChange, body: bytes) -> httpx.Response:
        if isinstance(change, RecipientDelete):
            return await self.request_delete(change.tenant, change.id, change.version)
        return await self.request(change.tenant, "PUT", self.path_for(change.tenant, recipient_path(change.id)), body)

    def _key_for(self, tenant: str) -> str:
        if tenant in self._own_keys:
            return self._own_keys[tenant]
        if self._shared_key is None:
            raise Unauthorized(f"There is no key for the tenant {tenant!r}")
        if not _TENANT_ID.fullmatch(tenant):
            raise Unauthorized(
                f"There is no key for the tenant {tenant!r}, and a shared key can name only a tenant of "
                "1 to 64 letters, digits, dots, hyphens or underscores"
            )
        return self._shared_key

    async def _with_retries(self, attempt: Callable[[], Awaitable[httpx.Response]], field: str, shape: type[T]) -> T:
        retries = 0
        while True:
            try:
                return read_reply(await attempt(), field, shape)
            except Unavailable as error:
                if retries >= self._retries or error.retry_after > _LONGEST_WAIT:
                    raise
                await self._sleep(max(error.retry_after, backoff(retries, _FIRST_WAIT, _LONGEST_WAIT)))
                retries += 1


class BlockingConnection(Connection):
    def __init__(self, url: str, keys: Keys, retries: int, client: httpx.Client) -> None:
        super().__init__(url, keys, retries)
        self.client = client

    async def _send(self, method: str, url: str, headers: httpx.Headers, body: bytes | None) -> httpx.Response:
        return self.client.request(method, url, headers=headers, content=body)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251 (see blocking.py)


class AsyncConnection(Connection):
    def __init__(self, url: str, keys: Keys, retries: int, client: httpx.AsyncClient) -> None:
        super().__init__(url, keys, retries)
        self.client = client

    async def _send(self, method: str, url: str, headers: httpx.Headers, body: bytes | None) -> httpx.Response:
        return await self.client.request(method, url, headers=headers, content=body)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def backoff(failures: int, first: float, longest: float) -> float:
    return min(longest, first * 2.0 ** min(failures, 30)) * random.uniform(0.5, 1)


def _checked_url(url: str) -> str:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query or parsed.fragment:
        raise ValueError("The gateway's URL must look like https://host[:port][/path], with no password or query")
    return str(parsed).rstrip("/")


def _checked_key(tenant: str, key: object) -> str:
    # Checked here because the HTTP library's own error for a bad header quotes it.
    if not (isinstance(key, str) and (key := key.strip()) and key.isascii() and key.isprintable()):
        raise ValueError(f"The key for the tenant {tenant!r} must be one line of ASCII text, and not empty")
    return key
