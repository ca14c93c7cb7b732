import base64
import json
from contextlib import closing

import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from standardwebhooks import Webhook
from vonage import Auth

from tests.api.helpers import (
    PUBLIC_URL,
    REPORTING_SECRET,
    becomes,
    everything_in,
    from_twilio,
    new_phone,
    outcome,
    refused,
    search,
    statuses,
    template,
    text_to,
    twilio_reports,
    unique,
    without_key,
)
from tests.support import WEBHOOK_SECRET, Deployment, Reply, auth, eventually, new_address
from tests.support.web import TWILIO_MESSAGES

TOPIC = "arn:aws:sns:eu-west-1:123456789012:ses-events"
SES_SEND, CERTIFICATE = "/v2/email/outbound-emails", "/SimpleNotificationService-0a1b.pem"
AUTHORITY = trustme.CA(key_type=trustme.KeyType.RSA)
SNS_KEY = load_pem_private_key(AUTHORITY.private_key_pem.bytes(), None)
NO_MAILBOX = {"bounceType": "Permanent", "bounceSubType": "General", "bouncedRecipients": [{"status": "5.1.1"}]}


@pytest.mark.parametrize(
    ("reports", "status"),
    [
        (["queued", "sent"], "sent"),
        (["delivered", "sent", "delivered"], "delivered"),
        (["delivered", "undelivered"], "delivered"),
        (["undelivered", "sent", "undelivered", "delivered"], "bounced"),
    ],
)
def test_a_status_only_moves_forward(gateway, reports, status):
    phone = new_phone()
    id = gateway.notify({"phone": phone})
    gateway.settled(id)
    for report in reports:
        twilio_reports(gateway, phone, report)
    assert statuses(gateway.deliveries(id)) == statuses(search(gateway, recipient=phone, status=status)) == [status]


def test_a_receipt_that_twilio_did_not_sign_for_this_delivery_changes_nothing(gateway):
    phone = new_phone()
    id, other = gateway.notify({"phone": phone}), gateway.notify({"phone": new_phone()})
    url, form = text_to(gateway, phone)["StatusCallback"].partition("#")[0], {"MessageStatus": "delivered"}
    refused(without_key(gateway, "POST", url, data=form), 403)
    refused(from_twilio(gateway, url, token="another", **form), 403)
    signed = from_twilio(gateway, url, **form).request.headers["x-twilio-signature"]
    reply = without_key(gateway, "POST", url.replace(id, other), data=form, headers={"x-twilio-signature": signed})
    assert refused(reply, 403) == [] and "X-Twilio-Signature" in reply.json()["detail"]
    assert statuses(gateway.settled(other)) == ["sent"]
    refused(without_key(gateway, "POST", "/receipts/email"), 403)
    refused(without_key(gateway, "POST", "/receipts/sms", content=b"a" * 600_000), 413)


@pytest.mark.parametrize("answer", [Reply(201, {"sid": "SM1"}), Reply(drop=True)])
def test_a_receipt_may_come_before_our_own_record_of_the_send(gateway, answer):
    phone = new_phone()
    gateway.web.script(TWILIO_MESSAGES, answer)
    with gateway.web.holding():
        id = gateway.notify({"phone": phone})
        twilio_reports(gateway, phone, "delivered")
    eventually(lambda: gateway.deliveries(id)[0]["attempts"])
    assert statuses(gateway.deliveries(id)) == ["delivered"]


def test_each_outcome_is_reported_once_signed_and_reports_cause_no_reports(gateway):
    def reports():
        return [each for each in gateway.web.at("/outcomes") if each.json["data"]["notification"] == id]

    phone = new_phone()
    gateway.web.script("/outcomes", 410)
    id = gateway.notify({"phone": phone}, headers={"authorization": f"Bearer {REPORTING_SECRET}"})
    eventually(reports)
    for _ in range(2):
        twilio_reports(gateway, phone, "delivered")
    eventually(lambda: statuses(search(gateway, code="gateway.outcome")) == ["sent", "failed"])
    bodies = [Webhook(WEBHOOK_SECRET).verify(each.body, each.headers) for each in reports()]
    expected = {"notification": id, "delivery": f"{id}-0", "code": "message", "channel": "sms", "recipient": 0}
    expected["tenant"] = "shop"
    assert [body["data"] for body in bodies] == [expected | {"status": status} for status in ("sent", "delivered")]
    assert {body["type"] for body in bodies} == {"gateway.outcome"}


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """Mail through SES, and texts through Vonage."""
    with closing(Deployment(tmp_path_factory.mktemp("others"))) as gateway:
        web, login = gateway.web, {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "example"}
        ses = {"adapter": "ses", "region": "eu-west-1", "sender": "shop@example.com", "topic_arn": TOPIC, **login}
        vonage = {"adapter": "vonage", "api_key": "abc", "api_secret": "def", "sender": "+12025550100"}
        gateway.settings |= {
            "public_url": PUBLIC_URL,
            "email": ses | {"base_url": web.url, "sns_base_url": web.url},
            "sms": vonage | {"base_url": web.url, "signature_secret": "sign", "signature_method": "sha256"},
        }
        secret = '[parameters]\ntext = { type = "string", writeOnly = true }'
        gateway.write_template("pin", template(f'channels = ["email"]\nfallback = ["sms"]\n{secret}'))
        web.always(CERTIFICATE, Reply(200, AUTHORITY.cert_pem.bytes()))
        web.always(SES_SEND, lambda _: Reply(200, {"MessageId": unique()}))
        web.always("/sms/json", lambda _: Reply(200, {"messages": [{"status": "0", "message-id": unique()}]}))
        yield gateway.start()


def from_ses(gateway, message_id, kind, details=None, **tampered):
    event = {"notificationType": kind, kind.lower(): details or {}, "mail": {"messageId": message_id}}
    fields = {
        "Message": json.dumps(event),
        "MessageId": "1",
        "Timestamp": "t",
        "TopicArn": TOPIC,
        "Type": "Notification",
    }
    signature = SNS_KEY.sign(
        "".join(f"{name}\n{value}\n" for name, value in fields.items()).encode(), PKCS1v15(), SHA256()
    )
    fields |= {"Signature": base64.b64encode(signature).decode(), "SignatureVersion": "2"}
    body = json.dumps(fields | {"SigningCertURL": gateway.web.url + CERTIFICATE} | tampered)
    return without_key(gateway, "POST", "/receipts/email", content=body, headers={"content-type": "text/plain"})


def sent_by_ses(gateway, to, **fields):
    id = gateway.notify(to, **fields)
    return id, gateway.settled(id)[0]["attempts"][0]["provider_id"]


@pytest.mark.parametrize(
    ("kind", "details", "status", "reasons"),
    [
        ("Delivery", None, "delivered", []),
        ("Bounce", NO_MAILBOX, "bounced", ["bounce"]),
        ("Bounce", NO_MAILBOX | {"bouncedRecipients": [{"status": "5.7.1"}]}, "bounced", []),
        ("Complaint", None, "sent", ["complaint"]),
    ],
)
def test_ses_suppresses_only_a_missing_mailbox_or_a_complaint(others, kind, details, status, reasons):
    address = new_address()
    id, message_id = sent_by_ses(others, {"email": address})
    refused(from_ses(others, message_id, kind, details, Timestamp="changed"), 403)
    assert statuses(others.deliveries(id)) == ["sent"]
    assert [from_ses(others, message_id, kind, details).status_code for _ in range(2)] == [204, 204]
    assert statuses(others.deliveries(id)) == [status]
    rows = others.client.get("/suppressions", params={"address": address}).json()["suppressions"]
    assert [row["reason"] for row in rows] == reasons
    assert outcome(others, {"email": address}) == ["suppressed" if reasons else "sent"]


def test_a_bounce_that_outruns_our_record_waits_for_it_and_starts_the_fallback(others):
    message_id = unique()
    others.web.script(SES_SEND, Reply(200, {"MessageId": message_id}))
    assert from_ses(others, message_id, "Bounce", NO_MAILBOX).status_code == 204
    becomes(others, others.notify({"email": new_address(), "phone": new_phone()}, code="pin"), "bounced", "sent")


def test_a_mailbox_found_missing_after_delivery_is_a_bounce(others):
    id, message_id = sent_by_ses(others, {"email": new_address()})
    for kind, details in [("Delivery", None), ("Bounce", NO_MAILBOX), ("Delivery", None)]:
        from_ses(others, message_id, kind, details)
    assert statuses(others.deliveries(id)) == ["bounced"]


@pytest.mark.parametrize("reason", ["bounce", "complaint"])
@pytest.mark.parametrize("fate", ["evicted", "erased"])
def test_a_complaint_or_a_bounce_suppresses_whatever_became_of_its_record(others, reason, fate):
    address, redis = new_address(), others.redis.client
    id, message_id = sent_by_ses(others, {"email": address})
    if fate == "erased":
        others.client.post("/erasures", json={"email": address})
    else:
        redis.config_set("maxmemory", int(redis.info("memory")["used_memory"] * 0.5))
        eventually(lambda: not redis.exists(f"gw:n:{id}"))
        redis.config_set("maxmemory", 0)
        assert not redis.keys(f"gw:reference:*{message_id}")
    named = [{"emailAddress": f"Zoe <{address.upper()}>", "status": "5.1.1"}]
    details = NO_MAILBOX | {"bouncedRecipients": named, "complainedRecipients": named}
    assert from_ses(others, message_id, reason.title(), details).status_code == 204
    assert address not in everything_in(redis).lower()
    assert outcome(others, {"email": address}) == ["suppressed"]
    assert outcome(others, {"email": address}, headers=auth("other")) == ["sent" if fate == "erased" else "suppressed"]


def test_a_bounce_does_not_bring_back_an_erased_secret(others):
    id, message_id = sent_by_ses(others, {"email": new_address()}, text="481516", code="pin")
    quoting = [{"status": "5.1.1", "diagnosticCode": "smtp; 550 5.1.1 User unknown (Subject: Q481516)"}]
    from_ses(others, message_id, "Bounce", NO_MAILBOX | {"bouncedRecipients": quoting})
    assert others.deliveries(id)[0]["reason"].endswith("550 5.1.1 User unknown Subject: •••")
    assert "q481516" not in everything_in(others.redis.client)


def test_a_late_bounce_does_not_bring_back_an_erased_address(others):
    address = new_address()
    id, message_id = sent_by_ses(others, {"email": address})
    others.client.post("/erasures", json={"email": address})
    quoting = [{"status": "5.1.1", "diagnosticCode": f"550 <{address}> unknown"}]
    from_ses(others, message_id, "Bounce", NO_MAILBOX | {"bouncedRecipients": quoting})
    assert statuses(others.deliveries(id)) == ["bounced"]
    assert address not in everything_in(others.redis.client)


@pytest.mark.parametrize(("method", "carrier"), [("GET", "params"), ("POST", "data"), ("POST", "json")])
def test_vonage_reports_by_query_form_or_json(others, method, carrier):
    def report(secret, **fields):
        fields["timestamp"] = "1800000000"
        fields["sig"] = Auth(api_key="abc", signature_secret=secret, signature_method="sha256").sign_params(fields)
        return without_key(others, method, "/receipts/sms", **{carrier: fields})

    phone = new_phone()
    id = others.notify({"phone": phone})
    receipt = {"client-ref": others.settled(id)[0]["id"], "messageId": "V1"}
    refused(report("another", status="failed", **receipt), 403)
    assert [report("sign", status=each, **receipt).status_code for each in ("delivered", "buffered")] == [204, 204]
    assert statuses(others.deliveries(id)) == ["delivered"]
    report("sign", msisdn=phone[1:], text="Stop")
    assert outcome(others, {"phone": phone}) == ["suppressed"]
