import asyncio
import json
import threading
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from aiohttp import web

from tests.support.holding import Holding
from tests.support.ports import free_port
from tests.support.waiting import eventually

TWILIO_SID, TWILIO_TOKEN = "AC" + "7" * 32, "9" * 32
TWILIO_MESSAGES = f"/2010-04-01/Accounts/{TWILIO_SID}/Messages.json"


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # lower-case names
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    status: int = 200
    body: bytes | dict = b""
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0
    drop: bool = False  # hang up without an answer


class WebServer(Holding):
    """Receives webhooks on loopback, and stands in for Twilio. It answers 200 unless told otherwise.

    `script(path, 500, Reply(429, headers=...))` sets the next replies and `always(path, reply)` those after them.
    A reply is a status, a `Reply`, or a function from the `Request` to either.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        self._next = defaultdict(list)
        self._always = {TWILIO_MESSAGES: lambda _: Reply(201, {"sid": f"SM{uuid.uuid4().hex}", "status": "queued"})}
        self._thread = None

    @property
    def twilio_settings(self):
        """The `[sms]` table that points here."""
        login = {"account_sid": TWILIO_SID, "auth_token": TWILIO_TOKEN}
        return {"adapter": "twilio", "sender": "+12025550100", "base_url": self.url, **login}

    @property
    def texts(self):
        """The forms that Twilio would have received."""
        return [request.form for request in self.at(TWILIO_MESSAGES)]

    def script(self, path, *replies):
        self._next[path] += replies

    def always(self, path, reply):
        self._always[path] = reply

    def at(self, path):
        return [request for request in self.requests if request.path == path]

    def wait(self, path, count=1, timeout=20):
        """The requests for this path, once there are `count`."""
        eventually(lambda: len(self.at(path)) >= count, timeout, f"{count} requests for {path}")
        return self.at(path)

    def start(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listening)), daemon=True)
        self._thread.start()
        assert listening.wait(10)
        return self

    def stop(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self._thread = None

    close = stop

    async def _serve(self, listening):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port, backlog=1024).start()
        listening.set()
        await self._stopping.wait()
        await runner.cleanup()

    async def _answer(self, incoming):
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(incoming.method, incoming.path, dict(incoming.query), headers, await incoming.content.read())
        self.requests.append(request)
        scripted = self._next[request.path]
        reply = scripted.pop(0) if scripted else self._always.get(request.path, 200)
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, int) else reply
        await asyncio.sleep(reply.delay)
        await self.released()
        if reply.drop and incoming.transport:
            incoming.transport.abort()
        if isinstance(reply.body, dict):
            return web.json_response(reply.body, status=reply.status, headers=reply.headers)
        return web.Response(body=reply.body, status=reply.status, headers=reply.headers)
