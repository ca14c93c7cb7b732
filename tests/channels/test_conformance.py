"""What every adapter that reaches a provider must do. A new one needs a row in PROVIDERS."""

import asyncio
import base64
import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from pydantic import ValidationError

from channels.contract import Limits, Webhook
from channels.registry import BUILT_IN, NULL_ADAPTERS, adapter_class
from tests.channels.samples import AWS, PASSWORD, SECRET, SENDER, TWILIO, VONAGE, failure, mail, parsed, sms, verdict
from tests.channels.standins import DROP, STALL, MailServer, WebServer, http
from tests.channels.vendors import VENDORS

TEXT = 'Zoë & "Sons" <b> 100% + a=b\n.\n🎉'


@dataclass
class Provider:
    channel: str
    settings: Callable  # of the stand-in
    text_of: Callable  # of what the stand-in received
    accepted: object
    refused: object  # this message only, with the words "no good"
    busy: object
    wrong_login: object
    uses_smtp: bool = False


def vonage_reply(status, **fields):
    return http(200, {"messages": [{"status": status, **fields}]})


def sns_error(status, code, words):
    return http(status, f"<ErrorResponse><Error><Code>{code}</Code><Message>{words}</Message></Error></ErrorResponse>")


def ses_error(status, code, words):
    return http(status, {"message": words}, {"x-amzn-ErrorType": f"{code}:http://internal.example/"})


def over_smtp(settings):
    return Provider(
        "email",
        settings,
        lambda got: parsed(got.raw).get_content(),
        accepted=None,
        refused="554 5.6.0 no good",
        busy="421 4.3.2 shutting down",
        wrong_login=f"535 5.7.8 {PASSWORD} is wrong",
        uses_smtp=True,
    )


PROVIDERS = {
    "smtp": over_smtp(
        lambda server: (
            {"host": "127.0.0.1", "port": server.port, "security": "none", "sender": SENDER}
            | {"username": "shop", "password": PASSWORD}
        )
    ),
    "ses": Provider(
        "email",
        lambda server: AWS | {"base_url": server.url, "sender": SENDER},
        lambda got: parsed(base64.b64decode(json.loads(got.body)["Content"]["Raw"]["Data"])).get_content(),
        accepted=http(200, {"MessageId": "id-1"}),
        refused=ses_error(400, "MessageRejected", "no good"),
        busy=ses_error(400, "LimitExceededException", "slow down"),
        wrong_login=ses_error(403, "InvalidSignatureException", f"{PASSWORD} is wrong"),
    ),
    "sendgrid": over_smtp(VENDORS["sendgrid"].sending),
    "mailgun": over_smtp(VENDORS["mailgun"].sending),
    "postmark": Provider(
        "email",
        VENDORS["postmark"].sending,
        lambda got: json.loads(got.body)["TextBody"],
        accepted=http(200, {"ErrorCode": 0, "MessageID": "id-1"}),
        refused=http(422, {"ErrorCode": 300, "Message": "no good"}),
        busy=http(429),
        wrong_login=http(401, {"ErrorCode": 10, "Message": f"{PASSWORD} is wrong"}),
    ),
    "resend": Provider(
        "email",
        VENDORS["resend"].sending,
        lambda got: json.loads(got.body)["text"],
        accepted=http(200, {"id": "id-1"}),
        refused=http(422, {"name": "validation_error", "message": "no good"}),
        busy=http(429, {"name": "rate_limit_exceeded", "message": "slow down"}),
        wrong_login=http(403, {"name": "invalid_api_key", "message": f"{PASSWORD} is wrong"}),
    ),
    "twilio": Provider(
        "sms",
        lambda server: TWILIO | {"base_url": server.url},
        lambda got: got.form["Body"],
        accepted=http(201, {"sid": "id-1"}),
        refused=http(400, {"code": 21211, "message": "no good"}),
        busy=http(429, {"code": 20429, "message": "slow down"}),
        wrong_login=http(401, {"code": 20003, "message": f"{PASSWORD} is wrong"}),
    ),
    "vonage": Provider(
        "sms",
        lambda server: VONAGE | {"base_url": server.url},
        lambda got: got.form["text"],
        accepted=vonage_reply("0", **{"message-id": "id-1"}),
        refused=vonage_reply("6", **{"error-text": "no good"}),
        busy=vonage_reply("1"),
        wrong_login=http(401, f"{PASSWORD} is wrong"),
    ),
    "sns": Provider(
        "sms",
        lambda server: AWS | {"base_url": server.url},
        lambda got: got.form["Message"],
        accepted=http(200, "<PublishResponse><MessageId>id-1</MessageId></PublishResponse>"),
        refused=sns_error(400, "InvalidParameter", "no good"),
        busy=sns_error(400, "Throttling", "slow down"),
        wrong_login=sns_error(403, "SignatureDoesNotMatch", f"{PASSWORD} is wrong"),
    ),
    "http": Provider(
        "webhook",
        lambda server: {"secret": SECRET, "allow_networks": ["127.0.0.0/8"]},
        lambda got: json.loads(got.body),
        accepted=http(204),
        refused=http(410, "no good"),
        busy=http(503),
        wrong_login=None,
    ),
}
with_a_login = pytest.mark.parametrize("name", [name for name, each in PROVIDERS.items() if each.wrong_login])
with_an_api = pytest.mark.parametrize("name", ["ses", "postmark", "resend", "twilio", "vonage", "sns"])


class Rig:
    def __init__(self, name, server, build):
        self.name, self.provider, self.server, self._build = name, PROVIDERS[name], server, build
        self.server.usual = self.provider.accepted
        self.rebuild()

    def rebuild(self, **limits):
        self.adapter = self._build(self.provider.channel, self.name, **limits, **self.provider.settings(self.server))

    def send(self, text=TEXT):
        hook = Webhook("n1-0", f"{self.server.url}/CANARY?key=CANARY", json.dumps(text).encode())
        return self.adapter.send({"email": mail(text=text), "sms": sms(text), "webhook": hook}[self.provider.channel])

    def answer(self, reply, smtp_verb="."):
        (self.server.script[smtp_verb] if self.provider.uses_smtp else self.server.script).append(reply)

    def texts(self):
        return [self.provider.text_of(each) for each in self.server.received]


@pytest.fixture(params=PROVIDERS)
def name(request):
    return request.param


@pytest.fixture
async def rig(name, serve, build):
    return Rig(name, await serve(MailServer() if PROVIDERS[name].uses_smtp else WebServer()), build)


def test_every_built_in_adapter_is_covered():
    assert {name for names in BUILT_IN.values() for name in names} - NULL_ADAPTERS == set(PROVIDERS)


def test_it_is_built_without_an_event_loop_and_refuses_a_misspelt_key(name):
    nowhere = type("Nowhere", (), {"port": 1, "url": "http://127.0.0.1:1"})
    kind, settings = adapter_class(PROVIDERS[name].channel, name), PROVIDERS[name].settings(nowhere)
    valid = kind.Settings(**settings)
    kind(valid, Limits(1, 1))
    with pytest.raises(ValidationError, match="pasword") as raised:
        kind.Settings(**settings, pasword=PASSWORD)
    assert not any(secret in f"{raised.value} {valid!r}" for secret in (PASSWORD, SECRET))


async def test_the_text_arrives_unchanged_and_once(rig):
    accepted = await rig.send()
    texts = [text.replace("\r\n", "\n") for text in rig.texts()]  # as mail writes a line break
    assert (accepted.status, accepted.receipt_expected, texts) == ("sent", False, [TEXT])
    assert accepted.provider_id == ("4F2A" if rig.provider.uses_smtp else None if rig.name == "http" else "id-1")


async def test_sends_at_the_same_time_do_not_mix(rig):
    texts = [f"number {number}" for number in range(80)]
    await asyncio.gather(*map(rig.send, texts))
    assert sorted(rig.texts()) == sorted(texts)


async def test_a_connection_is_used_again(rig):
    for _ in range(3):
        await rig.send()
    assert rig.server.connections == 1


async def test_a_connection_that_went_stale_costs_nothing(rig):
    await rig.send("first")
    rig.server.hang_up()
    await asyncio.gather(*rig.server.tasks, return_exceptions=True)
    await asyncio.sleep(0)  # one turn of the loop, in which the adapter's side reads the close
    await rig.send("second")
    assert rig.texts() == ["first", "second"]


async def test_a_refused_message_is_permanent_and_spoils_nothing(rig):
    rig.answer(rig.provider.refused)
    error = await failure(rig.send())
    assert verdict(error) == ("permanent", False, None)
    assert "no good" in error.words
    assert (await rig.send()).status == "sent"


async def test_a_busy_provider_is_transient_and_is_not_asked_twice(rig):
    rig.answer(rig.provider.busy)
    assert verdict(await failure(rig.send())) == ("transient", rig.name != "http", None)
    assert rig.server.connections == 1
    assert len(rig.server.received) <= 1


@with_a_login
async def test_wrong_credentials_are_our_fault_until_they_are_fixed(rig):
    for call in (rig.send, rig.adapter.check):
        rig.answer(rig.provider.wrong_login, "AUTH")
        error = await failure(call())
        assert verdict(error) == ("misconfigured", True, None)
        assert "*** is wrong" in error.words
    assert (await rig.send()).status == "sent"


async def test_no_connection_is_transient(rig):
    await rig.server.stop()
    error = await failure(rig.send())
    assert verdict(error) == ("transient", True, None)
    assert "refused" in error.words
    assert "CANARY" not in error.words


@pytest.mark.parametrize("silence", [DROP, STALL])
async def test_no_answer_to_a_message_is_uncertain(rig, silence):
    rig.rebuild(timeout=0.4)
    rig.answer(silence)
    error = await failure(rig.send("lost"))
    assert verdict(error) == ("uncertain", True, None)
    assert "CANARY" not in error.words
    await rig.send("next")
    assert rig.texts() == ["lost", "next"]


async def test_a_cancelled_send_leaves_the_adapter_working(rig):
    rig.rebuild(concurrency=1)
    rig.answer(STALL)
    sending = asyncio.create_task(rig.send("cancelled"))
    while not rig.server.received:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    sending.cancel()
    await rig.send("next")
    assert sending.cancelled()
    assert rig.texts() == ["cancelled", "next"]


async def test_check_sends_nothing(rig):
    assert await rig.adapter.check()
    assert not [got for got in rig.server.received if got.method != "GET" and "GetSMS" not in got.form["Action"]]


async def test_closing_ends_its_connections(rig):
    await rig.send()
    await rig.adapter.aclose()
    await asyncio.wait_for(asyncio.gather(*rig.server.tasks), 5)
    assert not rig.server.writers


@with_an_api
@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (http(502, b"<html>\xff Bad gateway"), "transient"),
        (http(200, "<html>Sign in to this network"), "uncertain"),
        (http(200, "[1]"), "uncertain"),
        (http(404), "misconfigured"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "uncertain"),
    ],
)
async def test_a_reply_from_something_else_is_never_success_nor_the_recipients_fault(rig, reply, kind):
    rig.answer(reply)
    assert verdict(await failure(rig.send())) == (kind, True, None)
