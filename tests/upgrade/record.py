"""Makes format-1.json, with a `gateway` of the release that wrote format 1: python -m tests.upgrade.record COMMAND"""

import base64
import json
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from tests.api.helpers import from_twilio, template, unsubscribe_link
from tests.support import WEBHOOK_SECRET, Deployment, auth, eventually
from tests.upgrade.stored import FORMAT_1, SETTINGS, dump

FILE = {"filename": "a.bin", "content": base64.b64encode(bytes(range(256))).decode()}
KEYED = {"to": {"email": "keyed@example.com"}, "headers": {"idempotency-key": "k1"}}
EVENT = {"specversion": "1.0", "source": "/shop", "id": "e1", "type": "paid.v1", "data": {"text": "Paid"}}
STOPPED = "+12025550199"


def configure(gateway):
    gateway.settings |= SETTINGS
    gateway.settings["webhook"]["endpoints"] = {"ops": {"url": f"{gateway.web.url}/ops", "tenants": ["shop"]}}
    gateway.write_template("offer", template('channels = ["email"]\ncategory = "offers"'))
    gateway.write_template(
        "paid", template('channels = ["email"]\ntopics = ["paid.v1"]\n[to]\nemail = "till@example.com"')
    )
    secret = '[parameters]\ntext = { type = "string", writeOnly = true }'
    gateway.write_template("pin", template(f'channels = ["email"]\nfallback = ["sms"]\n{secret}'))


def publish(gateway):
    reply = gateway.client.post("/events", json=EVENT, headers={"content-type": "application/cloudevents+json"})
    return reply.raise_for_status().json()["notifications"][0]


def record(gateway):
    configure(gateway)
    gateway.start()
    client, notify = gateway.client, gateway.notify
    gateway.mail.refuse("dead@example.com", "554 5.7.1 Content refused")
    gateway.mail.refuse("gone@example.com", "550 5.1.1 No such user")
    ids = {
        "keyed": notify(**KEYED),
        "event": publish(gateway),
        "dead": notify({"email": "dead@example.com"}),
        "bounced": notify({"email": "gone@example.com"}),
        "offer": notify({"email": "reader@example.com"}, code="offer"),
        "texted": notify({"phone": "+12025550123"}),
        "other's": notify({"email": "theirs@example.com"}, headers=auth("other")),
    }
    for id in ids.values():
        gateway.settled(id)
    client.put("/suppressions/barred@example.com").raise_for_status()
    client.put(
        "/recipients/u1", json={"email": "u1@example.com", "version": 7, "opt_outs": ["offers"]}
    ).raise_for_status()
    from_twilio(gateway, From=STOPPED, Body="STOP").raise_for_status()

    gateway.mail.delay = 60
    ids["in flight"] = notify({"email": "slow@example.com"})
    eventually(lambda: gateway.mail.to("slow@example.com"))
    gateway.processes["worker"].kill()
    hook = {"url": "https://hooks.example.com/secret-path", "secrets": [WEBHOOK_SECRET]}
    ids |= {
        "backlog": notify(
            {"email": "waiting@example.com", "webhook": {"endpoint": "ops"}}, attachments=[FILE], cc="copy@example.com"
        ),
        "fallback": notify({"email": "pin@example.com", "phone": "+12025550124"}, "4711", code="pin", priority="high"),
        "scheduled": notify({"webhook": hook}, send_at=(datetime.now(UTC) + timedelta(days=36500)).isoformat()),
    }
    return {
        "ids": ids,
        "link": unsubscribe_link(gateway.mail.wait("reader@example.com")),
        "callback": gateway.web.texts[0]["StatusCallback"],
        "deliveries": client.get("/deliveries", headers=auth("admin")).json()["deliveries"],
        "suppressions": client.get("/suppressions", headers=auth("admin")).json()["suppressions"],
        "keys": dump(gateway.redis.client),
    }


if __name__ == "__main__":
    with (
        mock.patch("tests.support.deployment.GATEWAY", sys.argv[1:]),
        tempfile.TemporaryDirectory() as folder,
        closing(Deployment(Path(folder))) as released,
    ):
        lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in record(released).items()]
        FORMAT_1.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
