import base64
from types import SimpleNamespace

import pytest

from tests.api.helpers import (
    LATER,
    becomes,
    everything_in,
    from_twilio,
    make_due,
    new_phone,
    outcome,
    refused,
    search,
    statuses,
    unique,
    unsubscribe_link,
    without_key,
)
from tests.support import MailServer, Reply, auth, eventually, new_address


@pytest.fixture
def zoe(gateway):
    """Every field is found nowhere else."""
    to = {"id": unique(), "email": new_address(), "phone": new_phone(), "name": unique()}
    hook, text = f"/{unique()}", unique()
    traces = [*to.values(), hook, text]
    return SimpleNamespace(**to, to=to | {"webhook": gateway.web.url + hook}, hook=hook, text=text, traces=traces)


def erase(gateway, **who):
    return gateway.client.post("/erasures", json=who).raise_for_status().json()


def left(gateway, traces):
    stored = everything_in(gateway.redis.client) + gateway.logs()
    return [trace for trace in traces if trace in stored]


@pytest.mark.parametrize("field", ["id", "email", "phone"])
def test_any_name_of_a_person_erases_what_was_sent_what_waits_and_the_directory(gateway, zoe, field):
    attached = unique()
    file = {"filename": f"{zoe.name}.txt", "content": base64.b64encode(attached.encode()).decode()}
    gateway.client.put(f"/recipients/{zoe.id}", json=zoe.to | {"version": 3})
    sent = gateway.notify({"id": zoe.id}, zoe.text, idempotency_key=zoe.email)
    gateway.settled(sent)
    waiting = gateway.notify({"email": zoe.email.upper()}, zoe.text, send_at=LATER, attachments=[file])
    with_fallback = gateway.notify(zoe.to, zoe.text, code="pin", send_at=LATER)
    assert left(gateway, [*zoe.traces, attached]) == [*zoe.traces, attached]

    assert erase(gateway, **{field: zoe.to[field]}) == {"deliveries": 5, "cancelled": 2, "recipients": 1}
    assert left(gateway, [*zoe.traces, attached]) == []
    assert [statuses(gateway.deliveries(id)) for id in (sent, waiting, with_fallback)] == [
        ["sent"] * 3,
        ["cancelled"],
        ["cancelled"],
    ]
    assert {each["address"] for each in gateway.deliveries(sent)} == {None}
    assert not search(gateway, recipient=zoe.email)
    assert not gateway.client.put(f"/recipients/{zoe.id}", json=zoe.to | {"version": 3}).json()["applied"]
    assert erase(gateway, **{field: zoe.to[field]}) == {"deliveries": 0, "cancelled": 0, "recipients": 0}


def test_a_long_history_is_erased_whole(gateway, zoe):
    item = {"code": "message", "parameters": {"text": zoe.text}, "to": zoe.to, "send_at": LATER}
    gateway.client.post("/notify/batch", json={"notifications": [item] * 120})
    assert erase(gateway, email=zoe.email)["cancelled"] == 360
    assert left(gateway, zoe.traces) == []


def test_a_suppression_stays_hashed_and_can_be_lifted_by_its_digest(gateway, zoe):
    gateway.mail.refuse(zoe.email, f"550 5.1.1 <{zoe.email}> no such user")
    id = gateway.notify(zoe.to, zoe.text)
    assert statuses(gateway.settled(id)) == ["failed", "sent", "sent"]
    from_twilio(gateway, From=zoe.phone, Body="STOP")
    erase(gateway, id=zoe.id)
    assert left(gateway, zoe.traces) == []
    refused(gateway.client.post(f"/deliveries/{id}-0/replay"), 409)
    [row] = gateway.client.get("/suppressions", params={"address": zoe.email}).json()["suppressions"]
    assert (row["address"], row["reason"]) == (None, "bounce")
    assert outcome(gateway, zoe.to) == ["suppressed", "suppressed", "sent"]
    gateway.client.delete(f"/suppressions/{row['digest']}")
    assert outcome(gateway, {"email": zoe.email}) == ["sent"]


def test_an_old_unsubscribe_link_still_works_and_stores_no_address(gateway, zoe):
    outcome(gateway, zoe.to, code="offer")
    erase(gateway, email=zoe.email)
    without_key(gateway, "POST", unsubscribe_link(gateway.mail.wait(zoe.email)))
    assert left(gateway, zoe.traces) == []
    assert outcome(gateway, {"email": zoe.email}, code="offer") == ["suppressed"]


def test_erasing_someone_in_copy_leaves_the_others_their_mail(gateway, zoe):
    to, colleague = new_address(), new_address()
    copies = [f"{zoe.name} <{zoe.email}>", colleague, zoe.email.upper()]
    id = gateway.notify({"email": to}, "Minutes", cc=copies, send_at=LATER)
    erase(gateway, email=zoe.email)
    assert left(gateway, zoe.traces) == []
    make_due(gateway, id)
    becomes(gateway, id, "sent", "cancelled", "sent")
    mail = gateway.mail.wait(to)
    assert (mail.message["cc"], mail.text.strip()) == (colleague, "Minutes")


def test_erasing_the_recipient_takes_the_copies_with_it(gateway, zoe):
    id = gateway.notify(zoe.to, zoe.text, code="mail", bcc=new_address(), reply_to=zoe.email, send_at=LATER)
    erase(gateway, email=zoe.email)
    assert left(gateway, zoe.traces) == []
    assert statuses(gateway.deliveries(id)) == ["cancelled"] * 2


def test_shared_parameters_go_once_the_other_recipients_have_theirs(gateway, zoe):
    other = new_address()
    id = gateway.notify([zoe.to, {"email": other}], zoe.text, code="pin", send_at=LATER)
    erase(gateway, email=zoe.email)
    assert set(left(gateway, zoe.traces)) <= {zoe.text}
    make_due(gateway, id)
    assert [each["address"] for each in becomes(gateway, id, "cancelled", "sent")] == [None, other]
    assert zoe.text in gateway.mail.wait(other).text
    assert left(gateway, zoe.traces) == []


def test_shared_parameters_go_at_once_when_only_the_erased_delivery_had_failed(gateway, zoe):
    gateway.mail.refuse(zoe.email, "554 5.6.0 bad content")
    assert outcome(gateway, [zoe.to, {"email": new_address()}], text=zoe.text, code="mail") == ["failed", "sent"]
    erase(gateway, email=zoe.email)
    assert left(gateway, zoe.traces) == []


@pytest.mark.parametrize(("answer", "status"), [(200, "sent"), (500, "cancelled"), (410, "failed")])
def test_an_attempt_in_flight_ends_without_a_retry_or_a_trace(gateway, zoe, answer, status):
    gateway.web.script(zoe.hook, Reply(answer, f"about {zoe.name}".encode()))
    with gateway.web.holding():
        id = gateway.notify({"id": zoe.id, "webhook": zoe.to["webhook"]}, zoe.text)
        gateway.web.wait(zoe.hook)
        erase(gateway, id=zoe.id)
    eventually(lambda: gateway.deliveries(id)[0]["attempts"])
    assert statuses(gateway.deliveries(id)) == [status]
    assert left(gateway, zoe.traces) == []


def test_a_failover_in_flight_leaves_no_trace_of_the_first_providers_words(deployment, request):
    failover, address = MailServer().start(), new_address()
    request.addfinalizer(failover.stop)
    deployment.settings["email"]["failover"] = failover.settings
    deployment.mail.refuse(address, f"421 4.3.2 too busy for {address}")
    with failover.holding():
        id = deployment.start().notify({"email": address})
        failover.wait(address)
        erase(deployment, email=address)
    assert statuses(deployment.settled(id)) == ["sent"]
    assert left(deployment, [address]) == []


def test_each_tenant_erases_its_own(gateway, zoe):
    theirs = gateway.notify({"email": zoe.email}, send_at=LATER, headers=auth("other"))
    gateway.notify({"email": zoe.email}, send_at=LATER)
    assert erase(gateway, email=zoe.email)["deliveries"] == 1
    assert [each["notification"] for each in search(gateway, auth("admin"), recipient=zoe.email)] == [theirs]


@pytest.mark.parametrize(("who", "pointer"), [({}, ""), ({"email": ""}, ""), ({"phone": "12"}, "/phone")])
def test_an_erasure_must_name_someone(gateway, who, pointer):
    assert refused(gateway.client.post("/erasures", json=who)) == [pointer]
