import base64
import json
import subprocess
import uuid

import httpx

from tests.support.hosts import LOOPBACK
from tests.support.mail import MailServer
from tests.support.ports import free_port
from tests.support.processes import GATEWAY, Process, environment
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually
from tests.support.web import WebServer

_GRANTS = {
    "shop": {"tenant": "shop"},
    "other": {"tenant": "other"},
    "platform": {"tenants": ["*"]},
    "agency": {"tenants": ["acme", "globex"]},
    "admin": {"role": "admin"},
    "read": {"role": "read"},
    "metrics": {"role": "metrics"},
}
KEYS = {name: f"secret-of-the-{name}-key-for-tests" for name in _GRANTS}
WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"the signing secret for all tests").decode()
OPEN = {"scheduled", "queued", "retrying"}
# Every deployment starts with this template, `message`: one parameter, `text`, on all three channels.
MESSAGE = {
    "notification.toml": 'channels = ["email", "sms", "webhook"]\n\n[parameters]\ntext = { type = "string" }\n',
    "email.subject.txt": "A message",
    "email.html": "<p>{{ text }}</p>",
    "email.txt": "{{ text }}",
    "sms.txt": "{{ text }}",
}


def auth(key):
    """Headers for one of `KEYS`: shop, other, platform, agency, admin, read or metrics."""
    return {"authorization": f"Bearer {KEYS[key]}"}


def new_address():
    return f"{uuid.uuid4().hex[:12]}@example.com"


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(_assignments(value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def _assignments(table):
    return [f"{json.dumps(key)} = {as_toml(value)}" for key, value in table.items() if value is not None]


class Deployment:
    """A gateway in a folder, in the production edition, with its own Redis and providers.

    Change `settings` (None removes a key), `env` and the templates, then call `start()`, or `start_api()`,
    `start_worker()` or `serve()` for one process. Each returns once it is up, and starts Redis if that is needed.
    `client` calls the API with the `shop` key.
    """

    def __init__(self, folder):
        self.folder, self.env, self.processes = folder, {}, {}
        self.redis, self.mail, self.web = RedisServer(folder), MailServer().start(), WebServer().start()
        listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{listen}"
        self.client = httpx.Client(base_url=self.url, headers=auth("shop"), timeout=30, trust_env=False)
        webhook = {"adapter": "http", "secret": WEBHOOK_SECRET, "allow_networks": ["127.0.0.0/8"]}
        channels = {"email": self.mail.settings, "sms": self.web.twilio_settings, "webhook": webhook}
        self.settings = {
            "listen": listen,
            "redis_url": self.redis.url,
            "keys": {name: {"secret": KEYS[name], **grant} for name, grant in _GRANTS.items()},
            **{name: table | {"retry_delays": [0.2, 0.2, 0.2]} for name, table in channels.items()},
        }
        self.write_template("message", MESSAGE)

    def write_template(self, code, files):
        for name, text in files.items():
            path = self.folder / "templates" / code / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")

    def write_settings(self):
        draft = self.folder / "gateway.toml.new"  # a process that is starting must not read half of it
        draft.write_text("\n".join(_assignments(self.settings)) + "\n", "utf-8")
        draft.replace(self.folder / "gateway.toml")

    def start(self):
        """Redis, a worker and an API: `processes["worker"]` and `processes["api"]`."""
        self.start_worker(wait=False)
        self.start_api()
        return self

    def start_api(self, name="api"):
        """Any but the first gets a port of its own; see its `url`."""
        listen = self.settings["listen"] if name == "api" else f"127.0.0.1:{free_port()}"
        return self._wait_until_up(self._spawn(name, "api", listen=listen))

    def start_worker(self, name="worker", *arguments, wait=True, host=LOOPBACK):
        """Its probes and metrics are at its `url`."""
        process = self._spawn(name, "worker", *arguments, listen=f"{host.address}:{free_port()}", host=host)
        return self._wait_until_up(process) if wait else process

    def serve(self, *arguments, command="serve"):
        """With `settings["redis_url"] = None` it runs its private Redis. `command` may be "dev"."""
        return self._wait_until_up(self._spawn(command, command, *arguments, listen=self.settings["listen"]))

    def reload(self, *names):
        """Write the settings, and have these processes read them: by default, all."""
        self.write_settings()
        for name in names or self.processes:
            self.processes[name].reload()

    def run(self, *arguments, input=""):
        """Run a gateway command to its end. The result has `returncode`, `stdout` and `stderr`."""
        self.write_settings()
        options = {"cwd": self.folder, "env": environment(self.env), "capture_output": True, "text": True}
        return subprocess.run([*GATEWAY, *arguments], input=input, timeout=60, check=False, **options)

    def post(self, to=None, text="Hello", headers=None, **fields):
        """POST /notify, for the `message` template unless `code` and `parameters` say otherwise."""
        request = {"code": "message", "parameters": {"text": text}} | ({"to": to} if to else {}) | fields
        return self.client.post("/notify", json=request, headers=headers)

    def notify(self, *args, **kwargs):
        """As `post`, but it must be accepted. Returns the notification's id."""
        reply = self.post(*args, **kwargs)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def deliveries(self, id):
        return self.client.get(f"/notifications/{id}", headers=auth("admin")).raise_for_status().json()["deliveries"]

    def settled(self, id, timeout=20):
        """The notification's deliveries, in order, once none of them is open."""

        def closed():
            deliveries = self.deliveries(id)
            return all(delivery["status"] not in OPEN for delivery in deliveries) and deliveries

        return eventually(closed, timeout, f"{id} to settle")

    def logs(self):
        return "".join(f"--- {name}\n{process.log}" for name, process in self.processes.items())

    def close(self):
        for process in self.processes.values():
            process.kill()
        self.client.close()
        self.redis.close()
        self.mail.stop()
        self.web.stop()

    def _spawn(self, name, *arguments, listen, host=LOOPBACK):
        assert name not in self.processes or not self.processes[name].running, f"{name} is already running"
        self.write_settings()
        if self.settings.get("redis_url") == self.redis.url and self.redis.popen is None:
            self.redis.start()
        process = Process(name, [*GATEWAY, *arguments, "--listen", listen], self.folder, dict(self.env), host)
        process.url = f"http://{listen}"
        self.processes[name] = process
        return process.start()

    def _wait_until_up(self, process):
        eventually(lambda: not process.running or self.client.get(f"{process.url}/healthz"), 60, process.name)
        assert process.running, process.log
        return process
