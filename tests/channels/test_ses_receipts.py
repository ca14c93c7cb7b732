import base64
import json
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from channels.contract import Callback, Receipt
from channels.email.ses_events import read_event
from channels.errors import Unverified
from tests.channels.samples import AWS, RECEIPT_URL, SENDER, failure, mail
from tests.channels.standins import http

TOPIC = "arn:aws:sns:eu-west-1:123456789012:ses-events"
DELIVERY = json.dumps({"notificationType": "Delivery", "mail": {"messageId": "id-1"}})


@pytest.fixture(scope="module")
def identity():
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    return load_pem_private_key(authority.private_key_pem.bytes(), None), authority.cert_pem.bytes()


@pytest.fixture
def ses(build, web, identity):
    web.usual = http(200, identity[1])
    usual = AWS | {"sender": SENDER, "topic_arn": TOPIC, "receipt_url": RECEIPT_URL}
    return lambda **changes: build("email", "ses", base_url=web.url, sns_base_url=web.url, **usual | changes)


@pytest.fixture
def from_sns(web, identity):
    def post(version="1", then=None, **changes):
        fields = {"Type": "Notification", "MessageId": "1", "TopicArn": TOPIC, "Message": DELIVERY, "Timestamp": "t"}
        fields |= changes
        text = "".join(f"{name}\n{value}\n" for name, value in sorted(fields.items()) if value is not None)
        signature = identity[0].sign(text.encode(), PKCS1v15(), SHA1() if version == "1" else SHA256())
        fields |= {"Signature": base64.b64encode(signature).decode(), "SignatureVersion": version}
        fields |= {"SigningCertURL": f"{web.url}/SimpleNotificationService-0a1b.pem"}
        return Callback(RECEIPT_URL, {}, json.dumps(fields | (then or {})).encode())

    return post


async def test_both_signature_versions_are_read_with_one_download(ses, from_sns, web):
    adapter = ses()
    for callback in (from_sns("1"), from_sns("2", Subject="Événement"), from_sns("2", Subject=None)):
        assert await adapter.receipts(callback) == [Receipt("delivered", provider_id="id-1")]
    assert len(web.received) == 1


@pytest.mark.parametrize(
    "then",
    [
        {"Message": "{}"},
        {"Signature": ""},
        {"Signature": "é"},
        {"SignatureVersion": "3"},
        {"Type": 1},
        {"Message": "\ud800"},
    ],
)
async def test_an_altered_message_is_refused(ses, from_sns, then):
    with pytest.raises(Unverified):
        await ses().receipts(from_sns(then=then))


async def test_another_topic_or_certificate_is_refused_before_any_download(ses, from_sns, web):
    name = "SimpleNotificationService-0a1b.pem"
    urls = [
        f"http://localhost:{web.port}/{name}",
        f"{web.url}/x/{name}",
        f"{web.url}/{name}?a",
        f"{web.url}/?a=/{name}",
    ]
    callbacks = [from_sns(then={"SigningCertURL": url}) for url in urls]
    for callback in (*callbacks, from_sns(TopicArn=TOPIC.replace("123", "999")), Callback(RECEIPT_URL, {}, b"\xff[")):
        with pytest.raises(Unverified):
            await ses().receipts(callback)
    with pytest.raises(Unverified, match="topic_arn"):
        await ses(topic_arn=None).receipts(from_sns())
    assert not web.received


async def test_a_certificate_that_cannot_be_had_now_is_not_a_forgery(ses, from_sns, web):
    web.script.append(http(503))
    adapter = ses()
    assert (await failure(adapter.receipts(from_sns()))).kind == "transient"
    assert await adapter.receipts(from_sns())


async def test_a_subscription_is_confirmed_at_sns_itself(ses, from_sns, web):
    callback = from_sns(Type="SubscriptionConfirmation", Token="a+b", SubscribeURL=f"{web.url}/elsewhere")
    assert await ses().receipts(callback) == []
    target = urlsplit(web.received[1].target)
    assert target.path == "/"
    assert parse_qs(target.query) == {"Action": ["ConfirmSubscription"], "TopicArn": [TOPIC], "Token": ["a+b"]}


async def test_a_receipt_is_expected_only_with_a_topic_and_a_public_url(ses, web):
    web.usual = http(200, {"MessageId": "id-1"})
    adapters = (ses(), ses(topic_arn=None), ses(receipt_url=None))
    assert [(await each.send(mail())).receipt_expected for each in adapters] == [True, False, False]


def bounce(kind, **recipient):
    first, second = kind.split("/")
    return "Bounce", {"bounceType": first, "bounceSubType": second, "bouncedRecipients": [recipient]}


@pytest.mark.parametrize("type_field", ["notificationType", "eventType"])
@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (bounce("Permanent/General", status="5.1.1"), [("bounced", "bounce")]),
        (bounce("Permanent/General", status="5.3.0", diagnosticCode="smtp; 550 user unknown"), [("bounced", "bounce")]),
        (bounce("Permanent/NoEmail"), [("bounced", "bounce")]),
        (bounce("Permanent/General", status="5.7.1", diagnosticCode="smtp; 550 blocked"), [("bounced", None)]),
        (bounce("Permanent/OnAccountSuppressionList"), [("bounced", "bounce")]),
        (("Complaint", {"complaintSubType": "OnAccountSuppressionList"}), [("bounced", "complaint")]),
        (bounce("Transient/MailboxFull"), [("bounced", None)]),
        (bounce("Transient/General"), []),
        (("Complaint", {"complaintFeedbackType": "abuse"}), [(None, "complaint")]),
        (("Complaint", {}), [(None, "complaint")]),
        (("Complaint", {"complaintFeedbackType": "not-spam"}), []),
        (("Reject", {"reason": "Bad content"}), [("bounced", None)]),
        (("Open", {}), []),
    ],
)
def test_only_a_missing_mailbox_or_a_complaint_suppresses(type_field, event, expected):
    name, details = event
    receipts = read_event(json.dumps({type_field: name, name.lower(): details, "mail": {"messageId": "id-1"}}))
    assert [(each.status, each.suppress) for each in receipts] == expected


def test_a_link_that_a_bounce_quotes_keeps_only_its_host():
    name, details = bounce("Permanent/General", diagnosticCode="554 https://example.com/reset?t=CANARY is listed")
    (receipt,) = read_event(json.dumps({"eventType": name, "bounce": details, "mail": {"messageId": "id-1"}}))
    assert receipt.detail == "Permanent/General 554 https://example.com/*** is listed"


def test_the_test_message_of_a_new_topic_is_ignored():
    assert read_event("Successfully validated SNS topic for Amazon SES event publishing.") == []
