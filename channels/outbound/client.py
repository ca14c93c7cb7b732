"""One request under one deadline: no redirects, no cookies, a capped reply, and errors that never show the URL."""

import asyncio
import os
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path

import aiohttp
from yarl import URL

from channels.contract import Limits
from channels.errors import DeliveryError, tidy, timed_out
from channels.outbound.connector import Connector, Progress, progress
from channels.outbound.guard import Network
from channels.outbound.proxy import Proxy
from channels.outbound.reply import Reply
from channels.outbound.tunnels import Tunnels
from channels.outbound.urls import split_login

MAX_REPLY_BYTES = 64 * 1024
_MAX_HEADER_BYTES = 32 * 1024  # past this, only the status is read


class Client:
    def __init__(self, limits: Limits, guard: Sequence[Network] | None, ca_file: Path | None) -> None:
        self._limits, self._guard, self._ca_file = limits, guard, ca_file
        self._proxy = Proxy(limits.proxy) if limits.proxy else None
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        repeatable: bool = False,
        deadline: float | None = None,
    ) -> Reply:
        """Return whatever the server answers, or raise `DeliveryError`. `url` is already percent-encoded.

        A `repeatable` request goes out once more if a pooled connection drops under it.
        `deadline`, on the loop's clock, is for a caller that has spent part of its time already.
        """
        session = self._session or self._open()
        deadline = deadline or asyncio.get_running_loop().time() + self._limits.timeout
        (target, login), state, response, content = split_login(url), Progress(), None, b""
        if login:
            headers = {**headers, "Authorization": login}
        progress.set(state)
        try:
            async with asyncio.timeout_at(deadline):
                response = await session.request(method, target, headers=headers, data=body, allow_redirects=False)
                while not response.content.at_eof() and len(content) < MAX_REPLY_BYTES:
                    content += await response.content.read(MAX_REPLY_BYTES - len(content))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # Once the status is known it stands, whatever follows it.
            if response is None:
                if status := state.status:
                    return Reply(status, {}, b"")
                if repeatable and state.reused and isinstance(error, aiohttp.ClientConnectionError):
                    return await self.request(method, url, headers, body, deadline=deadline)
                raise self._failure(error, state, target) from None
        except ValueError:
            raise DeliveryError("permanent", "the URL, or a header, has characters that HTTP lacks") from None
        finally:
            if response is not None:
                response.release()
        return Reply(response.status, response.headers, content)

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        tls = ssl.create_default_context()
        if self._ca_file:
            tls.load_verify_locations(self._ca_file)
        pool = tls, self._guard, self._limits.concurrency
        self._session = aiohttp.ClientSession(
            connector=Tunnels(*pool, self._proxy) if self._proxy else Connector(*pool),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
            headers={"User-Agent": "notification-gateway", "Accept-Encoding": "identity"},
        )
        return self._session

    def _failure(self, error: Exception, state: Progress, target: URL) -> DeliveryError:
        way = f" through {self._proxy.name}" if self._proxy else ""
        place = f"{target.host_port_subcomponent}{way}"
        if state.refused and not state.allowed:
            advice = "add its network to webhook.allow_networks, or name it in webhook.endpoints"
            return DeliveryError("permanent", f"{target.host} is not a public address; to allow it, {advice}")
        if isinstance(error, TimeoutError):
            late = timed_out(self._limits.timeout, handed_over=state.connected)
            return DeliveryError(late.kind, f"{place}: {late.words}", provider_fault=True) if way else late
        if not state.connected:
            return DeliveryError("transient", tidy(f"cannot connect to {place}: {_cause(error)}"), provider_fault=True)
        what = "did not answer in HTTP" if isinstance(error, aiohttp.ClientResponseError) else "closed the connection"
        return DeliveryError("uncertain", f"{place} {what}; the request may have arrived", provider_fault=True)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its TLS certificate is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS failed ({getattr(error.os_error, 'reason', '')})"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the name was not found in DNS"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__
