import asyncio
import json
import threading

import botocore.session
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto.core import DEFAULT_ACCOUNT_ID
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends
from moto.sns.models import sns_backends

from channels.aws import endpoint
from channels.contract import Mailbox
from tests.channels.samples import AWS, PASSWORD, SENDER, failure, mail, parsed, sms, verdict
from tests.channels.standins import http

REGION = AWS["region"]


@pytest.fixture(scope="module")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def ses(build, web):
    web.usual = http(200, {"MessageId": "id-1"})
    return lambda **changes: build("email", "ses", base_url=web.url, sender=SENDER, **AWS | changes)


async def test_moto_takes_a_mail_once_the_sender_is_verified(build, moto):
    adapter = build("email", "ses", base_url=moto, sender=SENDER, **AWS)
    backend = ses_backends[DEFAULT_ACCOUNT_ID][REGION]
    assert "MessageRejected" in (await failure(adapter.send(mail()))).words
    backend.verify_domain("example.com")
    accepted = await adapter.send(mail(subject="Grüße"))
    [sent] = backend.sent_messages
    assert (sent.id, set(sent.destinations)) == (accepted.provider_id, {"zoe@example.com"})
    assert parsed(sent.raw_data.encode())["subject"] == "Grüße"


async def test_moto_takes_a_text(build, moto):
    adapter = build("sms", "sns", base_url=moto, sender="Shop", **AWS)
    assert REGION in await adapter.check()
    accepted = await adapter.send(sms("Grüße & 🎉"))
    assert sns_backends[DEFAULT_ACCOUNT_ID][REGION].sms_messages == {
        accepted.provider_id: ("+12025550123", "Grüße & 🎉")
    }


async def test_sns_texts_are_transactional_and_name_their_sender(build, web):
    web.usual = http(200, "<MessageId>1</MessageId>")
    await build("sms", "sns", base_url=web.url, sender="+12025550100", **AWS).send(sms())
    values = [value for name, value in web.received[0].form.items() if name.endswith(("Name", "StringValue"))]
    assert values == ["AWS.SNS.SMS.SMSType", "Transactional", "AWS.MM.SMS.OriginationNumber", "+12025550100"]


async def test_the_signature_covers_the_request_as_it_arrives(ses, web, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": PASSWORD, "SESSION_TOKEN": "token"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    await ses(access_key_id=None, secret_access_key=None, configuration_set="events").send(mail())
    [call] = web.received
    scope, names, signature = (part.partition("=")[2] for part in call.headers["authorization"].split(", "))
    arrived = AWSRequest(
        "POST", web.url + call.target, {name: call.headers[name] for name in names.split(";")}, call.body
    )
    arrived.context["timestamp"] = call.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("dummy", PASSWORD), "ses", REGION)
    assert signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived) == signature
    assert scope.endswith(f"/{REGION}/ses/aws4_request")
    assert (call.headers["x-amz-security-token"], json.loads(call.body)["ConfigurationSetName"]) == ("token", "events")


async def test_missing_credentials_are_found_once_they_appear(ses, monkeypatch):
    adapter = ses(access_key_id=None, secret_access_key=None)
    error = await failure(adapter.send(mail()))
    assert (error.kind, "access_key_id" in error.words) == ("misconfigured", True)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    assert (await adapter.send(mail())).status == "sent"


async def test_a_stalled_credential_lookup_blocks_nothing_and_runs_once(ses, monkeypatch):
    release, lookups = threading.Event(), []
    monkeypatch.setattr(
        botocore.session.Session, "get_credentials", lambda _: lookups.append(1) or (release.wait(9) and None)
    )
    adapter = ses(timeout=0.3)
    errors = await asyncio.gather(*(failure(adapter.send(mail())) for _ in range(20)))
    release.set()
    assert ({error.kind for error in errors}, lookups) == ({"transient"}, [1])


@pytest.mark.parametrize(
    ("code", "words", "sender", "kind"),
    [
        ("MessageRejected", "Email address is not verified. Failed: Shop <shop@example.com>", None, "misconfigured"),
        ("MessageRejected", "Email address is not verified. Failed: zoe@example.com", None, "misconfigured"),
        ("MessageRejected", "Sending suspended for this account", None, "misconfigured"),
        ("MessageRejected", "Message contains a virus", None, "permanent"),
        ("MessageRejected", "Email address is not verified. Failed: a@example.org", "a@example.org", "transient"),
        ("SendingPausedException", "Paused", None, "misconfigured"),
    ],
)
async def test_ses_blames_the_right_party(ses, web, code, words, sender, kind):
    web.script.append(http(400, {"message": words}, {"x-amzn-ErrorType": code}))
    error = await failure(ses().send(mail(sender=sender and Mailbox(sender))))
    assert verdict(error) == (kind, kind == "misconfigured", None)


async def test_ses_is_not_given_a_non_ascii_mailbox(ses, web):
    assert ((await failure(ses().send(mail("zoë@example.com")))).kind, web.received) == ("permanent", [])


async def test_the_ses_check_tells_of_the_sandbox_a_pause_and_a_key_that_may_only_send(ses, web):
    web.script.append(http(200, {"SendingEnabled": True, "ProductionAccessEnabled": False}))
    web.script.append(http(200, {"SendingEnabled": False}))
    web.script.append(http(403, {}, {"x-amzn-ErrorType": "AccessDeniedException"}))
    assert "sandbox" in await ses().check()
    assert "paused" in (await failure(ses().check())).words
    assert "ses:GetAccount" in await ses().check()


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1", "eusc-de-east-1", "us-iso-east-1", "xx-new-9"])
@pytest.mark.parametrize(("service", "prefix"), [("sesv2", "email"), ("sns", "sns")])
def test_the_host_is_the_one_that_botocore_would_call(service, prefix, region):
    client = botocore.session.Session().create_client(service, region, aws_access_key_id="a", aws_secret_access_key="b")
    assert endpoint(prefix, region) == client.meta.endpoint_url
