"""The connection pool, when each connection is a tunnel through a proxy."""

import ssl
from collections.abc import Sequence
from typing import Any

from aiohttp import ClientConnectorDNSError, ClientRequest, ClientTimeout
from aiohttp.client_proto import ResponseHandler

from channels.outbound.connector import Connector, progress
from channels.outbound.guard import Network, is_allowed
from channels.outbound.proxy import Proxy

_MOST_ADDRESSES = 4


class Tunnels(Connector):
    def __init__(self, tls: ssl.SSLContext, guard: Sequence[Network] | None, concurrency: int, proxy: Proxy) -> None:
        super().__init__(tls, None, concurrency)
        self._guard, self._proxy = guard, proxy

    async def _create_connection(
        self, req: ClientRequest, traces: list[Any], timeout: ClientTimeout
    ) -> ResponseHandler:
        host, port, tls = req.url.raw_host or "", req.port or 0, self._get_ssl_context(req)
        hosts = [host] if self._guard is None else await self._allowed_addresses(req, host, port, self._guard)
        tunnel = await self._proxy.tunnel(hosts, port)
        name = host.rstrip(".") if tls else None
        _, handler = await self._wrap_existing_connection(
            self._factory, sock=tunnel, ssl=tls, server_hostname=name, req=req, timeout=timeout
        )
        return handler

    async def _allowed_addresses(self, req: ClientRequest, host: str, port: int, guard: Sequence[Network]) -> list[str]:
        """The proxy is given an address that the guard has seen, and never a name, whose answer could change."""
        try:
            found = await self._resolve_host(host, port)
        except OSError as error:
            raise ClientConnectorDNSError(req.connection_key, error) from None
        if not (allowed := [each["host"] for each in found if is_allowed(each["host"], guard)]):
            progress.get().refused = True
            raise PermissionError("not a public address")
        return sorted(allowed, key=lambda address: ":" in address)[:_MOST_ADDRESSES]  # many proxies have no IPv6
