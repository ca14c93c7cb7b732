"""Mail and HTTP servers that note what they take, and misbehave. They do the least that the protocol allows."""

import asyncio
import contextlib
import re
from collections import Counter, defaultdict

from tests.support import free_port

REJECTED_EVERY = 199  # one notification in so many has a recipient who does not exist
_NUMBER = re.compile(rb"chaos-(\d+)-")


class Provider:
    """While `mood` is set, it treats every message so. Otherwise it refuses or drops one in 500."""

    def __init__(self, name, host, chance):
        self.name, self.host, self.port, self.mood, self._chance = name, host, free_port(), None, chance
        self.rejected = set()
        self.taken = defaultdict(list)  # by a notification's number: the mark that each copy carried
        self.unanswered = Counter()  # and how many of those it took without saying so
        self._talks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, self.host.address, self.port, backlog=1024)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for talk in self._talks:
            talk.cancel()

    async def _serve(self, reader, writer):
        self._talks.add(task := asyncio.current_task())
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self.talk(reader, writer)
        self._talks.discard(task)
        writer.transport.abort()

    async def judge(self, message, mark, reader):
        """Returns "take", "refuse" or "reject"; or takes the message and ends the connection without an answer."""
        number = int(_NUMBER.search(message)[1])
        mood = self.mood or (self._chance.random() < 0.002 and self._chance.choice(("refuse", "drop")))
        if mood == "refuse":
            return "refuse"
        if number % REJECTED_EVERY == 0:
            self.rejected.add(number)
            return "reject"
        self.taken[number].append(mark and mark[1])
        self.unanswered[number] += bool(mood)
        if mood == "stall":
            await reader.read()  # until the gateway gives up
        if mood:
            raise ConnectionAbortedError
        return "take"


class MailProvider(Provider):
    async def talk(self, reader, writer):
        replies = {
            "take": b"250 Stored\r\n",
            "refuse": b"451 4.3.0 Try later\r\n",
            "reject": b"550 5.1.1 No such user\r\n",
        }
        writer.write(b"220 mail.test\r\n")
        while line := await reader.readline():
            if line.startswith(b"DATA"):
                writer.write(b"354 Go on\r\n")
                mail = await reader.readuntil(b"\r\n.\r\n")
                writer.write(replies[await self.judge(mail, re.search(rb"(?i)message-id:\s+(\S+)", mail), reader)])
            else:
                writer.write(b"250 OK\r\n")


class WebProvider(Provider):
    """Receives webhooks, or stands in for Twilio."""

    async def talk(self, reader, writer):
        replies = {
            "take": (201, b'{"sid": "SM1", "status": "queued"}'),
            "refuse": (503, b"{}"),
            "reject": (410, b"{}"),
            "reject text": (400, b'{"code": 21211, "message": "Not a valid phone number"}'),
        }
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            verdict = await self.judge(body, re.search(rb"(?i)webhook-id: (\S+)", head), reader)
            status, reply = replies["reject text" if verdict == "reject" and b"Messages.json" in head else verdict]
            writer.write(b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n\r\n%s" % (status, len(reply), reply))
