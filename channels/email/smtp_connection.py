"""One SMTP connection, from the moment at which it is ready for mail.

aiosmtplib cannot pipeline, and passes over each message three times. So it opens the connection
(see `smtp_login`), and this protocol then takes over the transport.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Literal

Stage = Literal["MAIL", "RCPT", "DATA", "message"]

_MAX_REPLY_BYTES = 32 * 1024
_SECONDS_TO_QUIT = 1


class NegativeReply(Exception):
    """The server said no, or hung up (code 0) before it had the message. Either way it took nothing."""

    def __init__(self, stage: Stage, reply: bytes) -> None:
        self.stage = stage
        self.code = int(reply[:3] or 0)
        self.text = " ".join(line[4:].decode(errors="replace") for line in reply.splitlines())


class Connection(asyncio.Protocol):
    def __init__(self, transport: asyncio.Transport, extensions: Mapping[str, str]) -> None:
        self.extensions = extensions
        self.usable = True
        self.used = False  # has been in the pool, where it may have gone stale
        self.idle_since = 0.0
        self.handed_over = False  # a message is written and not yet answered
        self.on_lost: Callable[[Connection], None] = lambda _: None
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._pipelining = "pipelining" in extensions
        self._needs_reset = False
        self._buffer = b""
        self._replies: list[bytes] = []
        self._expected = 0
        self._waiter: asyncio.Future[None] | None = None
        transport.set_protocol(self)

    async def send(self, sender: str, recipient: str, data: bytes, international: bool) -> bytes:
        """Send `data`, which ends with its dot line. Return the server's acceptance, or nothing if it hung up."""
        if self._needs_reset and not (reply := (await self._ask(b"RSET\r\n", 1))[0]).startswith(b"2"):
            self.abort()
            raise NegativeReply("MAIL", reply)
        self._needs_reset = True
        options = f" SIZE={len(data)}" if "size" in self.extensions else ""
        if international:
            options += " SMTPUTF8 BODY=8BITMIME" if "8bitmime" in self.extensions else " SMTPUTF8"
        commands = f"MAIL FROM:<{sender}>{options}\r\nRCPT TO:<{recipient}>\r\nDATA\r\n".encode()
        mail, rcpt, go_on = await (self._ask(commands, 3) if self._pipelining else self._ask_in_turn(commands))
        if not (mail[:1] == rcpt[:1] == b"2" and go_on[:1] == b"3"):
            if go_on[:1] == b"3":
                self.abort()  # it waits for a message that must not be sent
            if mail[:1] != b"2":
                raise NegativeReply("MAIL", mail)
            raise NegativeReply("RCPT", rcpt) if rcpt[:1] != b"2" else NegativeReply("DATA", go_on)
        if not self.usable:
            raise NegativeReply("DATA", b"")

        self.handed_over = True
        [verdict] = await self._ask(data, 1)
        self.handed_over = False
        if verdict and verdict[:1] != b"2":
            if self._transport.get_write_buffer_size():
                self.abort()  # refused in mid-message
            raise NegativeReply("message", verdict)
        self._needs_reset = False
        return verdict

    def quit(self) -> None:
        """Let the server close first, so that it has stopped counting this connection before we open another."""
        if self.usable and not self._transport.is_closing():
            self._transport.write(b"QUIT\r\n")
            self._loop.call_later(_SECONDS_TO_QUIT, self._transport.abort)
        self.usable = False

    def close(self) -> None:
        self.quit()
        self._transport.close()

    def abort(self) -> None:
        self.usable = False
        self._transport.abort()

    async def _ask(self, commands: bytes, count: int) -> list[bytes]:
        """Return `count` replies; those that never came are empty."""
        replies = self._replies = []
        if self.usable and not self._transport.is_closing():
            self._expected = count
            self._waiter = waiter = self._loop.create_future()
            self._transport.write(commands)
            await waiter
        else:
            self.usable = False
        return replies if len(replies) == count else replies + [b""] * (count - len(replies))

    async def _ask_in_turn(self, commands: bytes) -> list[bytes]:
        replies = [b"", b"", b""]
        for index, command in enumerate(commands.splitlines(keepends=True)):
            [replies[index]] = await self._ask(command, 1)
            if replies[index][:1] != b"2":
                break
        return replies

    def data_received(self, data: bytes) -> None:
        buffer, start, line = self._buffer + data, 0, 0
        while self._expected and (end := buffer.find(b"\n", line) + 1):
            if not buffer[line : line + 3].isdigit():
                return self.abort()
            if buffer[line + 3 : line + 4] != b"-":
                self._replies.append(buffer[start:end])
                self._expected -= 1
                start = end
            line = end
        self._buffer = buffer[start:]
        if not self._expected:
            self._wake()
        # Words that nobody asked for are a goodbye, and would be taken for the next command's reply.
        if len(self._buffer) > _MAX_REPLY_BYTES or (self._buffer and not self._expected and self.usable):
            self.abort()
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        self.usable = False
        self._wake()
        self.on_lost(self)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
