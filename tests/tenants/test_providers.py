"""Named providers through real processes: the choice, their own health and receipts, and changes to them."""

import json

import pytest

from tests.api.helpers import (
    LATER,
    PUBLIC_URL,
    becomes,
    from_twilio,
    mail_only,
    new_phone,
    outcome,
    refused,
    search,
    statuses,
    twilio_reports,
    unique,
)
from tests.delivery.test_seeing import samples
from tests.delivery.watching import attempts, send_mails, warnings
from tests.support import Reply, auth, eventually, free_port, new_address
from tests.support.web import TWILIO_MESSAGES

OTHER, OWN_TOKEN = auth("other"), "5" * 32


def providers_of(deliveries):
    return [each["provider"] for each in deliveries]


def metrics(gateway):
    return samples(gateway.client.get("/metrics", headers=auth("metrics")).text)


def test_mail_goes_by_the_most_particular_provider_with_its_copies(deployment, own_mail):
    deployment.write_template("offer", mail_only('category = "offers"'))
    deployment.settings["public_url"] = PUBLIC_URL
    deployment.settings["email"]["providers"] = {
        "bulk": deployment.mail.settings | {"categories": ["offers", "ofers"], "sender": "bulk@example.com"},
        "own": own_mail.settings | {"tenants": ["other"]},
    }
    deployment.start()
    plain, offer, theirs, copy = (new_address() for _ in range(4))
    ids = (
        deployment.notify({"email": plain}),
        deployment.notify({"email": offer}, code="offer"),
        deployment.notify({"email": theirs}, code="offer", cc=copy, headers=OTHER),
    )
    assert [providers_of(deployment.settled(id)) for id in ids] == [["default"], ["bulk"], ["own", "own"]]
    assert [deployment.mail.wait(to).sender for to in (plain, offer)] == ["shop@example.com", "bulk@example.com"]
    assert len(deployment.mail.mails) == len(own_mail.mails) == 2
    assert [each["address"] for each in search(deployment, provider="bulk")] == [offer]
    assert 'did you mean "offers"' in warnings(deployment)["email.providers.bulk.categories"]


def test_a_provider_that_is_down_holds_only_its_own_mail_and_borrows_no_other_account(deployment, own_mail):
    own_mail.stop()
    deployment.settings["email"] |= {
        "failover": deployment.mail.settings,
        "retry_delays": [0.2] * 200,
        "providers": {"own": own_mail.settings | {"tenants": ["other"]}},
    }
    deployment.start()
    held = [deployment.notify({"email": new_address()}, headers=OTHER) for _ in range(8)]
    eventually(lambda: metrics(deployment)["provider_open_breakers", "email", "own"])
    assert outcome(deployment, {"email": new_address()}) == ["sent"] and len(deployment.mail.mails) == 1
    assert list(warnings(deployment)) == ["email.providers.own.provider"]
    found = metrics(deployment)
    gauges = [(name, provider) for name in ("provider_failing", "provider_backlog") for provider in ("default", "own")]
    assert [found[name, "email", provider] for name, provider in gauges] == [0, 1, 0, 8]
    assert (
        found["provider_attempts_total", "email", "own", "transient"] == found["attempts_total", "email", "transient"]
    )
    checks = json.loads(deployment.run("check", "--connect", "--json").stdout)["checks"]
    logins = {
        each["name"]: each["status"] for each in checks if each["name"].startswith("email") and "login" in each["name"]
    }
    assert logins == {"email.login": "pass", "email.failover.login": "pass", "email.providers.own.login": "fail"}
    own_mail.start()
    assert {deployment.settled(id)[0]["status"] for id in held} == {"sent"} and len(own_mail.mails) == 8
    assert warnings(deployment) == {}


def test_a_named_provider_fails_over_to_its_own_failover(deployment, own_mail):
    dead = own_mail.settings | {"port": free_port()}
    deployment.settings["email"]["providers"] = {"own": dead | {"tenants": ["shop"], "failover": own_mail.settings}}
    [delivery] = deployment.start().settled(deployment.notify({"email": new_address()}))
    assert attempts(delivery) == [("smtp", "transient"), ("smtp", None)]
    assert (len(own_mail.mails), len(deployment.mail.mails)) == (1, 0)


@pytest.mark.parametrize("as_failover", [False, True])
def test_a_null_adapter_is_refused_wherever_it_hides(deployment, as_failover):
    null = {"adapter": "capture"}
    table = deployment.mail.settings | {"failover": null} if as_failover else null
    deployment.settings["email"]["providers"] = {"hidden": table | {"tenants": ["other"]}}
    reply = deployment.start().client.get("/readyz")
    assert reply.status_code == 503 and f"email.providers.hidden{'.failover' * as_failover}.adapter" in reply.text
    refused(deployment.post({"email": new_address()}, headers=OTHER), 503)
    assert outcome(deployment, {"email": new_address()}) == ["sent"]
    found = metrics(deployment)
    assert [found["provider_null_adapter", "email", name] for name in ("default", "hidden")] == [0, 1]
    assert found["null_adapter", "email"] == 1 and deployment.run("check").returncode == 1


def test_a_worker_neither_discards_nor_reroutes_for_a_provider_that_only_others_have(deployment, own_mail):
    deployment.start_worker("unaware")
    deployment.settings["email"]["providers"] = {"own": {"adapter": "null", "tenants": ["other"]}}
    deployment.start_worker("crippled")
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["other"]}}
    deployment.start_api()
    id = deployment.notify({"email": new_address()}, headers=OTHER)
    eventually(lambda: "1 wait" in warnings(deployment).get("email.providers.own.workers", ""))
    beats = deployment.redis.client
    eventually(
        lambda: int(beats.hget("gw:configured-beat", "last")) - int(beats.hget("gw:configured-beat", "since")) > 5000
    )
    assert providers_of(deployment.deliveries(id)) == ["own"] and not deployment.mail.mails
    deployment.reload("unaware")
    assert statuses(deployment.settled(id)) == ["sent"] and len(own_mail.mails) == 1


def test_the_backlog_of_a_provider_that_is_merely_missing_waits_for_it(deployment, own_mail):
    own = own_mail.settings | {"tenants": ["shop"]}
    deployment.settings["email"]["providers"] = {"own": own, "spare": own | {"tenants": ["other"]}}
    api = deployment.start_api()
    id, _ = (deployment.notify({"email": new_address()}, headers=headers) for headers in (None, OTHER))
    api.stop()
    deployment.settings["email"] |= {"providers": None, "retired_providers": ["spare"]}
    deployment.start()
    eventually(lambda: deployment.mail.mails)  # the retired one's, so both have been found to be gone
    assert "email.retired_providers" in warnings(deployment)["email.providers.own.workers"]
    assert providers_of(deployment.deliveries(id)) == ["own"]
    deployment.settings["email"]["providers"] = {"own": own}
    deployment.reload()
    assert statuses(deployment.settled(id)) == ["sent"]
    assert (len(own_mail.mails), len(deployment.mail.mails)) == (1, 1)


def test_the_backlog_of_a_retired_provider_is_routed_again_with_its_times_and_dead_letters(deployment, own_mail):
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["shop"], "rate": 0.001}}
    own_mail.refusal = "554 5.7.1 Content refused"
    dead = deployment.start().notify({"email": new_address()})
    assert statuses(deployment.settled(dead)) == ["failed"]
    waiting, later = send_mails(deployment, 450), deployment.notify({"email": new_address()}, send_at=LATER)
    [before] = deployment.deliveries(later)
    deployment.settings["email"] |= {"providers": None, "retired_providers": ["own"]}
    deployment.reload()
    eventually(lambda: len(deployment.mail.mails) == 450)
    assert {mail.recipients[0] for mail in deployment.mail.mails} == waiting.keys()
    eventually(lambda: deployment.deliveries(later) == [before | {"provider": "default"}])
    deployment.client.post(f"/notifications/{dead}/replay").raise_for_status()
    assert [(each["status"], each["provider"]) for each in deployment.settled(dead)] == [("sent", "default")]
    eventually(lambda: not warnings(deployment) and ("provider_backlog", "email", "own") not in metrics(deployment))


def test_a_backlog_leaves_a_paused_provider_when_a_new_one_takes_it(deployment, own_mail):
    deployment.settings["email"]["retry_delays"] = [0.2] * 200
    deployment.start().mail.stop()
    send_mails(deployment, 100)
    eventually(lambda: metrics(deployment)["open_breakers", "email"])
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["shop"]}}
    deployment.reload()
    eventually(lambda: len(own_mail.mails) == 100)


def test_what_waited_for_a_failing_provider_is_due_at_the_new_one(deployment, own_mail):
    deployment.settings["email"]["retry_delays"] = [600]
    deployment.start().mail.stop()
    waiting = deployment.notify({"email": new_address()})
    eventually(lambda: deployment.deliveries(waiting)[0]["status"] == "retrying")
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["shop"]}}
    deployment.reload()
    assert deployment.settled(waiting)[0]["status"] == "sent" and len(own_mail.mails) == 1


@pytest.mark.parametrize(("old", "new"), [(["other"], ["other", "shop"]), (["shop"], ["other"])])
def test_during_a_roll_out_mail_waits_rather_than_go_by_the_old_conditions(deployment, own_mail, old, new):
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": old}}
    deployment.start()
    eventually(lambda: deployment.redis.client.hlen("gw:configured") == 2)
    deployment.settings["email"]["providers"]["own"]["tenants"] = new
    deployment.reload("api")
    assert "1 of the processes" in eventually(lambda: warnings(deployment).get("email.providers"))
    id = deployment.notify({"email": new_address()})
    eventually(lambda: "newest settings" in deployment.deliveries(id)[0].get("reason", ""))
    deployment.reload("worker")
    assert attempts(deployment.settled(id)[0]) == [("smtp", None)]
    assert (len(own_mail.mails), len(deployment.mail.mails)) == ((1, 0) if "shop" in new else (0, 1))
    eventually(lambda: not warnings(deployment))


def test_a_worker_with_the_newest_conditions_overrules_an_api_that_lacks_them(deployment, own_mail):
    deployment.start_api()
    eventually(lambda: deployment.redis.client.exists("gw:routing"))
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["shop"]}}
    deployment.start_worker()
    assert providers_of(deployment.settled(deployment.notify({"email": new_address()}))) == ["own"]
    assert (len(own_mail.mails), deployment.mail.mails) == (1, [])


def test_conditions_that_no_process_has_had_for_a_while_give_way(deployment, own_mail):
    deployment.settings["email"]["providers"] = {"own": own_mail.settings | {"tenants": ["other"]}}
    deployment.start_worker()
    eventually(lambda: deployment.redis.client.exists("gw:routing"))
    deployment.settings["email"]["providers"]["own"]["tenants"] = ["shop"]
    canary = deployment.start_api()
    id = deployment.notify({"email": (to := new_address())})
    eventually(lambda: "email.providers" in warnings(deployment) and providers_of(deployment.deliveries(id)) == ["own"])
    canary.stop()
    deployment.redis.client.hset("gw:routing", "email held", 0)  # in place of five minutes' wait
    assert deployment.mail.wait(to)


def test_a_receipt_from_the_provider_that_tried_it_counts_after_it_has_moved(deployment):
    twilio, phone = deployment.web.twilio_settings, new_phone()
    deployment.settings["public_url"] = PUBLIC_URL
    deployment.settings["sms"] |= {"retry_delays": [3600], "providers": {"own": twilio | {"tenants": ["shop"]}}}
    deployment.web.script(TWILIO_MESSAGES, Reply(drop=True))
    id = deployment.start().notify({"phone": phone})
    becomes(deployment, id, "retrying")
    deployment.settings["sms"]["providers"]["own"]["tenants"] = ["other"]
    deployment.reload()
    eventually(lambda: providers_of(deployment.deliveries(id)) == ["default"])
    twilio_reports(deployment, phone, "delivered")
    [delivery] = deployment.deliveries(id)
    assert (delivery["status"], providers_of(delivery["attempts"])) == ("delivered", ["own"])


def test_large_mails_start_as_they_are_claimed_and_a_stalled_providers_hold_up_no_others(deployment, own_mail):
    deployment.settings["email"] |= {"timeout": 120, "providers": {"own": own_mail.settings | {"tenants": ["shop"]}}}
    own_mail.delay, large = 120, [{"filename": "a.bin", "content": "A" * 800_000}]
    id = deployment.start().notify([{"email": new_address()} for _ in range(12)], attachments=large)
    eventually(lambda: len(own_mail.mails) == 6)  # and no more while they go unanswered
    theirs = [{"email": new_address()} for _ in range(3)]
    assert outcome(deployment, theirs, attachments=large, headers=OTHER) == ["sent"] * 3
    cancelled = deployment.client.post(f"/notifications/{id}/cancel").json()["deliveries"]
    assert statuses(cancelled).count("cancelled") == 6 and len(own_mail.mails) == 6


@pytest.fixture(scope="module")
def texting(module_deployment, own_web):
    own = own_web.twilio_settings | {"auth_token": OWN_TOKEN}
    module_deployment.settings["public_url"] = PUBLIC_URL
    module_deployment.settings["sms"]["providers"] = {
        "uk": own | {"countries": ["gb"]},
        "own": own | {"tenants": ["other"]},
    }
    return module_deployment.start()


def test_texts_go_by_country_and_each_provider_speaks_only_for_its_own(texting, own_web):
    id = texting.notify([{"phone": "+442079460123"}, {"phone": "+12025550123"}, {"phone": "+441534123456"}])
    assert providers_of(texting.settled(id)) == ["uk", "default", "default"]  # Jersey shares +44
    [text] = own_web.texts
    url, delivered = text["StatusCallback"], {"MessageSid": "SM1", "MessageStatus": "delivered"}
    assert url.startswith(f"{PUBLIC_URL}/receipts/sms/uk?")
    refused(from_twilio(texting, url, **delivered), 403)
    refused(from_twilio(texting, url.replace("/uk", "/fr"), OWN_TOKEN, **delivered), 404)
    for each in (url, url.replace(f"{id}-0", f"{id}-1")):
        from_twilio(texting, each, OWN_TOKEN, **delivered).raise_for_status()
    assert statuses(texting.deliveries(id)) == ["delivered", "sent", "sent"]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("STOP own", ["suppressed", "sent", "sent"]),
        ("STOP own, START default", ["suppressed", "sent", "sent"]),
        ("STOP default", ["suppressed"] * 3),
        ("STOP default, START own", ["sent", "suppressed", "suppressed"]),
        ("STOP default, START uk", ["suppressed"] * 3),
        ("STOP default, START own, STOP default", ["suppressed"] * 3),
        ("STOP own, STOP default, START default", ["suppressed", "sent", "sent"]),
        ("STOP own, STOP default, START default, START own", ["sent"] * 3),
    ],
)
def test_stop_and_start_count_for_the_number_that_they_were_said_to(texting, said, expected):
    phone = new_phone()
    for word, provider in map(str.split, said.split(",")):
        place = () if provider == "default" else (f"{PUBLIC_URL}/receipts/sms/{provider}", OWN_TOKEN)
        from_twilio(texting, *place, From=phone, Body=word).raise_for_status()
    sent = [
        outcome(texting, {"phone": phone}, tenant=name, headers=auth("admin")) for name in ("other", "shop", unique())
    ]
    assert [status for [status] in sent] == expected


def test_start_lifts_what_that_provider_refused_and_an_admins_block_hides_no_stop(texting):
    phone, everyone = new_phone(), {"params": {"tenant": "*"}, "headers": auth("admin")}
    texting.web.script(TWILIO_MESSAGES, Reply(400, {"code": 21610, "message": "unsubscribed recipient"}))
    assert outcome(texting, {"phone": phone}) == ["failed"]
    from_twilio(texting, f"{PUBLIC_URL}/receipts/sms/own", OWN_TOKEN, From=phone, Body="START")
    assert outcome(texting, {"phone": phone}) == ["suppressed"]
    from_twilio(texting, From=phone, Body="START")
    assert outcome(texting, {"phone": phone}) == ["sent"]
    texting.client.put(f"/suppressions/{phone}", **everyone).raise_for_status()
    from_twilio(texting, From=phone, Body="STOP")
    for then in ("suppressed", "sent"):
        texting.client.delete(f"/suppressions/{phone}", **everyone).raise_for_status()
        assert outcome(texting, {"phone": phone}) == [then]
