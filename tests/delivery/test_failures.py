"""What a provider's failures come to, through real processes."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from gateway.store import lanes
from tests.delivery.outbox import Outbox
from tests.delivery.watching import attempts, send_mails, warnings
from tests.support import WEBHOOK_SECRET, MailServer, Reply, eventually, new_address
from tests.support.web import TWILIO_MESSAGES


@pytest.fixture(scope="module")
def live(module_deployment):
    module_deployment.settings["webhook"]["timeout"] = 1
    return module_deployment.start()


def test_each_copy_of_a_mail_has_its_own_fate(live):
    to, unknown, busy = new_address(), new_address(), new_address()
    live.mail.refuse(unknown, "550 5.1.1 No such user")
    live.mail.refuse(busy, "450 4.2.0 Try later")
    first, second, third = live.settled(live.notify({"email": to}, cc=[unknown, busy]))
    assert [each["status"] for each in (first, second, third)] == ["sent", "failed", "sent"]
    assert attempts(second) == [("smtp", "permanent")] and "No such user" in second["reason"]
    assert attempts(third) == [("smtp", "transient"), ("smtp", None)] and "Try later" in third["attempts"][0]["error"]
    assert [len(live.mail.to(each)) for each in (to, unknown, busy)] == [1, 0, 1]


def test_a_mail_whose_reply_was_lost_is_repeated_under_the_same_message_id(live):
    live.mail.drops = 1
    [delivery] = live.settled(live.notify({"email": (to := new_address())}))
    assert attempts(delivery) == [("smtp", "uncertain"), ("smtp", None)]
    first, second = live.mail.to(to)
    assert first.message["message-id"] == second.message["message-id"]


def test_a_webhook_that_timed_out_is_repeated_with_the_same_id_and_body(live):
    live.web.script("/slow", Reply(delay=5))
    [delivery] = live.settled(live.notify({"webhook": f"{live.web.url}/slow"}))
    assert attempts(delivery) == [("http", "uncertain"), ("http", None)]
    first, second = live.web.at("/slow")
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)


def test_an_error_page_that_is_not_utf_8_is_readable(live):
    live.web.script("/latin", Reply(500, "Café fermé".encode("latin-1")))
    [delivery] = live.settled(live.notify({"webhook": f"{live.web.url}/latin"}))
    assert delivery["attempts"][0]["error"].startswith("HTTP 500: Caf")


def test_retry_after_sets_the_next_attempt(live):
    live.web.script("/busy", Reply(429, headers={"Retry-After": "600"}))
    id = live.notify({"webhook": f"{live.web.url}/busy"})
    eventually(lambda: live.deliveries(id)[0]["status"] == "retrying")
    [delivery] = live.deliveries(id)
    wait = datetime.fromisoformat(delivery["next_attempt_at"]) - datetime.fromisoformat(delivery["attempts"][0]["at"])
    assert 600 <= wait.total_seconds() <= 730


def test_a_scheduled_mail_goes_at_its_time_with_nothing_else_to_wake_a_worker(live):
    send_at = datetime.now(UTC) + timedelta(seconds=1)
    [delivery] = live.settled(live.notify({"email": new_address()}, send_at=send_at.isoformat()))
    assert datetime.fromisoformat(delivery["attempts"][0]["at"]) >= send_at - timedelta(milliseconds=1)


def test_one_channels_failure_neither_blocks_nor_repeats_another_even_on_replay(live):
    live.web.script("/broken", *[500] * 4)
    id = live.notify({"email": (to := new_address()), "webhook": f"{live.web.url}/broken"})
    assert [(each["status"], len(each["attempts"])) for each in live.settled(id)] == [("sent", 1), ("failed", 4)]
    live.client.post(f"/notifications/{id}/replay").raise_for_status()
    assert [(each["status"], len(each["attempts"])) for each in live.settled(id)] == [("sent", 1), ("sent", 5)]
    assert len(live.mail.to(to)) == 1


def test_bulk_replay_counts_first_and_sends_only_what_matches(live):
    live.write_template("bulk", {"notification.toml": 'channels = ["webhook"]\n'})
    live.web.script("/gone", *[410] * 4)
    to = {"webhook": f"{live.web.url}/gone"}
    eventually(lambda: live.post(to, code="bulk").status_code == 202)
    ids, other = [live.notify(to, code="bulk") for _ in range(2)], live.notify(to)
    eventually(
        lambda: live.client.post("/deliveries/replay", json={"code": "bulk", "dry_run": True}).json()["matched"] == 3
    )
    assert live.settled(other)[0]["status"] == "failed" and len(live.web.at("/gone")) == 4
    assert live.client.post("/deliveries/replay", json={"code": "bulk"}).json()["replayed"] == 3
    assert [live.settled(id)[0]["status"] for id in (*ids, other)] == ["sent", "sent", "failed"]


def test_replay_is_a_409_once_the_secrets_are_gone(live, monkeypatch):
    live.web.script("/signed", 410)
    id = live.notify({"webhook": {"url": f"{live.web.url}/signed", "secrets": [WEBHOOK_SECRET]}})
    live.settled(id)
    monkeypatch.setattr(lanes, "SECRET_SECONDS", 0)
    with closing(Outbox(live.redis)) as outbox:
        outbox.sweep(3600, 3600)
    reply = live.client.post(f"/notifications/{id}/replay")
    assert reply.status_code == 409 and "secrets" in reply.json()["detail"]


def test_wrong_credentials_hold_the_backlog_until_they_are_right(live):
    live.web.always(TWILIO_MESSAGES, Reply(401, {"code": 20003, "message": "Authenticate"}))
    ids = [live.notify({"phone": f"+120255501{n:02}"}) for n in range(30)]
    assert "credentials" in eventually(lambda: warnings(live).get("sms.provider"))
    before = len(live.web.texts)
    eventually(lambda: len(live.web.texts) >= before + 2, what="two more probes, which outlast all of its retry delays")
    held = [live.deliveries(id)[0] for id in ids]
    assert all(each["status"] in ("queued", "retrying") and each["reason"] for each in held)
    live.web.always(TWILIO_MESSAGES, Reply(201, {"sid": "SM1"}))
    assert {live.settled(id)[0]["status"] for id in ids} == {"sent"}
    eventually(lambda: not warnings(live))


@pytest.fixture(scope="module")
def spare():
    server = MailServer().start()
    yield server
    server.stop()


def test_failover_takes_what_the_provider_cannot_but_not_what_the_recipient_refuses(deployment, spare):
    deployment.settings["email"]["failover"] = spare.settings
    deployment.start().mail.refuse(unknown := new_address(), "550 5.1.1 No such user")
    assert attempts(deployment.settled(deployment.notify({"email": unknown}))[0]) == [("smtp", "permanent")]
    deployment.mail.stop()
    [delivery] = deployment.settled(deployment.notify({"email": (to := new_address())}))
    assert attempts(delivery) == [("smtp", "transient"), ("smtp", None)]
    assert (len(spare.to(to)), len(spare.to(unknown))) == (1, 0)
    assert "failing" in eventually(lambda: warnings(deployment).get("email.provider"))


def test_a_provider_that_stalls_is_soon_passed_over(deployment, spare):
    deployment.settings["email"] |= {"failover": spare.settings, "timeout": 0.7, "concurrency": 2}
    deployment.start().mail.delay = 30
    [alone] = deployment.settled(deployment.notify({"email": new_address()}))
    assert attempts(alone) == [("smtp", "uncertain"), ("smtp", "uncertain"), ("smtp", None)]
    for to, id in send_mails(deployment, 20).items():
        assert deployment.settled(id)[0]["status"] == "sent" and spare.to(to)
    assert len(deployment.mail.mails) <= 6
