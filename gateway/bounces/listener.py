"""An SMTP server that takes reports about our own mail. It has no way to pass anything on."""

import asyncio
import logging
import socket
from collections import Counter
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope, Session, syntax

from gateway.bounces.desk import MOST_READ, Desk, log_failure
from gateway.settings import LiveSettings

MOST_BYTES = 64 * 2**20  # some servers return the whole mail, with its attachments
MOST_CONNECTIONS, MOST_FROM_ONE_HOST = 100, 25
IDLE_SECONDS, SESSION_SECONDS = 60, 300
_MOST_COMMANDS = {"MAIL": 100, "RCPT": 100, "DATA": 100, "RSET": 100, "*": 10}
# A feedback loop writes to an address that was registered with it, not to the envelope sender.
_FOR_COMPLAINTS = ("abuse", "complaints", "fbl")
_END = b"\r\n.\r\n"


async def listen(live: LiveSettings, desk: Desk, listener: socket.socket) -> None:
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)  # aiosmtpd logs addresses, and whatever strangers type
    handler, loop = _Handler(live, desk), asyncio.get_running_loop()
    hosts: Counter[str] = Counter()
    server = await loop.create_server(lambda: _Door(handler, hosts), sock=listener)
    try:
        await asyncio.Event().wait()
    finally:
        server.close()  # a mail that has had no 250 is sent again


class _Handler:
    def __init__(self, live: LiveSettings, desk: Desk) -> None:
        self.live, self._desk = live, desk

    async def handle_RCPT(self, _: SMTP, session: Session, envelope: Envelope, address: str, options: Any) -> str:
        name, _at, domain = address.lower().rpartition("@")
        is_for_complaints = name in _FOR_COMPLAINTS and domain in self.live.current.bounce_domains
        # A signed address is ours at any domain, since `bounce_domain` may have changed. Nothing is ever relayed.
        if not (is_for_complaints or await self._desk.token_in(name.encode(errors="replace"))):
            return "550 5.1.1 No such recipient"
        if envelope.rcpt_tos:
            return "452 4.5.3 One recipient at a time"
        envelope.rcpt_tos.append(address)
        return "250 2.1.5 OK"

    async def take(self, mail: bytes, recipient: str) -> str:
        if await self._desk.take(mail, recipient) == "not_ours":
            return "550 5.7.1 This address takes only reports about our own mail"
        return "250 2.0.0 OK"

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd would answer 500, and the report would be lost."""
        if not isinstance(error, OSError | EOFError):  # those are hang-ups
            log_failure(error)
        return "451 4.3.0 It cannot be stored just now; try again later"


class _Door(asyncio.Protocol):
    """Turns away a connection too many, before a session is built for it."""

    def __init__(self, handler: _Handler, hosts: Counter[str]) -> None:
        self._handler, self._hosts = handler, hosts
        self._session: _Session | None = None

    def connection_made(self, transport: Any) -> None:
        self._host = (transport.get_extra_info("peername") or ("",))[0]
        if self._hosts.total() >= MOST_CONNECTIONS or self._hosts[self._host] >= MOST_FROM_ONE_HOST:
            transport.write(b"421 4.3.2 Too many connections; try again later\r\n")
            transport.close()
            return
        self._hosts[self._host] += 1
        self._transport, self._room = transport, 2 * MOST_BYTES
        self._deadline = asyncio.get_running_loop().call_later(SESSION_SECONDS, transport.abort)
        self._session = _Session(self._handler)
        self._session.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._session:
            self._room -= len(data)
            self._session.data_received(data)
            if self._room < 0:
                self._transport.abort()

    def pause_writing(self) -> None:
        self._transport.abort()  # it does not read our replies

    def connection_lost(self, error: Exception | None) -> None:
        if self._session:
            self._hosts -= Counter([self._host])
            self._deadline.cancel()
            self._session.connection_lost(error)


class _Session(SMTP):
    def __init__(self, handler: _Handler) -> None:
        self._handler = handler
        super().__init__(
            handler,
            hostname=min(handler.live.current.bounce_domains, default="localhost"),
            ident="ESMTP",
            data_size_limit=MOST_BYTES,
            enable_SMTPUTF8=True,
            timeout=IDLE_SECONDS,
            command_call_limit=_MOST_COMMANDS,
            loop=asyncio.get_running_loop(),
        )

    @syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        """aiosmtpd's own keeps the whole mail, takes a step for each line, and refuses a mail for one long line."""
        await self.push(await self._take_mail())

    async def _take_mail(self) -> str:
        if not (self.envelope and self.envelope.rcpt_tos):
            return "503 5.5.1 RCPT comes first"
        recipient, self.envelope = self.envelope.rcpt_tos[0], Envelope()
        self._reader.feed_data(b"\r\n")  # so that an empty mail ends as any other does
        await self.push("354 End it with a dot on a line of its own")
        start, size = await self._read_mail()
        if size > MOST_BYTES:
            return "552 5.3.4 It is too large"
        mail = start.removesuffix(b".\r\n").replace(b"\r\n.", b"\r\n").removeprefix(b"\r\n")
        # Shielded, since each hang-up in the middle would otherwise cost a new parser process.
        return await asyncio.shield(self._handler.take(mail, recipient))

    async def _read_mail(self) -> tuple[bytes, int]:
        """Its start, and the size of the whole."""
        start, size, has_ended = bytearray(), 0, False
        while not has_ended:
            try:
                piece, has_ended = await self._reader.readuntil(_END), True
            except asyncio.LimitOverrunError as overrun:
                piece = await self._reader.readexactly(overrun.consumed)
                self._reset_timeout()
            start += piece[: MOST_READ - len(start)]
            size += len(piece)
        return bytes(start), size
