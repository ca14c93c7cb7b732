"""aiohttp's connection pool, with the address guard and a bound on idle connections."""

import re
import resource
import socket
import ssl
from collections import OrderedDict
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from aiohttp import AddrInfoType, ClientRequest, ClientTimeout, TCPConnector
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from channels.outbound.guard import Network, is_allowed

_MAX_IDLE = 2048
_MAX_HEAD_BYTES = 64 * 1024
_FINAL_STATUS = re.compile(rb"\s*(?>HTTP/1\.\d 1\d\d.*?\n\r?\n)*HTTP/1\.\d ([2-5]\d\d)\s", re.DOTALL)


class Progress:
    """How far a request got. aiohttp's exceptions do not say, and it decides what a failure means."""

    refused = False  # the guard refused one of the host's addresses
    allowed = False  # or let one through
    connected = False
    reused = False
    head = b""  # the start of the reply

    @property
    def status(self) -> int | None:
        """For a reply that aiohttp gave up on."""
        return int(found[1]) if (found := _FINAL_STATUS.match(self.head)) else None


progress: ContextVar[Progress] = ContextVar("progress")


class _Handler(ResponseHandler):
    """aiohttp tells the status only once it has all the headers, and likes them."""

    state: Progress | None = None

    def data_received(self, data: bytes) -> None:
        if (state := self.state) and len(state.head) < _MAX_HEAD_BYTES:
            state.head += data
        ResponseHandler.data_received(self, data)


class Connector(TCPConnector):
    def __init__(self, tls: ssl.SSLContext, guard: Sequence[Network] | None, concurrency: int) -> None:
        # The guard sees the very address that is dialled, so neither an IP literal nor a changing DNS answer evades it.
        factory = None if guard is None else partial(_guarded_socket, guard)
        super().__init__(ssl=tls, limit=0, socket_factory=factory)
        self._factory: Any = partial(_Handler, loop=self._loop)
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._max_idle = max(concurrency, min(_MAX_IDLE, open_files // 4))
        self._idle: OrderedDict[_Handler, None] = OrderedDict()

    async def connect(self, req: ClientRequest, traces: list[Any], timeout: ClientTimeout) -> Connection:
        connection = await super().connect(req, traces, timeout)
        state, protocol = progress.get(), connection.protocol
        assert isinstance(protocol, _Handler)
        state.connected, state.head, protocol.state = True, b"", state
        if protocol in self._idle:
            state.reused = True
            del self._idle[protocol]
        connection.add_callback(partial(self._keep_idle, protocol))
        return connection

    def _keep_idle(self, protocol: _Handler) -> None:
        protocol.state = None
        self._idle[protocol] = None
        if len(self._idle) > self._max_idle:
            self._idle.popitem(last=False)[0].abort()


def _guarded_socket(networks: Sequence[Network], target: AddrInfoType) -> socket.socket:
    family, kind, protocol, _, address = target
    if not is_allowed(str(address[0]), networks):
        progress.get().refused = True
        raise PermissionError("not a public address")
    progress.get().allowed = True
    return socket.socket(family, kind, protocol)
