"""A worker renders what an earlier release accepted, though intake would now refuse it."""


def test_a_queued_number_that_intake_would_refuse_is_still_sent(deployment):
    files = {"notification.toml": 'channels = ["webhook"]', "webhook.json": '"{{ amount | float }}"'}
    deployment.write_template("paid", files)
    deployment.start_api()
    to = {"webhook": deployment.web.url + "/paid"}
    refused = deployment.client.post("/notify", json={"code": "paid", "to": to, "parameters": {"amount": "19,90"}})
    assert refused.status_code == 422 and "float needs a number" in refused.text
    id = deployment.notify(to, code="paid", parameters={"amount": "19.90"})
    redis, key = deployment.redis.client, f"gw:n:{id}"
    [(field, stored)] = [(field, stored) for field, stored in redis.hgetall(key).items() if b'"19.90"' in stored]
    redis.hset(key, field, stored.replace(b'"19.90"', b'"19,90"'))
    deployment.start_worker()
    assert deployment.settled(id)[0]["status"] == "sent"
