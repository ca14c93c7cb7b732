import base64
import json
import socket
import tracemalloc
from urllib.parse import urlsplit

import pytest

from gateway.common import jsoncodec
from gateway.model.problems import Refused
from gateway.model.requests import NotifyRequest
from gateway.web import wire
from gateway.web.api.batches import parse_in_turns, parse_request
from tests.api.helpers import LATER, new_phone, outcome, refused, search, statuses, text_to, unique
from tests.support import KEYS, auth, new_address

ZOE = {"email": "zoe.refused@example.com"}
FILE = {"filename": "a.txt", "content": "YQ=="}


def test_one_request_reaches_every_channel_that_has_an_address(gateway):
    address, phone, path = new_address(), new_phone(), f"/{unique()}"
    to = {"email": f" Zoë <{address}> ", "phone": f"+1 (202) 555-{phone[-4:]}", "webhook": gateway.web.url + path}
    accepted = gateway.post([to, {"email": new_address(), "phone": ""}], "Shipped").json()
    shown = [(each["recipient"], each["channel"], each["status"]) for each in accepted["deliveries"]]
    assert shown == [(0, "email", "queued"), (0, "sms", "queued"), (0, "webhook", "queued"), (1, "email", "queued")]
    deliveries = gateway.settled(accepted["id"])
    assert [each["id"] for each in deliveries] == [each["id"] for each in accepted["deliveries"]]
    assert statuses(deliveries) == ["sent"] * 4
    assert [each["address"] for each in deliveries[:3]] == [address, phone, gateway.web.url]
    assert gateway.mail.wait(address).message["to"].addresses[0].display_name == "Zoë"
    assert text_to(gateway, phone)["Body"] == gateway.web.at(path)[0].json["data"]["text"] == "Shipped"


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"code": "mesage"}, "/code"),
        ({"colour": "red"}, "/colour"),
        ({"to/email": "a"}, "/to~1email"),
        ({"parameters": {}}, "/parameters/text"),
        ({"parameters": None}, "/parameters/text"),
        ({"parameters": {"text": 5}}, "/parameters/text"),
        ({"parameters": []}, "/parameters"),
        ({"to": None}, "/to"),
        ({"to": []}, "/to"),
        ({"to": "zoe@example.com"}, "/to"),
        ({"to": {"name": "Zoë"}}, "/to"),
        ({"to": [ZOE, {"email": "nobody"}]}, "/to/1/email"),
        ({"to": [ZOE, {"mail": "a@example.com"}]}, "/to/1/mail"),
        ({"to": [ZOE, {"id": "nobody"}]}, "/to/1/id"),
        ({"to": ZOE | {"phone": "555"}}, "/to/phone"),
        ({"to": ZOE | {"locale": "not a locale"}}, "/to/locale"),
        ({"to": ZOE | {"timezone": "Mars/Base"}}, "/to/timezone"),
        ({"to": ZOE | {"webhook": "ops"}}, "/to/webhook"),
        ({"to": ZOE | {"webhook": {"endpoint": "outcomes"}}}, "/to/webhook/endpoint"),
        ({"to": ZOE | {"webhook": {"secrets": ["x"]}}}, "/to/webhook"),
        ({"send_at": "2030-01-01T09:00:00"}, "/send_at"),
        ({"send_at": "9999-01-01T09:00:00Z"}, "/send_at"),
        ({"send_at": LATER, "expires_at": LATER}, "/expires_at"),
        ({"expires_at": LATER, "expires_in": 5}, "/expires_in"),
        ({"expires_in": 0}, "/expires_in"),
        ({"priority": "urgent"}, "/priority"),
        ({"reply_to": "a@example.com\r\nBcc: b@example.com"}, "/reply_to"),
        ({"cc": ["a@example.com", "b"]}, "/cc/1"),
        ({"to": [ZOE, ZOE], "bcc": "a@example.com"}, "/bcc"),
        ({"to": {"phone": "+12025550123"}, "cc": "a@example.com"}, "/cc"),
        ({"attachments": [FILE | {"content": "not base64!"}]}, "/attachments/0/content"),
        ({"attachments": [FILE | {"content_type": "text"}]}, "/attachments/0/content_type"),
        ({"code": "values", "parameters": {"name": "Zoë"}}, "/parameters/cart"),
    ],
)
def test_a_bad_request_names_its_field_and_queues_nothing(gateway, changes, pointer):
    request = {"code": "message", "parameters": {"text": "Hello"}, "to": ZOE} | changes
    assert refused(gateway.client.post("/notify", json=request)) == [pointer]
    assert not search(gateway, recipient=ZOE["email"])


def test_a_misspelt_code_gets_a_suggestion(gateway):
    assert 'did you mean "message"' in gateway.post(ZOE, code="mesage").json()["detail"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"code=message", b'{"code": "\xff"}', b'{"code": "message", "parameters": {"text": "\\ud800"}}']
)
def test_a_body_that_is_not_json_is_a_400(gateway, body):
    refused(gateway.client.post("/notify", content=body), 400)


@pytest.mark.parametrize(
    ("number", "status"),
    [("1e400", 422), ("9" * 5000, 422), ("1e-400", 202), ("9" * 40, 202), ("0." + "3" * 40, 202)],
    ids=lambda value: str(value)[:8],
)
def test_an_extreme_number_is_taken_or_refused_by_name(gateway, number, status):
    body = f"""{{"code": "mail", "to": {{"email": "{new_address()}"}}, "parameters": {{"text": "a", "n": {number}}}}}"""
    reply = gateway.client.post("/notify", content=body, headers={"idempotency-key": unique()})
    assert reply.status_code == status
    assert status == 202 or refused(reply) == ["/parameters"]


def test_a_saved_file_with_a_byte_order_mark_is_read(gateway):
    address = new_address()
    request = {"code": "order.invoice", "parameters": {"email": address}}
    body = json.dumps(request, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert gateway.client.post("/notify", content=body).status_code == 202
    assert gateway.mail.wait(address).text.strip() == "Invoice"


def nested(levels):
    return {"text": "a"} | ({"inner": nested(levels - 1)} if levels > 1 else {})


def test_each_limit_admits_its_own_size_and_refuses_one_more(gateway):
    def sized(size):
        return {"text": "a" * (size - len('{"text":""}'))}

    for field, make, most in [
        ("parameters", sized, 256 * 1024),
        ("parameters", nested, 32),
        ("to", lambda count: [{"email": "many@example.com"}] * count, 1000),
        ("cc", lambda count: ["copied@example.com"] * count, 999),
        ("attachments", lambda count: [FILE] * count, 100),
    ]:
        request = {"code": "mail", "to": {"email": new_address()}, "send_at": LATER}
        gateway.notify(**request | {field: make(most)})
        assert refused(gateway.post(**request | {field: make(most + 1)}), 413) == [f"/{field}"]


def test_endless_nesting_is_refused(gateway):
    refused(gateway.client.post("/notify", content=b'{"parameters":' + b"[" * 500_000), 413)


@pytest.mark.parametrize("path", ["/notify", "/notify/batch", "/events", "/erasures"])
@pytest.mark.parametrize("declared", [True, False])
def test_a_body_is_refused_at_the_limit_without_waiting_for_its_end(gateway, path, declared):
    size, place = 32 * 2**20 + 1, urlsplit(gateway.url)
    framing = f"Content-Length: {size}\r\n\r\n" if declared else f"Transfer-Encoding: chunked\r\n\r\n{size + 9:x}\r\n"
    with socket.create_connection((place.hostname, place.port), 10) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEYS['shop']}\r\n{framing}"
        connection.sendall(head.encode() + (b"" if declared else b" " * size))
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_batch_answers_each_item_in_its_place(gateway):
    def item(number):
        to = {"email": "nobody" if number % 7 == 3 else f"batch{number}@example.com"}
        return 5 if number == 500 else {"code": "mail", "parameters": {"text": "a"}, "to": to, "send_at": LATER}

    items = [item(number) for number in range(1000)]
    results = gateway.client.post("/notify/batch", json={"notifications": items}).json()["results"]
    assert [each["status"] for each in results] == [422 if n % 7 == 3 or n == 500 else 202 for n in range(1000)]
    assert results[3]["errors"][0]["pointer"] == "/to/email"
    for number in (0, 501, 999):
        assert gateway.deliveries(results[number]["id"])[0]["address"] == f"batch{number}@example.com"
    assert refused(gateway.client.post("/notify/batch", json={"notifications": [*items, 5]}), 413) == ["/notifications"]
    assert gateway.client.post("/notify/batch", json={"notifications": []}).json() == {"results": []}


def test_copies_share_one_mail_and_a_blind_copy_is_in_no_header(gateway):
    to, long, named, blind = new_address(), "a" * 30 + unique() + "@example.com", new_address(), new_address()
    content = bytes(range(256)) * 40
    file = {"filename": "Rechnung für Zoë.pdf", "content_type": "application/pdf"}
    file["content"] = base64.encodebytes(content).decode()
    extras = {"cc": [long, f"Zoë <{named}>"], "bcc": [blind, to.upper()], "reply_to": "Help <help@example.com>"}
    assert outcome(gateway, {"email": to}, attachments=[file], **extras) == ["sent"] * 4
    mails = [gateway.mail.wait(address) for address in (to, long, named, blind)]
    assert len({mail.message["message-id"] for mail in mails}) == 1
    for mail in mails:
        copies = [(each.display_name, each.addr_spec) for each in mail.message["cc"].addresses]
        assert (mail.message["to"], copies) == (to, [("", long), ("Zoë", named)])
        assert mail.message["reply-to"] == "Help <help@example.com>"
        assert blind.encode() not in mail.raw
        [attachment] = mail.message.iter_attachments()
        assert (attachment.get_filename(), attachment.get_content()) == (file["filename"], content)


def test_each_copy_has_a_status_and_only_the_deferred_one_is_retried(gateway):
    to, gone, busy = new_address(), new_address(), new_address()
    gateway.mail.refuse(gone, "550 5.1.1 no such user")
    gateway.mail.refuse(busy, "450 later")
    deliveries = gateway.settled(gateway.notify({"email": to}, cc=[gone, busy]))
    assert [(each["status"], len(each["attempts"])) for each in deliveries] == [("sent", 1), ("failed", 1), ("sent", 2)]
    assert [len(gateway.mail.to(each)) for each in (to, gone, busy)] == [1, 0, 1]


def test_an_endpoint_serves_only_the_tenants_that_it_lists(gateway):
    to = {"webhook": {"endpoint": "ops"}}
    assert outcome(gateway, to) == ["sent"]
    assert refused(gateway.post(to, headers=auth("other"))) == ["/to/webhook/endpoint"]


def test_a_webhooks_path_and_secrets_are_never_shown(gateway):
    path, secret = unique(), "whsec_" + base64.b64encode(unique().encode()).decode()
    id = gateway.notify({"webhook": {"url": f"{gateway.web.url}/{path}", "secrets": [secret]}})
    shown = json.dumps(gateway.settled(id)) + gateway.logs()
    assert gateway.web.at(f"/{path}") and path not in shown and secret not in shown


def test_cancelling_takes_the_notifications_id_and_never_one_deliverys(gateway):
    id = gateway.notify([{"email": new_address()}, {"email": new_address()}], send_at=LATER)
    refused(gateway.client.post(f"/notifications/{id}-1/cancel"), 404)
    assert statuses(gateway.deliveries(id)) == ["scheduled"] * 2
    assert statuses(gateway.client.post(f"/notifications/{id}/cancel").json()["deliveries"]) == ["cancelled"] * 2


def test_an_unknown_route_or_method_is_a_problem_too(gateway):
    refused(gateway.client.get("/notifications"), 404)
    refused(gateway.client.get("/notify"), 405)


async def test_a_list_of_millions_is_refused_without_being_built(gateway):
    many = b"[" + b"{}," * 5_000_000 + b"{}]"
    batch, single = b'{"notifications":%s}' % many, b'{"code":"mail","to":%s}' % many
    tracemalloc.start()
    try:
        with pytest.raises(Refused, match="more than 1,000"):
            await anext(parse_in_turns(parse_request, wire.parse_batch(jsoncodec.decoder(wire.Items), many), ""))
        with pytest.raises(Refused, match="values"):
            wire.parse(jsoncodec.decoder(NotifyRequest), single)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    refused(gateway.client.post("/notify/batch", content=batch), 413)
    refused(gateway.client.post("/notify", content=single), 413)


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ({"params": {}}, "did you mean `parameters`?"),
        ({"to": [{"emial": "zoe@example.com"}]}, "did you mean `email`?"),
        ({"to": "zoe@example.com"}, '{"email": "zoe@example.com"}'),
        ({"send_at": "2030-01-01 10:00"}, "2030-01-31T09:30:00Z"),
        ({"send_at": "2030-01-01T10:00:00"}, "with an offset"),
    ],
)
def test_a_common_slip_is_told_its_remedy(gateway, slip, advice):
    assert advice in gateway.client.post("/notify", json={"code": "mail"} | slip).json()["detail"]
