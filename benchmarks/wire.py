"""The callers and the receivers. They share one event loop, and so one clock, and do as little as they can."""

import asyncio
import contextlib
import re
import statistics
import time
from dataclasses import dataclass

import httptools

REFERENCE = re.compile(rb"REF(\d{8})")


@dataclass
class Figures:
    per_second: float
    p50_ms: float
    p99_ms: float
    missing: int
    repeated: int


class Arrivals:
    def __init__(self):
        self.answer_after = 0
        self.reset()

    def reset(self):
        self.posted, self.arrived, self.repeated = {}, {}, 0

    def note(self, start_of_message, transport, answer):
        if self.answer_after:
            asyncio.get_running_loop().call_later(self.answer_after, self._answer, start_of_message, transport, answer)
        else:
            self._answer(start_of_message, transport, answer)

    def _answer(self, start_of_message, transport, answer):
        if not transport.is_closing():
            transport.write(answer)
            number = int(REFERENCE.search(start_of_message)[1])
            self.repeated += number in self.arrived
            self.arrived.setdefault(number, time.perf_counter())

    async def wait_for(self, count, patience=15):
        """Until that many have come, or none has for `patience` seconds."""
        while len(self.arrived) < count:
            before, give_up = len(self.arrived), time.monotonic() + patience
            while len(self.arrived) == before:
                if time.monotonic() > give_up:
                    return
                await asyncio.sleep(0.02)

    def figures(self):
        waits = statistics.quantiles((1000 * (at - self.posted[n]) for n, at in self.arrived.items()), n=100)
        seconds = max(self.arrived.values()) - min(self.posted.values())
        missing = len(self.posted) - len(self.arrived)
        return Figures(len(self.arrived) / seconds, waits[49], waits[98], missing, self.repeated)


class MailSink(asyncio.Protocol):
    ANSWERS = {  # noqa: RUF012
        b"EHLO": b"250-sink\r\n250-AUTH PLAIN\r\n250 PIPELINING\r\n",
        b"AUTH": b"235 welcome\r\n",
        b"DATA": b"354 ready\r\n",
    }

    def __init__(self, arrivals):
        self.arrivals, self.unread, self.start_of_mail = arrivals, b"", None

    def connection_made(self, transport):
        self.transport = transport
        transport.write(b"220 sink\r\n")

    def data_received(self, data):
        self.unread += data
        answers = []
        while self.unread:
            if self.start_of_mail is not None:
                self.start_of_mail += self.unread[: 2000 - len(self.start_of_mail)]
                if (end := self.unread.find(b"\r\n.\r\n")) < 0:
                    self.unread = self.unread[-4:]
                    break
                self.arrivals.note(self.start_of_mail, self.transport, b"250 taken\r\n")
                self.unread, self.start_of_mail = self.unread[end + 5 :], None
            elif b"\n" in self.unread:
                command, self.unread = self.unread.split(b"\n", 1)
                verb = command[:4].upper()
                answers.append(self.ANSWERS.get(verb, b"250 fine\r\n"))
                self.start_of_mail = b"" if verb == b"DATA" else None
            else:
                break
        self.transport.writelines(answers)


class WebSink(asyncio.Protocol):
    """Answers as Twilio, Postmark and Resend would, which also suits a webhook."""

    IDS = b'{"sid":"SM1","MessageID":"1","id":"1"}'
    ANSWER = b"HTTP/1.1 201 Created\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(IDS), IDS)

    def __init__(self, arrivals):
        self.arrivals, self.body = arrivals, b""
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def connection_made(self, transport):
        self.transport = transport

    def on_body(self, chunk):
        self.body += chunk

    def on_message_complete(self):
        body, self.body = self.body, b""
        self.arrivals.note(body, self.transport, self.ANSWER)


class _Caller(asyncio.Protocol):
    def __init__(self):
        self.parser = httptools.HttpResponseParser(self)
        self.answered, self.body = None, []

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, chunk):
        self.body.append(chunk)

    def on_message_complete(self):
        self.answered.set_result((self.parser.get_status_code(), b"".join(self.body)))
        self.body.clear()

    def connection_lost(self, error):
        if self.answered and not self.answered.done():
            self.answered.set_exception(ConnectionError("the server closed the connection"))


async def post_all(port, path, key, body_for, numbers, posted, *, callers=64, per_second=None):
    """POST a body for each number: as fast as `callers` connections can, or on a timetable."""
    loop, todo, began = asyncio.get_running_loop(), enumerate(numbers), time.perf_counter()
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n"
    head = f"{head}content-type: application/json\r\ncontent-length: %d\r\n\r\n".encode()

    async def call():
        transport, caller = await loop.create_connection(_Caller, "127.0.0.1", port)
        with contextlib.closing(transport):
            for turn, number in todo:
                body = body_for(number)
                if per_second:
                    await asyncio.sleep(began + turn / per_second - time.perf_counter())
                caller.answered, posted[number] = loop.create_future(), time.perf_counter()
                transport.write(head % len(body) + body)
                status, reply = await caller.answered
                if status >= 300 or b'"title"' in reply:
                    raise RuntimeError(f"a request was refused: {status} {reply[:300]}")

    await asyncio.gather(*(call() for _ in range(callers)))
