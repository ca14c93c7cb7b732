"""With no `concurrency` set, a destination gets as many sends at once as it can take, and no more."""

import contextlib
import socket

import pytest

from tests.delivery.watching import send_mails
from tests.support import Reply, auth, eventually
from tests.support import deployment as deploying


def post_webhooks(deployment, urls, key="shop"):
    for first in range(0, len(urls), 500):
        batch = [{"code": "message", "parameters": {"text": "x"}, "to": {"webhook": url}} for url in urls[first:][:500]]
        deployment.client.post("/notify/batch", json={"notifications": batch}, headers=auth(key)).raise_for_status()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_limit_of_three_is_learnt_and_costs_no_retry(deployment, workers):
    mail = deployment.mail
    mail.most_at_once, mail.delay, deployment.settings["email"]["retry_delays"] = 3, 0.05, []
    deployment.start_api()
    for number in range(workers):
        deployment.start_worker(f"worker{number}")
    mails = send_mails(deployment, 100)
    assert {deployment.settled(id, 60)[0]["status"] for id in mails.values()} == {"sent"}
    assert (len(mail.mails), mail.peak) == (100, 3) and 0 < mail.turned_away <= 20


@pytest.mark.parametrize(("concurrency", "peaks"), [(None, range(33, 257)), (5, [5])])
def test_a_provider_that_keeps_up_gets_more_up_to_the_ceiling(deployment, concurrency, peaks):
    deployment.mail.delay, deployment.settings["email"]["concurrency"] = 0.3, concurrency
    deployment.start_api()
    count = len(send_mails(deployment, 30 if concurrency else 250))
    deployment.start_worker()
    eventually(lambda: len(deployment.mail.mails) == count, 60)
    assert deployment.mail.peak in peaks


def test_a_crowd_of_hanging_hosts_holds_up_no_other(deployment, monkeypatch):
    monkeypatch.setattr(deploying, "GATEWAY", ("sh", "-c", 'ulimit -n 800; exec "$@"', "sh", *deploying.GATEWAY))
    deployment.settings["webhook"]["timeout"] = 600  # so whatever waits for one of them fails this test
    with contextlib.ExitStack() as stack:
        # With three calls each, far more than the worker may have open.
        hosts = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(600)]
        deployment.start().settled(deployment.notify({"webhook": f"{deployment.web.url}/live"}))
        post_webhooks(deployment, [f"http://127.0.0.1:{host.getsockname()[1]}/" for host in hosts] * 3)
        eventually(lambda: deployment.redis.client.zcard("gw:stalled:webhook") > 100)
        post_webhooks(deployment, [f"{deployment.web.url}/live"] * 50)
        assert len(deployment.web.wait("/live", 51)) == 51
    assert "Too many open files" not in deployment.client.get("/deliveries?status=retrying&limit=500").text


def test_one_tenants_hanging_path_holds_up_no_other_on_that_host_and_takes_few_slots(deployment):
    web = deployment.web
    deployment.settings["webhook"]["timeout"] = 600
    web.always("/hangs", Reply(delay=600))
    post_webhooks(deployment.start(), [f"{web.url}/hangs"] * 300, key="other")
    eventually(lambda: deployment.redis.client.zcard("gw:stalled:webhook"))
    post_webhooks(deployment, [f"{web.url}/live"] * 100)
    web.wait("/live", 100)
    assert len(web.at("/hangs")) == 6
