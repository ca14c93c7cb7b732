import base64
import os

import msgspec

from tests.api.helpers import LATER, outcome, refused, unique
from tests.support import auth, new_address


def test_the_tenant_that_fills_redis_is_told_so_and_others_go_on(deployment):
    def request(size, **fields):
        file = {"filename": "a.bin", "content": base64.b64encode(os.urandom(size)).decode()}
        mail = {"code": "message", "parameters": {"text": "a"}, "to": {"email": new_address()}, "attachments": [file]}
        return mail | {"tenant": "flood", "send_at": LATER} | fields

    def post(path, body):
        return deployment.client.post(path, json=body, headers=auth("admin"))

    deployment.start().redis.client.config_set("maxmemory", "24mb")
    first = post("/notify", keyed := request(100, idempotency_key=unique())).json()["id"]
    for size in (200_000, 20_000):
        while (reply := post("/notify", request(size))).is_success:
            pass
    assert refused(reply, 503) == [] and reply.headers["retry-after"] and '"flood"' in reply.json()["detail"]

    batch = [request(600_000), request(200_000, tenant="shop"), keyed, request(5_000_000, tenant="small")]
    results = post("/notify/batch", {"notifications": batch}).json()["results"]
    assert [each["status"] for each in results] == [503, 202, 202, 503] and results[2]["id"] == first
    assert "not the cause" in results[3]["detail"] and "flood" not in results[3]["detail"]
    assert outcome(deployment, {"email": new_address()}) == ["sent"]

    readiness = deployment.client.get("/readyz")
    assert readiness.status_code == 200 and "redis.memory" in readiness.text and "flood" not in readiness.text
    assert 'gateway_tenant_held_bytes{tenant="flood"}' in deployment.client.get("/metrics", headers=auth("admin")).text


def test_a_key_that_a_torn_write_left_does_not_answer_for_a_heavy_request(deployment):
    deployment.redis.start()
    deployment.start_api()
    request = {"to": [{"email": new_address()} for _ in range(200)], "idempotency_key": unique(), "send_at": LATER}
    ghost, redis = deployment.notify(**request), deployment.redis.client
    [key] = redis.keys("gw:key:" + "[0-9a-f]" * 24)
    torn = redis.pipeline().delete(f"gw:n:{ghost}")
    torn.hset("gw:unfinished", ghost, msgspec.msgpack.encode([{ghost: key[7:].decode()}, {}])).execute()
    again = deployment.notify(**request)
    assert again != ghost and len(deployment.deliveries(again)) == 200
