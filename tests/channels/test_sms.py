import hashlib
import json
from urllib.parse import urlencode

import pytest
from twilio.request_validator import RequestValidator
from vonage_http_client import Auth

from channels.contract import Callback, Consent, Receipt
from channels.errors import Unverified
from channels.sms.segments import Measure, measure
from tests.channels.samples import PASSWORD, RECEIPT_URL, TWILIO, VONAGE, failure, sms, verdict
from tests.channels.standins import http

PHONE = "+12025550123"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a" * 160, Measure("GSM-7", 1)),
        ("a" * 159 + "€", Measure("GSM-7", 2)),
        ("a" * 306, Measure("GSM-7", 2)),
        ("a" * 152 + "€" + "a" * 152, Measure("GSM-7", 3)),
        ("{" * 69 + "Ж", Measure("UCS-2", 1, "Ж")),
        ("a" * 69 + "🎉", Measure("UCS-2", 2, "🎉")),
        ("a" * 70 + "’", Measure("UCS-2", 2, "’")),
        ("a" * 65 + "👍🏽" + "a" * 65, Measure("UCS-2", 3, "👍")),
        ("é`ç", Measure("UCS-2", 1, "`")),
    ],
)
def test_segments(text, expected):
    assert measure(text) == expected


@pytest.fixture
def twilio(build, web):
    web.usual = http(201, {"sid": "SM1"})
    return lambda **changes: build("sms", "twilio", receipt_url=RECEIPT_URL, base_url=web.url, **TWILIO | changes)


def from_twilio(form, url=f"{RECEIPT_URL}?delivery=n1-0", signed_url=None, token=PASSWORD):
    signature = RequestValidator(token).compute_signature(signed_url or url, form)
    return Callback(url, {"x-twilio-signature": signature}, urlencode(form).encode())


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (21610, ("permanent", False, "stop")),
        (21408, ("permanent", False, None)),  # one country is off; the others still work
        (21606, ("misconfigured", True, None)),
        (21611, ("transient", True, None)),
    ],
)
async def test_twilios_code_decides(twilio, web, code, expected):
    web.script.append(http(400, {"code": code, "message": "No"}))
    assert verdict(await failure(twilio().send(sms()))) == expected


async def test_twilio_is_asked_for_receipts_only_if_they_can_be_verified(twilio, web):
    assert (await twilio(sender="+1 (202) 555-0100").send(sms())).receipt_expected
    keyed = twilio(auth_token=None, api_key="SK1", api_secret="x", sender=None, messaging_service_sid="MG1")
    assert not (await keyed.send(sms())).receipt_expected
    callback = f"{RECEIPT_URL}?delivery=n1-0#rc=3&rp=all"
    assert [call.form for call in web.received] == [
        {"To": PHONE, "Body": "Hello", "From": "+12025550100", "StatusCallback": callback},
        {"To": PHONE, "Body": "Hello", "MessagingServiceSid": "MG1"},
    ]
    with pytest.raises(Unverified):
        await keyed.receipts(from_twilio({}, token=""))


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"MessageStatus": "delivered", "Empty": "", "Ü": "a+b &c"}, [Receipt("delivered", "", "n1-0", "SM1")]),
        ({"MessageStatus": "sent", "Body": "STOP", "From": PHONE}, []),
        (
            {"MessageStatus": "undelivered", "ErrorCode": "30007"},
            [Receipt("bounced", "Twilio reports undelivered, error 30007", "n1-0", "SM1")],
        ),
        (
            {"MessageStatus": "failed", "ErrorCode": "21610"},
            [Receipt("bounced", "Twilio reports failed, error 21610", "n1-0", "SM1", "stop")],
        ),
        ({"SmsStatus": "received", "From": PHONE, "Body": " Stop. "}, [Consent(PHONE, False)]),
        ({"From": PHONE, "Body": "start"}, [Consent(PHONE, True)]),
        ({"From": PHONE, "Body": "ARRET", "OptOutType": "STOP"}, [Consent(PHONE, False)]),
        ({"From": PHONE, "Body": "don't stop"}, []),
    ],
)
async def test_twilio_callbacks_signed_by_its_sdk_are_read(twilio, form, expected):
    assert await twilio().receipts(from_twilio({"MessageSid": "SM1"} | form)) == expected


async def test_twilios_sdk_and_we_accept_the_same_signatures(twilio):
    form, url = {"MessageStatus": "delivered"}, f"{RECEIPT_URL}?delivery=n1-0"
    with_port, good = url.replace(".com", ".com:443"), from_twilio(form)
    cases = [
        (from_twilio(form, url, with_port), True),
        (from_twilio(form, with_port, url), True),
        (from_twilio(form, token="another"), False),
        (from_twilio(form, url + "1", url), False),
        (Callback(url, from_twilio({"MessageStatus": "failed"}).headers, good.body), False),
        (Callback(url, {"x-twilio-signature": "é"}, good.body), False),
        (Callback(url, {}, good.body), False),
    ]
    for callback, valid in cases:
        signature = callback.headers.get("x-twilio-signature", "")
        assert RequestValidator(PASSWORD).validate(callback.url, form, signature) == valid
        if valid:
            assert await twilio().receipts(callback)
        else:
            with pytest.raises(Unverified):
                await twilio().receipts(callback)


@pytest.fixture
def vonage(build, web):
    web.usual = http(200, {"messages": [{"status": "0", "message-id": "V1"}]})
    usual = VONAGE | {"receipt_url": RECEIPT_URL, "signature_secret": "sign", "signature_method": "sha256"}
    return lambda **changes: build("sms", "vonage", base_url=web.url, **usual | changes)


def signed_by_vonage(fields, method="sha256", secret="sign"):
    fields = {"timestamp": "1800000000"} | fields
    sdk = Auth(api_key="abc123", signature_secret=secret, signature_method=method)
    return fields | {"sig": sdk.sign_params(fields).upper()}


def as_query(fields):
    return Callback(f"{RECEIPT_URL}?{urlencode(fields)}", {}, b"")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["4"], ("misconfigured", True, None)),
        (["33"], ("permanent", False, None)),
        (["0", "1"], ("uncertain", False, None)),
        (["777"], ("transient", False, None)),
    ],
)
async def test_a_vonage_failure_inside_a_200_is_not_sent(vonage, web, statuses, expected):
    web.script.append(http(200, {"messages": [{"status": each, "error-text": "No"} for each in statuses]}))
    assert verdict(await failure(vonage().send(sms()))) == expected


async def test_vonage_is_asked_for_receipts_only_if_they_can_come(vonage, web):
    assert (await vonage().send(sms("Ж"))).receipt_expected
    assert not (await vonage(signature_secret=None).send(sms("é€"))).receipt_expected
    assert not (await vonage(receipt_url=RECEIPT_URL + "x" * 100).send(sms())).receipt_expected
    assert [[call.form.get(name) for name in ("to", "type", "client-ref", "callback")] for call in web.received] == [
        ["12025550123", "unicode", "n1-0", RECEIPT_URL],
        *[["12025550123", "text", "n1-0", None]] * 2,
    ]


@pytest.mark.parametrize("method", ["md5", "sha1", "sha256", "sha512"])
async def test_a_vonage_receipt_is_read_from_a_query_a_form_or_json(vonage, method):
    fields = signed_by_vonage({"status": "delivered", "client-ref": "n1-0", "messageId": "V1", "x": "a&b=c"}, method)
    form = Callback(RECEIPT_URL, {}, urlencode(fields).encode())
    document = Callback(RECEIPT_URL, {"content-type": "application/json"}, json.dumps(fields).encode())
    for callback in (as_query(fields), form, document):
        assert await vonage(signature_method=method).receipts(callback) == [Receipt("delivered", "", "n1-0", "V1")]


async def test_vonages_default_signature_is_a_plain_hash(vonage):
    fields = {"msisdn": PHONE[1:], "text": "STOP", "sig": hashlib.md5(b"&msisdn=12025550123&text=STOPsign").hexdigest()}
    assert await vonage(signature_method="md5hash").receipts(as_query(fields)) == [Consent(PHONE, False)]


@pytest.mark.parametrize(("status", "outcomes"), [("failed", ["bounced"]), ("expired", ["bounced"]), ("buffered", [])])
async def test_only_a_final_vonage_status_is_a_receipt(vonage, status, outcomes):
    receipts = await vonage().receipts(as_query(signed_by_vonage({"status": status})))
    assert [receipt.status for receipt in receipts] == outcomes


async def test_an_unsigned_or_altered_vonage_receipt_is_refused(vonage):
    good = signed_by_vonage({"status": "delivered"})
    merged = {"status=delivered&timestamp": good["timestamp"], "sig": good["sig"]}
    for fields in ({"status": "delivered"}, good | {"status": "failed"}, signed_by_vonage({}, secret="other"), merged):
        with pytest.raises(Unverified):
            await vonage().receipts(as_query(fields))
    with pytest.raises(Unverified, match="signature_secret"):
        await vonage(signature_secret=None).receipts(as_query(good))
