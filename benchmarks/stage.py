"""A scratch folder with its own Redis and receivers, and the systems that can be started on it."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import trustme

from benchmarks.wire import Arrivals, MailSink, WebSink, post_all
from tests.channels.vendors import VENDORS
from tests.support.deployment import as_toml
from tests.support.ports import free_port
from tests.support.processes import GATEWAY, Process, environment
from tests.support.redis_server import RedisServer

HERE = Path(__file__).parent
KEY, OTHER_KEY = "a-key-for-the-benchmark-only", "another-key-for-the-benchmark"
IN_FLIGHT = 256  # for each of Celery's workers; as many as the gateway's reach by themselves
LINES = [{"product": f"Product {n}", "count": n, "amount": f"{n * 7}.50"} for n in range(1, 6)]
PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", HERE.parent / ".venv/peers/bin/python"))
ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


@dataclass
class Workload:
    """`########` in a request stands for its number."""

    channel: str = "email"
    count: int = 20_000
    answer_after: float = 0
    per_second: float | None = None
    hosts: int = 1
    tenants: int = 0  # that take turns at sending, each with a profile; 0 is the key's own, with none
    callers: int = 64
    tls: bool = False
    private_redis: bool = False
    settings: dict = field(default_factory=dict)  # more of them
    email: dict = field(default_factory=dict)  # more of its settings
    vendor: str = ""  # an email adapter in place of smtp
    files: dict = field(default_factory=dict)  # laid over the template; None removes one
    request: dict = field(default_factory=dict)  # more fields


class Stage:
    def __init__(self, workload, stack):
        self.workload, self._stack, self.arrivals = workload, stack, Arrivals()
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.port, self.path = free_port(), "/notify"
        self.redis = RedisServer(self.folder)
        stack.callback(self.redis.close)

    async def open(self):
        context = None
        if self.workload.tls:
            authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            authority.cert_pem.write_to_path(self.folder / "ca.pem")
        self.smtp_port = await self._listen(MailSink, context)
        scheme = "https" if context else "http"
        self.origins = [
            f"{scheme}://127.0.0.1:{await self._listen(WebSink, context)}" for _ in range(self.workload.hosts)
        ]
        self.redis.start()
        self._patterns = [json.dumps(self.request(origin)).encode() for origin in self.origins]

    async def _listen(self, sink, context):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: sink(self.arrivals), "127.0.0.1", 0, backlog=2048, ssl=context)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    def request(self, origin):
        to = {
            "email": {"email": "buyer########@example.com"},
            "sms": {"phone": "+1202555####"},
            "webhook": {"webhook": f"{origin}/receipts"},
        }[self.workload.channel]
        parameters = {"reference": "REF########", "customer": "Renée", "lines": LINES}
        return {"code": "receipt", "parameters": parameters, "to": to} | self.workload.request

    def body(self, number):
        pattern = self._patterns[number % len(self._patterns)].replace(b"########", b"%08d" % number)
        if self.workload.tenants:
            pattern = b'{"tenant": "t%d", %b' % (number % self.workload.tenants, pattern[1:])
        return pattern.replace(b"####", b"%04d" % (number % 10_000), 1) if self.workload.channel == "sms" else pattern

    async def add_tenants(self):
        url = f"http://127.0.0.1:{self.port}/tenants"
        async with aiohttp.ClientSession(headers={"authorization": f"Bearer {KEY}"}, raise_for_status=True) as session:
            for number in range(self.workload.tenants):
                brand = {"colour": f"#{number:06x}", "logo": f"https://t{number}.example.com/logo.png"}
                profile = {"name": f"Tenant {number}", "email_sender": f"hello@t{number}.example.com", "brand": brand}
                (await session.put(f"{url}/t{number}", json=profile)).release()

    async def post(self, numbers, **pace):
        pace = {"callers": self.workload.callers} | pace
        await post_all(self.port, self.path, KEY, self.body, numbers, self.arrivals.posted, **pace)

    async def post_in_batches(self, numbers):
        def batch(start):
            return b'{"notifications":[%s]}' % b",".join(map(self.body, range(start, min(start + 1000, numbers.stop))))

        await post_all(self.port, "/notify/batch", KEY, batch, numbers[::1000], {}, callers=4)

    def spawn(self, *command, **env):
        process = Process(f"process-{free_port()}", command, self.folder, env).start()
        self._stack.callback(process.kill)
        return process

    async def listening(self):
        for _ in range(3000):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            await asyncio.sleep(0.01)
        raise RuntimeError(
            "it did not start:\n" + "".join(log.read_text() for log in self.folder.glob("process-*.log"))
        )

    def configure_gateway(self):
        workload, folder = self.workload, self.folder
        shutil.copytree(HERE / "templates", folder / "templates")
        for name, text in workload.files.items():
            path = folder / "templates/receipt" / name
            path.unlink() if text is None else path.write_text(text, "utf-8")
        both = {"ca_file": "ca.pem"} if workload.tls else {}
        smtp = {"adapter": "smtp", "host": "127.0.0.1", "port": self.smtp_port, "sender": "receipts@example.com"}
        twilio = {"adapter": "twilio", "account_sid": "AC" + "a" * 32, "auth_token": "b" * 32, "sender": "+12025550100"}
        secret = "whsec_" + base64.b64encode(bytes(range(32))).decode()
        settings = {
            "listen": f"127.0.0.1:{self.port}",
            "redis_url": None if workload.private_redis else self.redis.url,
            "keys": {"benchmark": {"secret": KEY, "role": "admin"}, "other": {"secret": OTHER_KEY}},
            "email": smtp | both | {"security": "tls" if workload.tls else "none"} | workload.email,
            "sms": twilio | {"base_url": self.origins[0]},
            "webhook": both | {"adapter": "http", "secret": secret, "allow_networks": ["127.0.0.0/8"]},
        }
        if vendor := VENDORS.get(workload.vendor):
            sink = SimpleNamespace(port=self.smtp_port, url=self.origins[0])
            settings["email"] = {"adapter": vendor.name} | vendor.sending(sink) | vendor.verifying | both
            settings["public_url"] = "https://notify.example.com"
        lines = (f"{name} = {as_toml(value)}\n" for name, value in (settings | workload.settings).items() if value)
        (folder / "gateway.toml").write_text("".join(lines), "utf-8")

    def gateway(self, command="serve"):
        if not (self.folder / "gateway.toml").exists():
            self.configure_gateway()
        return self.spawn(*GATEWAY, command)

    def run_command(self, *arguments):
        subprocess.run([*GATEWAY, *arguments], cwd=self.folder, env=environment(), check=True, capture_output=True)

    def celery(self):
        env = {
            "PYTHONPATH": str(HERE / "peers"),
            "PEER_TEMPLATES": str(HERE / "templates"),
            "PEER_REDIS": self.redis.url,
            "PEER_SMTP_PORT": str(self.smtp_port),
        }
        api = f"uvicorn celery_sender:api --port {self.port} --workers 2 --no-access-log --timeout-keep-alive 60"
        self.spawn(PEERS_PYTHON, "-m", *api.split(), **env)
        worker = f"celery -A celery_sender:broker worker --pool gevent --concurrency {IN_FLIGHT} --loglevel error"
        for name in ("one", "two"):
            quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat", "--hostname", name)
            self.spawn(PEERS_PYTHON, "-m", *worker.split(), *quiet, **env)

    def alertmanager(self):
        """Each alert is a group of its own, sent at once, in a mail of the same size."""
        text = "Thank you, {{ .CommonAnnotations.customer }}: {{ .CommonAnnotations.lines }}"
        clause = next(line for line in (HERE / "templates/receipt/email.html").open() if "Clause" in line)
        mail = {
            "smarthost": f"127.0.0.1:{self.smtp_port}",
            "require_tls": False,
            "from": "receipts@example.com",
            "to": "{{ .CommonLabels.email }}",
            "headers": {"Subject": "Your receipt {{ .CommonLabels.reference }}"},
            "text": text,
            "html": text + clause.replace("{{ clause }}", "1") * 36,
        }
        hook = {"url": f"{self.origins[0]}/receipts", "send_resolved": False}
        receiver = {"email_configs": [mail]} if self.workload.channel == "email" else {"webhook_configs": [hook]}
        route = {"receiver": "sink", "group_by": ["reference"], "group_wait": "0s"}
        (self.folder / "alerts.json").write_text(
            json.dumps({"route": route, "receivers": [{"name": "sink"} | receiver]})
        )
        labels = {"reference": "REF########", "email": "buyer########@example.com"}
        alert = {"labels": labels, "annotations": {"customer": "Renée", "lines": json.dumps(LINES)}}
        self.path, self._patterns = "/api/v2/alerts", [json.dumps([alert]).encode()]
        flags = ("--config.file=alerts.json", "--storage.path=.", "--cluster.listen-address=")
        self.spawn(ALERTMANAGER, *flags, f"--web.listen-address=127.0.0.1:{self.port}")


@contextlib.asynccontextmanager
async def staged(workload):
    with contextlib.ExitStack() as stack:
        stage = Stage(workload, stack)
        await stage.open()
        yield stage


async def deliver(system, workload):
    """Start a system, warm it up, and time the workload from the first POST to the last arrival."""
    async with staged(workload) as stage:
        getattr(stage, system)()
        await stage.listening()
        await stage.add_tenants()
        warm_up = range(max(min(workload.count // 4, 300), workload.hosts))
        await stage.post(warm_up, per_second=len(warm_up) / 2)
        await stage.arrivals.wait_for(len(warm_up))
        stage.arrivals.reset()
        stage.arrivals.answer_after = workload.answer_after
        await stage.post(range(warm_up.stop, warm_up.stop + workload.count), per_second=workload.per_second)
        await stage.arrivals.wait_for(workload.count)
        await asyncio.sleep(0.2)  # for repeats
        return stage.arrivals.figures()
