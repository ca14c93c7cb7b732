"""A message's own sender: how it is sent, and that its refusal touches no other message."""

import asyncio
import subprocess
import sys

import pytest

from channels.contract import Mailbox
from channels.sms.sender import check_sender
from tests.channels.samples import AWS, SENDER, TWILIO, VONAGE, failure, mail, sms
from tests.channels.standins import http

OWN = Mailbox("billing@mail.acme.org", "Acme")
DENIED = "User `arn:aws:iam::1:user/a' is not authorized to perform `ses:SendRawEmail' on resource `arn:aws:ses:r:1:"
UNVERIFIED = "Email address is not verified. The following identities failed the check in region EU-WEST-1: "


async def outcome(call):
    error = await failure(call)
    if "sender was refused" in error.words:
        assert (error.kind, error.provider_fault, error.suppress) == ("transient", False, None)
        return "own sender"
    return "down" if error.kind == "transient" and error.provider_fault else error.suppress or error.kind


@pytest.mark.parametrize(("text", "sender"), [(" +1 (202) 555-0100", "+12025550100"), ("A & B ", "A & B")])
def test_a_sender_is_tidied(text, sender):
    assert check_sender(text) == sender


@pytest.mark.parametrize("text", ["", " ", "Twelve chars", "+12", "Zoë", "A\nB"])
def test_a_bad_sender_is_refused(text):
    with pytest.raises(ValueError, match="must be a phone number"):
        check_sender(text)


def test_checking_a_sender_loads_no_pydantic():
    code = "import sys, channels.sms.sender as s; s.check_sender('Acme'); print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.fixture
def texter(build, web):
    usual = {"twilio": TWILIO, "vonage": VONAGE, "sns": AWS | {"sender": "+12025550100"}}
    return lambda name, **changes: build("sms", name, base_url=web.url, **usual[name] | changes)


@pytest.mark.parametrize(("default", "service"), [("Shop", None), ("Shop", "MG1"), (None, "MG1")])
async def test_twilio_sends_from_it_within_the_service(texter, web, default, service):
    web.usual = http(201, {"sid": "SM1"})
    adapter = texter("twilio", sender=default, messaging_service_sid=service)
    for sender in ("A & B", None):
        await adapter.send(sms(sender=sender))
    origins = [(call.form.get("From"), call.form.get("MessagingServiceSid")) for call in web.received]
    assert origins == [("A & B", service), (default, service)]


async def test_vonage_sends_from_it(texter, web):
    web.usual = http(200, {"messages": [{"status": "0", "message-id": "V1"}]})
    adapter = texter("vonage")
    for sender in ("Acme", "+12025550199", None):
        await adapter.send(sms(sender=sender))
    assert [call.form["from"] for call in web.received] == ["Acme", "12025550199", "12025550100"]


async def test_sns_sends_from_it_in_place_of_its_own(texter, web):
    web.usual = http(200, "<MessageId>1</MessageId>")
    adapter = texter("sns")
    for sender in ("Acme", None):
        await adapter.send(sms(sender=sender))
    assert [[v for k, v in call.form.items() if k.endswith(("Name", "StringValue"))][2:] for call in web.received] == [
        ["AWS.SNS.SMS.SenderID", "Acme"],
        ["AWS.MM.SMS.OriginationNumber", "+12025550100"],
    ]


def twilio_says(code):
    return "twilio", http(400, {"code": code, "message": "No"})


def vonage_says(status):
    return "vonage", http(200, {"messages": [{"status": status, "error-text": "No"}]})


def sns_says(status, code, words):
    return "sns", http(status, f"<Code>{code}</Code><Message>{words}</Message>")


@pytest.mark.parametrize(
    ("name", "reply", "own", "default"),
    [
        *[
            (*twilio_says(code), "own sender", "misconfigured")
            for code in (21212, 21603, 21606, 21659, 21660, 21661, 21711)
        ],
        (*twilio_says(21611), "own sender", "down"),
        (*twilio_says(21612), "own sender", "permanent"),
        (*twilio_says(20003), "misconfigured", "misconfigured"),
        (*twilio_says(21610), "stop", "stop"),
        (*vonage_says("15"), "own sender", "misconfigured"),
        (*vonage_says("4"), "misconfigured", "misconfigured"),
        (*sns_says(400, "InvalidParameter", "AWS.SNS.SMS.SenderID is invalid"), "own sender", "misconfigured"),
        (*sns_says(403, "AuthorizationError", "Not on resource sender-id/ACME/GB"), "own sender", "misconfigured"),
        (*sns_says(403, "AuthorizationError", "Not SNS:Publish"), "misconfigured", "misconfigured"),
    ],
    ids=lambda value: "reply" if isinstance(value, bytes) else value,
)
async def test_a_refused_text_blames_the_right_sender(texter, web, name, reply, own, default):
    web.usual, adapter = reply, texter(name)
    outcomes = [await outcome(adapter.send(sms(sender=sender))) for sender in ("Acme", None, "+12025550100")]
    assert outcomes == [own, default, default]


@pytest.mark.parametrize(
    ("status", "code", "words", "expected"),
    [
        (403, "AccessDeniedException", f"{DENIED}identity/billing@mail.acme.org'", "own sender"),
        (403, "AccessDeniedException", f"{DENIED}identity/mail.acme.org' with an explicit deny", "own sender"),
        (403, "AccessDenied", f"{DENIED}identity/Acme.org'", "own sender"),
        (403, "AccessDeniedException", f"{DENIED}identity/me.org'", "misconfigured"),
        (403, "AccessDeniedException", f"{DENIED}configuration-set/events'", "misconfigured"),
        (400, "MessageRejected", f"{UNVERIFIED}Acme <billing@mail.acme.org>, zoe@example.com", "own sender"),
        (400, "MessageRejected", f"{UNVERIFIED}zoe@example.com", "misconfigured"),
        (400, "MailFromDomainNotVerifiedException", "No", "own sender"),
        (400, "SendingPausedException", "Paused", "misconfigured"),
    ],
)
async def test_ses_blames_the_right_sender(build, web, status, code, words, expected):
    web.usual = http(status, {"message": words}, {"x-amzn-ErrorType": code})
    adapter = build("email", "ses", base_url=web.url, sender=SENDER, **AWS)
    assert await outcome(adapter.send(mail(sender=OWN))) == expected


@pytest.mark.parametrize("pipelining", [True, False])
@pytest.mark.parametrize(
    ("verb", "reply", "alone", "with_return_path"),
    [
        ("MAIL", "553 5.7.1 not yours", "own sender", "misconfigured"),
        ("MAIL", "550 5.7.0 Mail relay denied", "own sender", "misconfigured"),
        ("MAIL", "451 4.7.1 try later", "own sender", "down"),
        ("MAIL", "421 4.7.0 Sender is over its quota", "own sender", "down"),
        ("MAIL", "530 5.7.1 Sender not authorized", "own sender", "misconfigured"),
        ("MAIL", "530 5.7.0 Authentication required", "misconfigured", "misconfigured"),
        ("MAIL", "421 4.3.2 closing", "down", "down"),
        ("MAIL", "552 5.3.4 message too big", "permanent", "permanent"),
        ("RCPT", "553 5.7.1 Sender address rejected: not owned by user", "own sender", "misconfigured"),
        ("RCPT", "454 4.7.1 Sender address rejected: Access denied", "own sender", "down"),
        ("RCPT", "450 4.1.8 Domain not found", "own sender", "transient"),
        ("RCPT", "553 Sender is not allowed to relay emails", "own sender", "misconfigured"),
        ("RCPT", "554 5.7.1 <zoe@example.com>: Relay access denied", "misconfigured", "misconfigured"),
        ("RCPT", "550 5.1.1 <zoe@example.com>: User unknown, returned to sender", "bounce", "bounce"),
        ("DATA", "550 5.1.8 Sender address not verified", "own sender", "misconfigured"),
        (".", "554 5.2.252 SendAsDenied", "own sender", "own sender"),
        (".", "550 The from address does not match a verified Sender Identity", "own sender", "own sender"),
        (".", "550 5.7.1 Relaying denied for <billing@mail.acme.org>", "own sender", "own sender"),
        (".", "421 4.7.26 Unauthenticated mail from mail.acme.org.", "own sender", "own sender"),
        (".", f"554 Access denied: {DENIED}identity/acme.org'", "own sender", "own sender"),
        (".", f"554 Message rejected: {UNVERIFIED}billing@mail.acme.org", "own sender", "own sender"),
        (".", f"554 Message rejected: {UNVERIFIED}bounces@example.com", "permanent", "misconfigured"),
        (".", "454 Throttling failure: Maximum sending rate exceeded", "down", "down"),
        (".", "550 5.7.1 looks like spam", "permanent", "permanent"),
    ],
)
async def test_smtp_blames_the_right_sender(smtp, mail_server, pipelining, verb, reply, alone, with_return_path):
    if not pipelining:
        mail_server.extensions.remove("PIPELINING")
    for return_path, expected in ((None, alone), ("bounces@example.com", with_return_path)):
        adapter = smtp(return_path=return_path)
        mail_server.script[verb].append(reply)
        assert await outcome(adapter.send(mail(sender=OWN))) == expected
        assert (await adapter.send(mail())).status == "sent"


async def test_a_mail_to_its_own_sender_can_bounce(smtp, mail_server):
    mail_server.script["RCPT"].append(f"550 5.1.1 <{OWN.address}>: User unknown at mail.acme.org")
    assert await outcome(smtp().send(mail(OWN.address, sender=OWN))) == "bounce"


async def test_another_name_for_the_default_address_is_no_sender_of_its_own(smtp, mail_server):
    mail_server.script["MAIL"].append("553 5.7.1 not yours")
    assert await outcome(smtp().send(mail(sender=Mailbox("shop@example.com", "Acme")))) == "misconfigured"


async def test_a_refused_sender_does_not_empty_the_pool(smtp, mail_server):
    adapter = smtp(concurrency=4)
    await asyncio.gather(*(adapter.send(mail()) for _ in range(50)))
    mail_server.script["MAIL"] += ["553 5.7.1 Sender address rejected"] * 5
    assert await outcome(adapter.send(mail(sender=OWN))) == "own sender"
    assert len(mail_server.script["MAIL"]) == 4
