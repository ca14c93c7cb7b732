"""One HTTP connection, within limits: uvicorn and httptools bound neither a request's headers nor its time."""

import asyncio
from collections.abc import Callable
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from gateway.model import limits
from gateway.model.problems import Refused
from gateway.web.lobby import Lobby
from gateway.web.wire import problem_reply

# The parser cannot be stopped part-way, so it is fed in slices and the limits are checked between them.
_SLICE = 8 * 1024
_MOST_CHUNKS_IN_A_SLICE = 32
# Roughly what Python keeps for each, beyond its bytes on the wire.
_HEADER_COST, _REQUEST_COST = 128, 4096
_MOST_UNREAD = 384 * 1024  # of a body, before uvicorn stops reading: its own mark, and one read more


class _OneWrite:
    """Holds a reply's head until its body comes. Apart, they cost two system calls and wake the caller twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.close, self.is_closing = transport.close, transport.is_closing
        self._write, self._head = transport.write, b""
        self.awaits_head = True

    def write(self, data: bytes) -> None:
        if self.awaits_head and not data.startswith(STATUS_LINE[100]):
            self._head, self.awaits_head = data, False
        else:
            self._write(self._head + data)
            self._head = b""


class Connection(HttpToolsProtocol):
    def __init__(
        self, lobby: Lobby, keyed_lobby: Lobby, key_name: Callable[[bytes], str | None], **options: Any
    ) -> None:
        super().__init__(**options)
        self._lobby, self._keyed_lobby, self._key_name, self._app = lobby, keyed_lobby, key_name, self.app
        self._key: str | None = None  # whose it is, once that has mattered
        self._pipelined: RequestResponseCycle | None = None  # under way, though `cycle` is a later one
        self._patience: float = limits.IDLE_SECONDS  # how much longer we wait for the caller
        self._in_body = self._deaf = False
        self._header_bytes = 0  # since the last thing that ended; trailers and chunks' extensions count too
        self._held = self._chunks = self._discarded = self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._one_write: Any = _OneWrite(transport)
        self._lobby.hold(self, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._held = 0
        self._lobby.leave(self)
        self._keyed_lobby.leave(self)
        if self._pipelined:
            self._pipelined.disconnected = True  # or it would write to a closed transport
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        size = len(data)
        if size <= _SLICE and not self._header_bytes:
            self._feed(data)
        else:
            start = 0
            while start < size and not self._deaf:
                end = start + min(_SLICE, limits.MAX_HEADER_BYTES - self._header_bytes)
                self._feed(data[start:end])
                start = end
        if self._in_body or self._header_bytes or self.pipeline or size > _SLICE:
            self._hold(0 if self._discarded or self._deaf else size)

    def _feed(self, piece: bytes) -> None:
        if self._deaf:
            return
        if not (self._header_bytes or self._in_body):
            self._patience = limits.HEADER_SECONDS
        self._header_bytes += len(piece)
        self._chunks = 0
        try:
            self.parser.feed_data(piece)
        except HttpParserUpgrade as offer:
            self._decline_upgrade(piece[offer.args[0] :])
        except HttpParserError:
            self._hang_up(Refused(400, "this is not an HTTP/1.1 request"))
        if self._header_bytes or self._chunks > _MOST_CHUNKS_IN_A_SLICE:
            self._check_slice()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default. The parser then skips the body, so it reads the request again."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._hang_up(Refused(400, "this is not a proxy"))
        headers = b"".join(b"%b:%b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser, self._header_bytes = HttpRequestParser(self), 0
        self.data_received(b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, headers, rest))

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if len(self.headers) > limits.MAX_HEADERS:
            self._check_slice()
        elif len(self.pipeline) >= limits.MAX_PIPELINED:
            self._hang_up()  # HTTP has the caller repeat those that were not answered
        if not self._deaf:
            earlier = self.cycle
            HttpToolsProtocol.on_headers_complete(self)
            if len(self.pipeline) == 1:
                self._pipelined = earlier
            if self.scope["method"] != "HEAD":  # whose reply has no body to wait for
                self.cycle.transport = self._one_write
            self._header_bytes, self._in_body, self._patience = 0, True, limits.STALL_SECONDS

    def on_body(self, body: bytes) -> None:
        if self._deaf:
            return
        self._header_bytes = 0
        self._chunks += 1
        if self._patience < limits.STALL_SECONDS:
            self._patience = min(self._patience + len(body) / limits.SLOWEST_BYTES_A_SECOND, limits.STALL_SECONDS)
        if self.cycle.response_complete:
            # Most clients read a refusal only once they have sent everything.
            self._discarded += len(body)
            if self._discarded > limits.MAX_REQUEST_BYTES:
                self._hang_up()
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        if not (self._deaf or self.parser.should_upgrade()):
            self._header_bytes = self._discarded = 0
            self._in_body, self._patience = False, limits.IDLE_SECONDS
            HttpToolsProtocol.on_message_complete(self)

    def on_response_complete(self) -> None:
        self._one_write.awaits_head, self._pipelined = True, None
        if self._held:
            self._arrive_anew()
        # As uvicorn's, less the timer that it sets for every request: `tick` closes idle connections.
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._pipelined = self.pipeline.pop()[0]
                self._start_asgi_task(self._pipelined, self.app)

    def pause_writing(self) -> None:
        super().pause_writing()
        self.app = self._once_read
        self._hold(0)

    def resume_writing(self) -> None:
        super().resume_writing()
        self.app = self._app
        self._hold(0)

    async def _once_read(self, *request: Any) -> None:
        """A request does not start, and so makes no second reply, until the caller has read the last."""
        await self.flow.drain()
        if not self.transport.is_closing():
            await self._app(*request)

    def _arrive_anew(self) -> None:
        if not (self.pipeline or self._header_bytes):
            self._held = 0
            self._lobby.leave(self)
            self._keyed_lobby.leave(self)
            self._hold(0)

    def tick(self) -> None:
        """Once a second. Counting these, not the clock, spares the hot path a timer and forgives our own delays."""
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent != before:
            self._hold(0)
        if self._unsent:
            self._patience = self._patience - 1 if self._unsent == before else limits.IDLE_SECONDS
            if self._patience < 0:
                self.transport.abort()
        elif self._is_callers_turn():
            self._patience -= 1
            if self._patience < 0:
                self._hang_up(self._too_slow())

    def make_way(self) -> None:
        if not self._key and self._current_key():
            self._hold(0)  # among those who have a key
        elif self.transport.get_write_buffer_size() or self.pipeline:
            self.transport.abort()
        elif self._in_body or self._header_bytes:
            self._hang_up(Refused(503, "too many requests are unfinished, and this one was the oldest"))
            self.transport.close()
        elif self._key:
            self.shutdown()  # once it has its answer
        else:
            self.transport.close()

    def _is_callers_turn(self) -> bool:
        if self._in_body:
            return not (self.flow.read_paused or self.cycle.waiting_for_100_continue or self.pipeline)
        return self.cycle is None or self.cycle.response_complete

    def _too_slow(self) -> Refused | None:
        if self._in_body:
            pace = f"stopped for {limits.STALL_SECONDS} seconds, or fell below {limits.SLOWEST_BYTES_A_SECOND} bytes"
            return Refused(408, f"the body {pace} a second")
        return Refused(408, f"the headers took over {limits.HEADER_SECONDS} seconds") if self._header_bytes else None

    def _check_slice(self) -> None:
        if self._header_bytes >= limits.MAX_HEADER_BYTES:
            self._hang_up(Refused(431, f"the URL and headers are larger than {limits.MAX_HEADER_BYTES:,} bytes"))
        elif len(self.headers or ()) > limits.MAX_HEADERS:
            self._hang_up(Refused(431, f"there are more than {limits.MAX_HEADERS} headers"))
        elif self._chunks > _MOST_CHUNKS_IN_A_SLICE and (self._discarded or not self._current_key()):
            self._hang_up(Refused(400, "the body's chunks are too small"))  # each costs far more to read than to send

    def _current_key(self) -> str | None:
        """That of the latest request, or the one before while its headers come. Never asked on the hot path."""
        headers = self.cycle.scope["headers"] if self.cycle else ()
        return self._key_name(next((value for name, value in headers if name == b"authorization"), b""))

    def _hold(self, size: int) -> None:
        self._held += size
        self._key = self._current_key()
        kept = (len(self.headers or ()) * _HEADER_COST + _REQUEST_COST) * (1 + len(self.pipeline))
        kept += self.transport.get_write_buffer_size()
        if self._key:
            self._lobby.leave(self)
            # What a route has read of a body is counted in `Uploads`.
            held = self._held if self.pipeline else min(self._held, _MOST_UNREAD)
            self._keyed_lobby.hold(self, held + kept, self._key)
        else:
            self._keyed_lobby.leave(self)
            self._lobby.hold(self, self._held + kept)

    def _hang_up(self, refusal: Refused | None = None) -> None:
        """Takes no more input. Earlier requests are still answered, and the refusal is sent if it is next in line."""
        if self._deaf:
            return
        self._deaf, cycle = True, self.cycle
        if cycle and not cycle.response_complete:
            if not self._in_body:
                cycle.keep_alive = False
                return
            cycle.disconnected = True
        if refusal and not (self._in_body and (cycle.response_started or self.pipeline)):
            reply = problem_reply(refusal, {"connection": "close"})
            headers = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[refusal.status], headers, bytes(reply.body)))
        self.transport.close()
