"""An HTTP proxy, which is only ever asked for tunnels.

A request that it forwarded would have its name resolved again, past the address guard, and the proxy's own error pages
could not be told from a receiver's answers.
"""

import asyncio
import os
import re
import socket
from collections.abc import Sequence

from aiohappyeyeballs import start_connection
from yarl import URL

from channels.errors import DeliveryError, Kind, tidy
from channels.outbound.urls import split_login

_MAX_REPLY_BYTES = 64 * 1024
_HEAD = re.compile(rb"HTTP/1\.\d (\d{3})\b([^\r\n]*).*?\n\r?\n", re.DOTALL)


class _Unreachable(DeliveryError):
    """The proxy works, and could not connect to that host."""


class Proxy:
    def __init__(self, url: str) -> None:
        written = URL(url, encoded=True)
        place, login = split_login(url)
        self._host, self._port = place.raw_host, place.port
        self.name = f"the proxy {place.host_subcomponent}:{place.port}"
        self._login = f"Proxy-Authorization: {login}\r\n" if login else ""
        self._secrets = [login.removeprefix("Basic ")]
        self._secrets += filter(None, (written.user, written.raw_user, written.password, written.raw_password))

    async def tunnel(self, hosts: Sequence[str], port: int) -> socket.socket:
        """A socket to the first of the hosts that the proxy can reach. Nothing has been sent if it raises."""
        for host in hosts[:-1]:
            try:
                return await self._tunnel_to(host, port)
            except _Unreachable:
                continue
        return await self._tunnel_to(hosts[-1], port)

    async def _tunnel_to(self, host: str, port: int) -> socket.socket:
        loop, target = asyncio.get_running_loop(), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            addresses = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
            connection = await start_connection(addresses, happy_eyeballs_delay=0.25)
            try:
                request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{self._login}\r\n"
                await loop.sock_sendall(connection, request.encode())
                await self._read_consent(connection, target)
            except BaseException:
                connection.close()
                raise
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else type(error).__name__
            cause = "the name was not found in DNS" if isinstance(error, socket.gaierror) else cause
            raise DeliveryError("transient", f"cannot connect to {self.name}: {cause}", provider_fault=True) from None
        return connection

    async def _read_consent(self, connection: socket.socket, target: str) -> None:
        reply = b""
        while not (head := _HEAD.match(reply)):
            more = await asyncio.get_running_loop().sock_recv(connection, _MAX_REPLY_BYTES)
            if not more or len(reply := reply + more) > _MAX_REPLY_BYTES:
                raise DeliveryError("transient", f"{self.name} hung up or did not answer in HTTP", provider_fault=True)
        if 200 <= (status := int(head[1])) < 300:
            return
        said = f"HTTP {status} {tidy(head[2].decode(errors='replace'), self._secrets)}".strip()
        if status >= 500:
            raise _Unreachable("transient", f"{self.name} could not reach {target}: {said}", provider_fault=True)
        # A rule against one host must not hold a caller's webhook for ever, as a wrong login holds everything.
        kind: Kind = "misconfigured" if status in (401, 407) else "transient"
        advice = "check the login in `proxy`" if kind == "misconfigured" else "it must allow CONNECT there"
        raise DeliveryError(kind, f"{self.name} refused a tunnel to {target}: {said}; {advice}", provider_fault=True)
