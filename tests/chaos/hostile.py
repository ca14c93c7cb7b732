"""A tenant that takes all that it can: Redis's memory, and the send slots."""

import base64
import socket
import time
from functools import partial

from tests.chaos.providers import REJECTED_EVERY
from tests.support import auth, eventually

HOSTILE = auth("other")
FLOOD = 1000
# Each size until it is refused, so that it leaves no gap. So many of each would not fit.
ATTACHMENT_BYTES, MOST_OF_A_SIZE = (2**22, 2**19, 2**16, 2**12), 500
# The backlog stays for as long as this takes, so it is no measure of speed.
LONGEST_WAIT = 15


def hostile_backlog(scene, worker, chance):
    """Meanwhile the other tenant, which has a dead letter to lose, must be accepted and served as ever."""
    callers, deployment = scene.callers, scene.deployment
    callers.begin(earlier := callers.new_requests(REJECTED_EVERY)).result()
    eventually(partial(scene.has_met, earlier), 60, "a dead letter")
    retries = callers.retries
    with socket.create_server(("127.0.0.1", 0), backlog=FLOOD) as hanging:  # it never answers
        backlog = [_flood(deployment, hanging), *_fill_redis(deployment, chance)]
        handing_over = callers.begin(meanwhile := callers.new_requests(100))
        deadline = time.monotonic() + LONGEST_WAIT
        while not scene.has_met(meanwhile) and time.monotonic() < deadline:
            time.sleep(0.1)
        scene.counts["held up by another tenant's backlog"] += sum(not scene.has_met([each]) for each in meanwhile)
        scene.counts["refused for another tenant's backlog"] += callers.retries - retries
        for id in backlog:
            deployment.client.post(f"/notifications/{id}/cancel", headers=HOSTILE).raise_for_status()
    handing_over.result()


def _flood(deployment, hanging):
    host = "http://{}:{}".format(*hanging.getsockname())
    return deployment.notify([{"webhook": f"{host}/{number}"} for number in range(FLOOD)], headers=HOSTILE)


def _fill_redis(deployment, chance):
    for size in ATTACHMENT_BYTES:
        for _ in range(MOST_OF_A_SIZE):
            file = {"filename": "large.bin", "content": base64.b64encode(chance.randbytes(size)).decode()}
            later = {"send_at": "2099-01-01T00:00:00Z", "attachments": [file]}
            reply = deployment.post({"email": "hoard@example.com"}, headers=HOSTILE, **later)
            if reply.status_code != 202:
                assert reply.status_code in (413, 429, 503), reply.text
                break
            yield reply.json()["id"]
        else:
            raise AssertionError("the hostile tenant was never refused")
