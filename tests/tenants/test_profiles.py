"""A tenant's own sender and brand, set by API."""

import json

import pytest

from tests.api.helpers import LATER, new_phone, refused, statuses, template, text_to, unique
from tests.support import Reply, auth, eventually, new_address
from tests.support.web import TWILIO_MESSAGES

PLATFORM = auth("platform")
SPEC = 'channels = ["email", "sms"]\nsender = "Orders <orders@example.com>"'
TEXT = "{{ tenant.id }}|{{ tenant.name }}|{{ tenant.brand.colour }}|{{ recipient.locale }}"


@pytest.fixture(scope="module")
def gateway(module_deployment):
    module_deployment.write_template("hello", template(SPEC, TEXT))
    module_deployment.write_template(
        "owner", template('channels = ["email"]\n[to]\nemail = "{{ tenant.brand.owner }}"')
    )
    module_deployment.write_template("_tenants/acme/hello", {"email.subject.txt": "Acme says hi"})
    module_deployment.write_template("_tenants/broken/hello", {"email.txt": "{{ unclosed"})
    module_deployment.start_api("second")
    return module_deployment.start()


def put(gateway, tenant, **profile):
    return gateway.client.put(f"/tenants/{tenant}", json=profile, headers=PLATFORM)


def hello(gateway, tenant, to=(), **fields):
    gateway.notify(
        {"email": (address := new_address()), **dict(to)}, code="hello", tenant=tenant, headers=PLATFORM, **fields
    )
    return address


def test_a_profile_is_written_read_listed_and_deleted(gateway):
    client, names = gateway.client, [f"listed-{number}" for number in range(3)]
    given = {"name": "Zoë's", "sms_sender": " +1 202 555 0111", "locale": "pt_br", "reply_to": "", "brand": {"a": "b"}}
    stored = {"name": "Zoë's", "sms_sender": "+12025550111", "locale": "pt-BR", "brand": {"a": "b"}}
    for name in names:
        assert put(gateway, name, **given).json() == stored | {"id": name}
    read = client.get(f"/tenants/{names[0]}", headers=auth("read")).json()
    assert put(gateway, names[0], **read).json() == read
    page = client.get("/tenants?cursor=listed&limit=2", headers=PLATFORM).json()
    assert ([each["id"] for each in page["tenants"]], page["next"]) == (names[:2], names[1])
    assert client.delete(f"/tenants/{names[2]}", headers=PLATFORM).status_code == 204
    refused(client.get(f"/tenants/{names[2]}", headers=PLATFORM), 404)
    assert names[2] not in client.get("/tenants", headers=PLATFORM).text


def test_a_tenants_own_key_reads_its_profile_and_writes_none(gateway):
    put(gateway, "shop", name="Shop"), put(gateway, "other", name="Other")
    assert gateway.client.get("/tenants").json() == {"tenants": [{"name": "Shop", "id": "shop"}], "next": None}
    for method, name in (("PUT", "shop"), ("DELETE", "shop"), ("GET", "other")):
        refused(gateway.client.request(method, f"/tenants/{name}", json={}), 403)
    refused(gateway.client.put("/tenants/shop", json={}, headers=auth("agency")), 403)
    assert gateway.client.put("/tenants/globex", json={}, headers=auth("agency")).is_success


@pytest.mark.parametrize(
    ("profile", "status", "pointer"),
    [
        ({"email_sender": "nobody"}, 422, "/email_sender"),
        ({"reply_to": "a@example.com\r\nBcc: b@example.com"}, 422, "/reply_to"),
        ({"sms_sender": "A name that is too long"}, 422, "/sms_sender"),
        ({"locale": "German"}, 422, "/locale"),
        ({"timezone": "Mars/Base"}, 422, "/timezone"),
        ({"rate": 0}, 422, "/rate"),
        ({"brand": {"size": 3}}, 422, "/brand"),
        ({"sender": "a@example.com"}, 422, "/sender"),
        ({"id": "another"}, 422, "/id"),
        ({"brand": {"logo": "a" * 20_000}}, 413, "/brand"),
    ],
)
def test_a_bad_profile_is_refused_and_leaves_the_old_one(gateway, profile, status, pointer):
    before = put(gateway, "careless", name="Before").json()
    assert refused(put(gateway, "careless", **profile), status) == [pointer]
    assert gateway.client.get("/tenants/careless", headers=PLATFORM).json() == before


def test_messages_have_the_tenants_senders_brand_language_and_overrides(gateway):
    senders = {"email_sender": "Acme <hi@acme.example.com>", "sms_sender": "Acme", "reply_to": "help@acme.example.com"}
    put(gateway, "acme", name="Acme", locale="de", brand={"colour": "teal"}, **senders)
    mail = gateway.mail.wait(hello(gateway, "acme", {"phone": (phone := new_phone())}))
    assert (mail.subject, mail.text, mail.sender) == ("Acme says hi", "acme|Acme|teal|de", "hi@acme.example.com")
    assert (mail.message["from"], mail.message["reply-to"]) == (senders["email_sender"], senders["reply_to"])
    assert text_to(gateway, phone)["From"] == "Acme"
    particular = gateway.mail.wait(hello(gateway, "acme", {"locale": "fr"}, reply_to="ann@example.com"))
    assert (particular.text[-2:], particular.message["reply-to"]) == ("fr", "ann@example.com")
    bare = gateway.mail.wait(hello(gateway, "unknown"))
    assert (bare.subject, bare.text, bare.sender) == ("Subject", "unknown|||", "orders@example.com")
    preview = gateway.client.post("/templates/hello/preview?tenant=acme", json={}, headers=PLATFORM).json()
    assert (preview["email"]["subject"], preview["sms"]) == (mail.subject, mail.text)


def test_a_broken_override_fails_only_its_own_tenant(gateway):
    refused(gateway.post({"email": new_address()}, code="hello", tenant="broken", headers=PLATFORM), 503)
    refused(gateway.client.post("/templates/hello/preview?tenant=broken", json={}, headers=PLATFORM), 503)
    assert gateway.mail.wait(hello(gateway, "whole"))


def test_a_notification_keeps_the_brand_that_accepted_it_and_no_longer_than_it_needs(gateway):
    put(gateway, (tenant := unique()), name="Before", email_sender="before@example.com")
    gateway.processes["worker"].freeze()
    early = hello(gateway, tenant)
    put(gateway, tenant, name="After")
    late = hello(gateway, tenant)
    gateway.client.delete(f"/tenants/{tenant}", headers=PLATFORM)
    last = hello(gateway, tenant)
    gateway.processes["worker"].thaw()
    mails = [gateway.mail.wait(to) for to in (early, late, last)]
    assert [mail.text.split("|")[1] for mail in mails] == ["Before", "After", ""]
    assert [mail.sender for mail in mails] == ["before@example.com", "orders@example.com", "orders@example.com"]


def test_a_message_whose_sender_was_refused_is_replayed_from_the_mended_one(gateway):
    put(gateway, (tenant := unique()), name="Before", sms_sender="Typo")
    gateway.web.script(TWILIO_MESSAGES, *[Reply(400, {"code": 21659, "message": "not a Twilio number"})] * 4)
    id = gateway.notify({"phone": new_phone()}, code="hello", tenant=tenant, headers=PLATFORM)
    assert statuses(gateway.settled(id)) == ["failed"]
    put(gateway, tenant, name="After", sms_sender="Mended")
    gateway.client.post(f"/notifications/{id}/replay", headers=PLATFORM).raise_for_status()
    assert statuses(gateway.settled(id)) == ["sent"]
    assert (gateway.web.texts[-1]["From"], gateway.web.texts[-1]["Body"].split("|")[1]) == ("Mended", "Before")


def test_another_api_process_uses_a_change_at_once(gateway):
    tenant, key = unique(), unique()

    def through_the_second(**fields):
        body = {"code": "hello", "parameters": {"text": "Hi"}, "tenant": tenant} | fields
        return gateway.client.post(f"{gateway.processes['second'].url}/notify", json=body, headers=PLATFORM)

    for name in ("", "One", "Two"):
        put(gateway, tenant, name=name)
        through_the_second(to={"email": (to := new_address())}).raise_for_status()
        assert gateway.mail.wait(to).text.split("|")[1] == name
    keyed = {"to": {"email": to}, "idempotency_key": key, "send_at": LATER}
    first = through_the_second(**keyed).json()["id"]
    refused(through_the_second(code="owner"))
    put(gateway, tenant, brand={"owner": (owner := new_address())})
    through_the_second(code="owner").raise_for_status()
    assert gateway.mail.wait(owner)
    put(gateway, tenant, name="Three")
    assert through_the_second(**keyed).json()["id"] == first


def test_a_tenants_rate_paces_its_backlog_alone_and_can_be_lifted(gateway):
    put(gateway, (tenant := unique()), rate=0.001)
    ids = [gateway.notify({"email": new_address()}, tenant=tenant, headers=PLATFORM) for _ in range(3)]
    assert statuses(gateway.settled(ids[0])) == ["sent"]
    assert gateway.mail.wait(hello(gateway, "unhurried"))
    assert [statuses(gateway.deliveries(id)) for id in ids[1:]] == [["queued"]] * 2
    put(gateway, tenant)
    assert [statuses(gateway.settled(id)) for id in ids[1:]] == [["sent"]] * 2


def test_the_metrics_do_not_grow_with_tenants(gateway):
    def series_after_sending(count):
        item = {"code": "message", "parameters": {"text": "Hi"}, "to": {"webhook": f"{gateway.web.url}/many"}}
        batch = json.dumps({"notifications": [item | {"tenant": unique()} for _ in range(count)]})
        results = gateway.client.post("/notify/batch", content=batch, headers=PLATFORM).json()["results"]
        eventually(lambda: all(statuses(gateway.settled(each["id"])) == ["sent"] for each in results))
        lines = gateway.client.get("/metrics", headers=auth("metrics")).text.splitlines()
        return {line.rpartition(" ")[0] for line in lines}

    assert series_after_sending(1) == series_after_sending(50)
