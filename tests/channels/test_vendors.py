"""SendGrid, Mailgun, Postmark and Resend: what is sent to each, and how its events are read."""

import base64
import json
from dataclasses import replace

import pytest

from channels.contract import Attachment, Callback, Mailbox, Reading, Receipt
from channels.errors import Unverified
from channels.registry import adapter_class
from tests.channels.samples import PASSWORD, SENDER, failure, mail, parsed, verdict
from tests.channels.standins import http
from tests.channels.vendors import NO_MAILBOX, TAG, VENDORS

URL, ZOE = "https://notify.example.com/receipts/email", "zoe@example.com"
TENANT = Mailbox("hello@tenant.example")


def only(*names):
    return pytest.mark.parametrize("name", names)


class Account:
    def __init__(self, vendor, server, build):
        self.vendor, self.server, self._build = vendor, server, build
        self.rebuild()

    def rebuild(self, **changes):
        usual = self.vendor.sending(self.server) | self.vendor.verifying | {"receipt_url": URL}
        self.adapter = self._build("email", self.vendor.name, **usual | changes)

    async def sent(self, message=None):
        await self.adapter.send(message or mail())
        return self.server.received[-1]

    async def tag(self, message=None):
        return self.vendor.tag_in(await self.sent(message))

    async def read(self, headers, body):
        found = await self.adapter.receipts(Callback(URL, headers, body))
        return list(found.reports if isinstance(found, Reading) else found)

    async def hear(self, what, tag, to=ZOE, **options):
        return await self.read(*self.vendor.post(self.vendor.event(what, tag, to), **options))


@pytest.fixture(params=VENDORS)
def name(request):
    return request.param


@pytest.fixture
def account(name, mail_server, web, build):
    web.usual = http(200, {"id": "id-1", "MessageID": "id-1"})
    return Account(VENDORS[name], mail_server if VENDORS[name].uses_smtp else web, build)


@pytest.mark.parametrize(
    ("what", "status", "suppress", "words"),
    [
        ("delivered", "delivered", None, ""),
        ("dead", "bounced", "bounce", NO_MAILBOX),
        ("blocked", "bounced", None, "550 5.7.1 Mail from 10.5.1.1 is refused, as it links to https://example.com/***"),
        ("misnamed block", "bounced", None, "550 5.7.1"),
        ("deferred", "deferred", None, " "),
        ("on their list", "bounced", None, ": "),
        ("complaint", None, "complaint", "spam"),
    ],
)
async def test_only_a_dead_mailbox_or_a_complaint_suppresses(account, what, status, suppress, words):
    [receipt] = await account.hear(what, await account.tag())
    assert replace(receipt, detail="") == Receipt(status, "", "n1-0", None, suppress, ZOE)
    assert words in receipt.detail and "CANARY" not in receipt.detail


async def test_other_mail_on_the_account_tells_only_of_dead_mailboxes(account):
    ours = await account.tag()
    assert await account.hear("opened", ours) == []
    for tag, to in ((None, ZOE), ("42", ZOE), ({"a": 1}, ZOE), (ours, "archive@example.com")):
        for what in ("delivered", "blocked", "deferred", "complaint"):
            assert await account.hear(what, tag, to) == []
        assert await account.hear("dead", tag, to) == [Receipt(None, suppress="bounce", address=to)]


async def test_another_gateways_complaint_counts_only_through_a_record(account):
    tag = await account.tag()
    account.rebuild(receipt_url="https://staging.example.com/receipts/email")
    [receipt] = await account.hear("complaint", tag)
    assert (receipt.delivery_id, receipt.address) == ("n1-0", None)


async def test_an_address_is_recognised_however_the_vendor_writes_it(account):
    tag = await account.tag(mail("Zoe.B@xn--bcher-kva.example.com"))
    assert [each.delivery_id for each in await account.hear("delivered", tag, "zoe.b@BÜCHER.example.com")] == ["n1-0"]


async def test_receipts_are_expected_only_when_they_can_come(account):
    assert (await account.adapter.send(mail())).receipt_expected
    for lacking in ("receipt_url", *account.vendor.verifying):
        account.rebuild(**{lacking: None})
        assert not (await account.adapter.send(mail())).receipt_expected
    with pytest.raises(Unverified, match=f"{lacking} is not set"):
        await account.hear("delivered", await account.tag())


async def test_what_the_vendor_did_not_sign_is_refused(account):
    event = account.vendor.event("complaint", await account.tag(), ZOE)
    headers, body = type(account.vendor)().post(event)
    garbled = dict.fromkeys(headers, "Basic é,=")
    odd = b'{"signature": {"timestamp": [1], "token": "\\ud800", "signature": "\xc3\xa9"}}'
    for callback in ((headers, body), ({}, b""), ({}, b"[" * 100_000), (garbled, odd)):
        with pytest.raises(Unverified) as raised:
            await account.read(*callback)
        assert raised.value.answer == account.vendor.forged


@only("sendgrid", "resend")
async def test_a_changed_body_is_refused(account):
    headers, body = account.vendor.post(account.vendor.event("complaint", await account.tag(), ZOE))
    with pytest.raises(Unverified, match="does not match"):
        await account.read(headers, body.replace(b"zoe", b"zed"))


@only("sendgrid", "mailgun", "resend")
async def test_a_signature_lasts_as_long_as_the_vendors_retries(account):
    tag, last_retry = await account.tag(), account.vendor.hours_of_retries * 3600
    assert await account.hear("delivered", tag, age=last_retry)
    for age in (last_retry + 3700, -400):
        with pytest.raises(Unverified, match="timestamp"):
            await account.hear("delivered", tag, age=age)


@pytest.mark.parametrize("event", [None, 7, [], {"event": {}, "type": [], "RecordType": 1, "data": "x"}])
async def test_a_signed_event_of_no_known_shape_is_passed_over(account, event):
    assert await account.read(*account.vendor.post(event)) == []


@only("sendgrid")
async def test_one_odd_event_does_not_cost_a_batch(account):
    good = account.vendor.event("delivered", await account.tag(), ZOE)
    odd = account.vendor.event("dead", None, "not an address") | {"reason": "LATIN \ud800"}
    body = json.dumps([None, odd, good]).encode().replace(b"LATIN", b"\xe9")
    assert "delivered" in [each.status for each in await account.read(*account.vendor.sign(body))]


@only("postmark")
async def test_an_out_of_office_reply_is_no_bounce(account):
    event = account.vendor.event("blocked", await account.tag(), ZOE) | {"Type": "AutoResponder"}
    assert await account.read(*account.vendor.post(event)) == []


@pytest.mark.parametrize(
    ("name", "login", "hosts"),
    [
        ("sendgrid", {"api_key": PASSWORD}, ["smtp.sendgrid.net", "smtp.eu.sendgrid.net"]),
        ("mailgun", {"username": "apikey", "password": PASSWORD}, ["smtp.mailgun.org", "smtp.eu.mailgun.org"]),
    ],
)
def test_a_region_chooses_the_relay_and_tls_is_required(name, login, hosts):
    for region, host in zip(({}, {"region": "eu"}), hosts, strict=True):
        smtp = adapter_class("email", name).Settings(sender=SENDER, **login, **region).smtp()
        assert (smtp.host, smtp.effective_port, smtp.security, smtp.username) == (host, 587, "starttls", "apikey")
        assert smtp.password.get_secret_value() == PASSWORD


@only("sendgrid", "mailgun")
async def test_a_templates_own_headers_go_beside_the_tag(account):
    got = await account.sent(mail(headers=[("X-Shop", "1")]))
    assert parsed(got.raw)["X-Shop"] == "1" and account.vendor.tag_in(got).startswith("n1-0_")


@only("postmark", "resend")
async def test_an_inline_image_is_named_by_its_content_id(account):
    logo = Attachment("a.png", "image/png", b"a", "logo")
    got = await account.sent(mail(html='<img src="cid:logo">', attachments=[logo]))
    [image] = json.loads(got.body.replace(b'"Attachments"', b'"attachments"'))["attachments"]
    assert image.get("content_id") == "logo" or image["ContentID"] == "cid:logo"


RICH = {
    "to": Mailbox(ZOE, 'Zoë "Z", B'),
    "cc": [Mailbox("cc@example.com", "Copy")],
    "subject": "Grüße\r\nBcc: x@example.com",
    "text": "half \ud800",
    "html": "<p>Hi</p>",
    "reply_to": Mailbox("help@example.com"),
    "unsubscribe_url": "https://notify.example.com/u/1",
    "headers": [("X-Shop", "1")],
    "attachments": [
        Attachment("scan.pdf", "application/octet-stream", b"\xff\x00"),
        Attachment("a.csv", "text/csv; charset=utf-8", b"a"),
    ],
}
HEADERS = {
    "Message-ID": "<n1@example.com>",
    "Auto-Submitted": "auto-generated",
    "List-Unsubscribe": "<https://notify.example.com/u/1>",
    "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
    "X-Shop": "1",
}


@only("resend")
async def test_resends_request(account):
    got = await account.sent(mail(**RICH))
    assert (got.target, got.headers["authorization"]) == ("/emails", f"Bearer {PASSWORD}")
    assert json.loads(got.body) == {
        "from": '"Shop" <shop@example.com>',
        "to": [r'"Zoë \"Z\", B" <zoe@example.com>'],
        "reply_to": "help@example.com",
        "subject": "Grüße Bcc: x@example.com",
        "text": "half ?",
        "html": "<p>Hi</p>",
        "headers": HEADERS,
        "attachments": [
            {"filename": "scan.pdf", "content": base64.b64encode(b"\xff\x00").decode()},
            {"filename": "a.csv", "content_type": "text/csv; charset=utf-8", "content": "YQ=="},
        ],
        "tags": [{"name": TAG, "value": account.vendor.tag_in(got)}],
    }


@only("resend")
async def test_a_retry_has_the_same_idempotency_key_and_nothing_else_has(account):
    messages = [mail(), mail(date=2e9), replace(mail(), id="n1-1"), mail(sender=TENANT)]
    keys = [(await account.sent(each)).headers["idempotency-key"] for each in messages]
    assert keys[0] == keys[1] and len(set(keys)) == 3


@only("postmark")
async def test_postmarks_request(account):
    account.rebuild(stream="offers")
    got = await account.sent(mail(**RICH))
    assert (got.target, got.headers["x-postmark-server-token"]) == ("/email", PASSWORD)
    assert json.loads(got.body) == {
        "From": '"Shop" <shop@example.com>',
        "To": r'"Zoë \"Z\", B" <zoe@example.com>',
        "ReplyTo": "help@example.com",
        "Subject": "Grüße Bcc: x@example.com",
        "TextBody": "half ?",
        "HtmlBody": "<p>Hi</p>",
        "Headers": [{"Name": name, "Value": value} for name, value in (HEADERS | {"X-PM-KeepID": "true"}).items()],
        "Attachments": [
            {"Name": "scan.pdf", "ContentType": "application/octet-stream", "Content": "/wA="},
            {"Name": "a.csv", "ContentType": "text/csv; charset=utf-8", "Content": "YQ=="},
        ],
        "Metadata": {TAG: account.vendor.tag_in(got)},
        "MessageStream": "offers",
    }


@only("postmark", "resend")
@pytest.mark.parametrize("copy", ["cc@example.com", "bcc@example.com"])
async def test_a_copy_names_nobody_else_since_they_would_get_it_too(account, copy):
    body = (await account.sent(mail(copy, **RICH))).body.decode()
    assert copy in body and ZOE not in body and ("Copy" in body) == (copy == "cc@example.com")


def postmark_error(code, words="no", status=422):
    return "postmark", http(status, {"ErrorCode": code, "Message": words})


def resend_error(status, name, words="no"):
    return "resend", http(status, {"statusCode": status, "name": name, "message": words})


@pytest.mark.parametrize(
    ("name", "reply", "kind"),
    [
        (*postmark_error(405), "misconfigured"),
        (*postmark_error(412), "misconfigured"),
        (*postmark_error(1235), "misconfigured"),
        (*postmark_error(406), "permanent"),
        (*postmark_error(406, status=406), "permanent"),
        (*resend_error(429, "daily_quota_exceeded"), "misconfigured"),
        (*resend_error(400, "validation_error", "API key is invalid"), "misconfigured"),
        (*resend_error(409, "concurrent_idempotent_requests"), "uncertain"),
    ],
)
async def test_a_refusal_is_judged_by_its_code(account, reply, kind):
    account.server.script.append(reply)
    assert verdict(await failure(account.adapter.send(mail()))) == (kind, kind == "misconfigured", None)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        postmark_error(400, "The 'From' address you supplied is not a Sender Signature on your account."),
        postmark_error(300, "Invalid 'From' address: 'x'."),
        resend_error(403, "validation_error", "The example.com domain is not verified."),
        resend_error(403, "validation_error", "This API key is not authorized to send emails from example.com"),
        ("sendgrid", "550 The from address does not match a verified Sender Identity."),
    ],
)
async def test_a_tenants_refused_sender_holds_up_nobody_else(account, reply):
    (account.server.script["."] if account.vendor.uses_smtp else account.server.script).extend([reply] * 2)
    assert verdict(await failure(account.adapter.send(mail(sender=TENANT)))) == ("transient", False, None)
    assert verdict(await failure(account.adapter.send(mail()))) == ("misconfigured", True, None)


async def test_too_many_is_overloaded(account):
    if account.vendor.uses_smtp:
        account.server.script["."].append("421 Domain example.com is not allowed to send: recipient limit exceeded")
    else:
        account.server.script.append(http(429, {"name": "rate_limit_exceeded", "ErrorCode": 429}))
    assert (await failure(account.adapter.send(mail()))).overloaded


@pytest.mark.parametrize(
    ("name", "reply", "words"),
    [
        (*resend_error(401, "restricted_api_key"), "may only send"),
        ("postmark", http(200, {"DeliveryType": "Sandbox"}), "delivers nothing"),
    ],
)
async def test_check_says_what_the_key_can_do(account, reply, words):
    account.server.script.append(reply)
    assert words in await account.adapter.check()


@only("postmark")
async def test_an_address_on_postmarks_own_list_is_never_taken_for_the_accounts_fault(account):
    account.server.script.append(http(422, {"ErrorCode": 406, "Message": "Inactive recipient"}))
    assert (await failure(account.adapter.send(mail()))).conclusive
