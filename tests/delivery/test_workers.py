"""Workers that die, freeze or stop, and a Redis that restarts or fills up."""

import os
import time

from gateway.store.wire.exchanging import SILENCE_SECONDS
from tests.delivery.watching import attempts, log_lines, send_mails
from tests.support import Reply, eventually, new_address


def copies(deployment, mails):
    assert {deployment.settled(id, 30)[0]["status"] for id in mails.values()} == {"sent"}
    return sorted(len(deployment.mail.to(address)) for address in mails)


def test_killed_and_frozen_workers_repeat_only_what_was_in_flight_and_a_slow_one_nothing(deployment):
    mail, web = deployment.mail, deployment.web
    deployment.settings["email"] |= {"concurrency": 4}
    deployment.start_api()
    killed, frozen = (deployment.start_worker(name, "--channels", "email") for name in ("killed", "frozen"))
    with mail.holding():
        mails = send_mails(deployment, 40)
        eventually(lambda: len(mail.mails) == 8)
        killed.kill()
        frozen.freeze()
    # Meanwhile a live worker keeps what takes longer than a lease.
    web.always("/slow", Reply(delay=SILENCE_SECONDS + 1))
    slow = deployment.notify({"webhook": f"{web.url}/slow"})
    deployment.start_worker("successor")
    assert copies(deployment, mails) == [1] * 32 + [2] * 8
    assert attempts(deployment.settled(slow)[0]) == [("http", None)] and len(web.at("/slow")) == 1
    before = [deployment.deliveries(id) for id in mails.values()]
    frozen.thaw()
    assert frozen.stop() == 0
    assert [deployment.deliveries(id) for id in mails.values()] == before and len(mail.mails) == 48


def test_a_dead_workers_sends_are_taken_over_while_a_frozen_one_is_still_waited_for(deployment):
    deployment.start_api()
    frozen, killed = (deployment.start_worker(name, "--channels", name) for name in ("email", "webhook"))
    with deployment.mail.holding(), deployment.web.holding():
        mail, call = (deployment.notify(to) for to in ({"email": new_address()}, {"webhook": deployment.web.url}))
        eventually(lambda: deployment.mail.mails and deployment.web.requests)
        frozen.freeze()
        killed.kill()
    deployment.start_worker("successor")
    eventually(lambda: deployment.redis.client.keys("gw:lapsed:*"), what="the frozen one's lease to lapse")
    assert attempts(deployment.settled(call)[0]) == [(None, "uncertain"), ("http", None)]
    frozen.thaw()
    assert attempts(deployment.settled(mail)[0]) == [("smtp", None)] and len(deployment.mail.mails) == 1


def test_a_clean_stop_finishes_what_is_in_flight_and_repeats_nothing(deployment):
    worker = deployment.start().processes["worker"]
    with deployment.mail.holding():
        mails = send_mails(deployment, 100)
        eventually(lambda: deployment.mail.mails)
        worker.popen.terminate()
        eventually(lambda: "worker stopping" in worker.log)
    assert worker.popen.wait(30) == 0
    assert {line["level"] for line in log_lines(deployment.processes["worker"])} == {"info"}
    statuses = [deployment.deliveries(id)[0]["status"] for id in mails.values()]
    assert statuses.count("sent") == len(deployment.mail.mails) < 100
    deployment.start_worker()
    assert copies(deployment, mails) == [1] * 100


def test_work_resumes_by_itself_when_redis_comes_back_and_nothing_is_repeated(deployment):
    deployment.start().redis.client.config_set("appendfsync", "always")
    with deployment.mail.holding():
        mails = send_mails(deployment, 200)
        eventually(lambda: deployment.mail.mails)
        deployment.redis.kill()
    refused = deployment.post({"email": "zoe@example.com"})
    assert refused.status_code == 503 and "retry-after" in refused.headers
    eventually(lambda: "Redis failed" in deployment.processes["worker"].log)
    so_far = len(deployment.mail.mails)
    deployment.redis.start()
    eventually(lambda: len(deployment.mail.mails) > so_far, 10)
    assert copies(deployment, mails) == [1] * 200


def test_a_worker_that_starts_on_a_redis_over_its_limit_drains_it(deployment):
    deployment.start_api()
    to, redis = {"webhook": f"{deployment.web.url}/full"}, deployment.redis.client
    for _ in range(100):
        deployment.notify(to, os.urandom(50_000).hex())
    redis.config_set("maxmemory", int(redis.info("memory")["used_memory"] * 0.6))
    assert deployment.post(to).status_code == deployment.client.get("/readyz").status_code == 503
    deployment.start_worker()
    assert len({request.headers["webhook-id"] for request in deployment.web.wait("/full", 100)}) == 100
    eventually(lambda: deployment.client.get("/readyz").status_code == 200)
    deployment.notify(to)
    assert len(deployment.web.wait("/full", 101)) == 101


def test_an_outage_and_a_stop_in_mid_shift_log_no_traceback(deployment):
    deployment.start().settled(deployment.notify({"email": new_address()}))
    deployment.redis.kill()
    assert "cannot be reached" in deployment.client.get("/deliveries").json()["detail"]
    eventually(lambda: "Redis failed" in deployment.processes["worker"].log)
    time.sleep(1.5)  # no race: a longer outage only lets more of its parts meet it
    deployment.redis.start()
    deployment.settled(deployment.notify({"email": new_address()}))
    assert deployment.processes["worker"].stop() == 0
    assert {line["event"] for line in log_lines(deployment.processes["worker"]) if line["level"] != "info"} == {
        "Redis failed"
    }
