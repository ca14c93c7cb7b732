from urllib.parse import quote

import pytest

from tests.api.helpers import (
    LATER,
    PUBLIC_URL,
    becomes,
    from_twilio,
    make_due,
    new_phone,
    outcome,
    refused,
    statuses,
    unsubscribe_link,
    without_key,
)
from tests.support import Reply, auth, eventually, new_address
from tests.support.web import TWILIO_MESSAGES


def rows(gateway, address, key="shop"):
    return gateway.client.get("/suppressions", params={"address": address}, headers=auth(key)).json()["suppressions"]


def test_a_suppression_holds_for_what_is_already_queued_in_any_case_of_letters(gateway):
    address = "Zoe+" + new_address()
    id = gateway.notify({"email": address}, send_at=LATER)
    [row] = gateway.client.put(f"/suppressions/{address.upper()}").json()["suppressions"]
    assert (row["reason"], row["category"]) == ("manual", None)
    make_due(gateway, id)
    assert "suppressed (manual)" in becomes(gateway, id, "suppressed")[0]["reason"]
    assert gateway.client.delete(f"/suppressions/{address}").status_code == 204
    assert outcome(gateway, {"email": address}) == ["sent"]
    assert refused(gateway.client.put("/suppressions/nobody")) == ["/address"]


@pytest.mark.parametrize(("refusal", "then"), [("550 5.1.1 no such user", "suppressed"), ("550 5.7.1 spam", "sent")])
def test_a_missing_mailbox_is_suppressed_but_a_block_on_us_is_not(gateway, refusal, then):
    address = new_address()
    gateway.mail.refuse(address, refusal)
    assert [outcome(gateway, {"email": address}) for _ in range(2)] == [["failed"], [then]]
    assert [refusal in row["detail"] for row in rows(gateway, address)] == [True] * (then == "suppressed")


def test_stop_holds_for_every_tenant_until_start(gateway):
    phone = new_phone()
    assert outcome(gateway, {"phone": phone}) == ["sent"]
    from_twilio(gateway, From=phone, Body=" stop ")
    assert [outcome(gateway, {"phone": phone}, headers=auth(key)) for key in ("shop", "other")] == [["suppressed"]] * 2
    assert [rows(gateway, phone, key)[0]["address"] for key in ("shop", "other")] == [phone, None]
    gateway.client.put(f"/suppressions/{phone}", headers=auth("other"))
    from_twilio(gateway, From=phone, Body="START")
    after = [outcome(gateway, {"phone": phone}, headers=auth(key)) for key in ("shop", "other")]
    assert after == [["sent"], ["suppressed"]]


def test_twilios_refusal_of_someone_who_said_stop_suppresses(gateway):
    phone = new_phone()
    gateway.web.script(TWILIO_MESSAGES, Reply(400, {"code": 21610, "message": "unsubscribed recipient"}))
    assert [outcome(gateway, {"phone": phone}) for _ in range(2)] == [["failed"], ["suppressed"]]


@pytest.mark.parametrize("encoding", ["data", "files"])
def test_one_click_stops_one_category_and_the_page_lets_the_person_back(gateway, encoding):
    address = new_address()
    to = {"email": address, "phone": new_phone()}
    assert outcome(gateway, to, code="offer") == ["sent"]
    mail = gateway.mail.wait(address)
    link = unsubscribe_link(mail)
    assert link.startswith(PUBLIC_URL) and mail.message["list-unsubscribe-post"] == "List-Unsubscribe=One-Click"
    assert "special offers" in without_key(gateway, "GET", link).text
    assert rows(gateway, address) == []

    click = {"List-Unsubscribe": "One-Click" if encoding == "data" else (None, "One-Click")}
    assert "You are unsubscribed" in without_key(gateway, "POST", link, **{encoding: click}).text
    assert [(row["address"], row["category"]) for row in rows(gateway, address)] == [(address, "special offers")]
    assert outcome(gateway, to, code="offer") == ["suppressed", "suppressed"]
    assert outcome(gateway, to, code="mail") == outcome(gateway, to, code="offer", headers=auth("other")) == ["sent"]
    assert gateway.mail.to(address)[1].message["list-unsubscribe"] is None

    without_key(gateway, "POST", link, data={"choice": "subscribe"})
    assert outcome(gateway, to, code="offer") == ["sent"]


def test_a_link_cannot_be_made_for_someone_else(gateway):
    addresses = [new_address(), new_address()]
    gateway.notify({"email": addresses[0]}, code="offer", cc=addresses[1])
    (mine, signature), (theirs, _) = (unsubscribe_link(gateway.mail.wait(each)).rsplit(".", 1) for each in addresses)
    for link in (f"{theirs}.{signature}", mine, f"{mine}.", f"{mine}.{quote('é')}", f"{PUBLIC_URL}/unsubscribe/%ff"):
        assert without_key(gateway, "POST", link).status_code == 404
    assert [rows(gateway, each) for each in addresses] == [[], []]


def test_an_opt_out_is_set_and_lifted_apart_from_a_suppression(gateway):
    address, category = new_address(), {"category": "special offers"}
    path = f"/suppressions/{address}"
    gateway.client.put(path, params=category)
    gateway.client.put(path)
    gateway.client.delete(path)
    assert [outcome(gateway, {"email": address}, code=code) for code in ("offer", "mail")] == [["suppressed"], ["sent"]]
    gateway.client.delete(path, params=category)
    assert rows(gateway, address) == []


def test_the_list_is_paged_across_tenants(gateway):
    made = {(tenant, new_address()) for tenant in ("shop", "other") for _ in range(15)}
    for tenant, address in made:
        gateway.client.put(f"/suppressions/{address}", headers=auth(tenant))
    seen, cursor = set(), ""
    while cursor is not None:
        page = gateway.client.get("/suppressions", params={"limit": 4, "cursor": cursor}, headers=auth("read")).json()
        seen |= {(row["tenant"], row["address"]) for row in page["suppressions"]}
        cursor = page["next"]
    assert made <= seen
    assert refused(gateway.client.get("/suppressions?cursor=x")) == ["/cursor"]


@pytest.mark.parametrize("opted_out_first", [False, True])
def test_a_persons_link_does_not_lift_a_category_that_the_sender_suppressed(gateway, opted_out_first):
    gateway.notify(to := {"email": new_address()}, code="offer")
    link = unsubscribe_link(gateway.mail.wait(to["email"]))
    if opted_out_first:
        without_key(gateway, "POST", link)
    gateway.client.put(f"/suppressions/{to['email']}", params={"category": "special offers"})
    page = without_key(gateway, "POST", link, data={"choice": "subscribe"}).text
    assert "Only their sender" in page and "<button" not in page
    assert "(manual)" in becomes(gateway, gateway.notify(to, code="offer"), "suppressed")[0]["reason"]


def test_a_webhooks_link_stops_that_url_and_not_its_host(gateway):
    gateway.write_template(
        "news",
        {
            "notification.toml": 'channels = ["webhook"]\ncategory = "news"',
            "webhook.json": '{"link": "{{ unsubscribe_url }}"}',
        },
    )
    alice, bob = ({"webhook": f"{gateway.web.url}/{name}"} for name in ("alice", "bob"))
    eventually(lambda: gateway.post(alice, code="news").status_code == 202)
    without_key(gateway, "POST", gateway.web.wait("/alice")[0].json["link"]).raise_for_status()
    assert [outcome(gateway, to, code="news") for to in (alice, bob)] == [["suppressed"], ["sent"]]


def test_deleting_a_recipient_cancels_only_what_is_open_for_them_and_keeps_their_opt_outs(gateway):
    client, to = gateway.client, {"id": (person := new_address())}
    entry = {"email": new_address(), "phone": new_phone(), "version": 2, "opt_outs": ["special offers"]}
    for key in ("shop", "other"):
        client.put(f"/recipients/{person}", json=entry, headers=auth(key))
    shared = gateway.notify([to, {"email": new_address()}], code="pin", send_at=LATER)
    theirs = gateway.notify(to, code="pin", send_at=LATER, headers=auth("other"))
    assert client.delete(f"/recipients/{person}?version=1").json()["applied"] is False
    assert statuses(gateway.deliveries(shared)) == ["scheduled"] * 2
    client.delete(f"/recipients/{person}")
    assert [statuses(gateway.deliveries(id)) for id in (shared, theirs)] == [["cancelled", "scheduled"], ["scheduled"]]
    assert outcome(gateway, to | {"email": entry["email"]}, code="offer") == ["suppressed"]
