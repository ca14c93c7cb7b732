"""Whom a refusal is about, as each provider words it."""

import json

import pytest

from channels.contract import Mailbox
from channels.email.refusals import says_no_mailbox
from channels.webhook.chat import chat_body
from tests.channels.samples import TWILIO, VONAGE, failure, mail, sms, verdict
from tests.channels.standins import http
from tests.channels.test_webhook import hook

DENIED = "554 Access denied: User `arn:aws:iam::1:user/u' is not authorized to perform `ses:SendRawEmail' on resource"
UNVERIFIED = "554 Message rejected: Email address is not verified. These failed the check in region EU-WEST-1:"


@pytest.mark.parametrize("sender", [None, Mailbox("tenant@example.org")])
@pytest.mark.parametrize("verb", ["RCPT", "."])
@pytest.mark.parametrize(
    "reply",
    [
        "550 5.4.5 Daily user sending limit exceeded. - gsmtp",
        "550 5.7.0 Daily SMTP relay limit exceeded for user",
        "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException; cannot submit",
        "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:MapiExceptionShutoffQuotaExceeded",
        "550 5.7.705 Access denied, tenant has exceeded threshold",
        "554 Message rejected: Sending paused for this account",
        "550 Your account has been temporarily suspended",
        f"{DENIED} `arn:aws:ses:eu-west-1:1:configuration-set/events'",
        f"{DENIED} `arn:aws:ses:eu-west-1:1:identity/bounces.example.net'",
        f"{UNVERIFIED} back@bounces.example.net",
        f"{UNVERIFIED} zoe@example.com",
    ],
)
async def test_what_is_about_our_account_fails_no_mail(smtp, mail_server, reply, verb, sender):
    mail_server.script[verb].append(reply)
    error = await failure(smtp(return_path="back@bounces.example.net").send(mail(sender=sender)))
    assert verdict(error) == ("misconfigured", True, None)


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        (".", "552 1 Requested mail action aborted, mailbox not found"),
        (".", "554 delivery error: dd This user doesn't have a yahoo.com account (zoe@yahoo.com)"),
        (".", "554 delivery error: dd zoe@yahoo.com is no longer valid."),
        ("RCPT", "550 5.7.1 No such user!"),
        ("RCPT", "550 5.5.0 Requested action not taken: mailbox unavailable (S1)"),
        ("RCPT", "550 5.4.1 Recipient address rejected: Access denied. [eu1.protection.outlook.com]"),
        ("RCPT", "550 5.1.10 RESOLVER.ADR.RecipientNotFound"),
        ("RCPT", "550 5.2.1 <zoe@example.com>... Addressee unknown"),
        ("RCPT", "550 <spam.quota@blocked.example.com> user unknown; see https://example.com/policy"),
    ],
)
async def test_a_missing_mailbox_is_suppressed_at_any_stage(smtp, mail_server, verb, reply):
    mail_server.script[verb].append(reply)
    assert verdict(await failure(smtp().send(mail()))) == ("permanent", False, "bounce")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("5.1.1", "the recipient is over quota"),
        ("5.1.1", "delivery failed with a policy error"),
        ("5.1.1", "553 Relaying disallowed"),
        ("5.1.1", "Sender unknown"),
        ("5.1.8", "no such user"),
        ("5.5.0", "mailbox unavailable: your IP is on a blacklist"),
        ("5.7.1", "Recipient address rejected: Access denied"),
        ("5.7.8", "invalid user name or password"),
        ("5.2.1", "this mailbox is disabled"),
        ("", "mailbox unavailable"),
        ("", "refused by host 10.5.1.1"),
        ("", "smtp; 450 user unknown"),
        ("4.1.1", "user unknown"),
    ],
)
def test_nothing_else_is_taken_for_a_missing_mailbox(code, words):
    assert not says_no_mailbox(code, words)


def test_the_code_in_a_quoted_reply_counts_where_the_reports_own_is_vague():
    assert says_no_mailbox("5.0.0", "smtp; 550 5.4.1 Recipient address rejected: Access denied")


@pytest.mark.parametrize(
    ("adapter", "reply", "kind", "conclusive"),
    [
        ("twilio", http(400, {"code": 21608}), "misconfigured", False),
        ("twilio", http(400, {"code": 21211}), "permanent", False),
        ("twilio", http(400, {"code": 21408}), "permanent", True),
        ("twilio", http(400, {"code": 21610}), "permanent", True),
        ("vonage", http(200, {"messages": [{"status": "29"}]}), "misconfigured", False),
        ("vonage", http(200, {"messages": [{"status": "7"}]}), "permanent", True),
    ],
)
async def test_a_trial_account_fails_over_and_a_barred_number_never(build, web, adapter, reply, kind, conclusive):
    web.usual = reply
    settings = TWILIO if adapter == "twilio" else VONAGE
    error = await failure(build("sms", adapter, base_url=web.url, **settings).send(sms()))
    assert (error.kind, error.conclusive) == (kind, conclusive)


@pytest.mark.parametrize(("given", "asked"), [("api", "api/v10"), ("api/v6", "api/v10"), ("api/v11", "api/v11")])
async def test_discord_is_asked_for_a_version_that_counts_in_seconds(webhook, web, given, asked):
    await webhook().send(hook(f"{web.url}/{given}/webhooks/1/token", b"Hello", format="discord"))
    assert web.received[0].target == f"/{asked}/webhooks/1/token?wait=true"


CONNECTOR = "Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error"


@pytest.mark.parametrize(
    ("format", "status", "body", "kind"),
    [
        ("discord", 404, "Unknown Webhook", "permanent"),
        ("discord", 502, "", "transient"),
        ("slack", 400, "invalid_payload", "permanent"),
        ("slack", 404, "no_service", "permanent"),
        ("teams", 200, f"{CONNECTOR} 400", "permanent"),
        ("teams", 200, f"{CONNECTOR} 413", "permanent"),
        ("teams", 200, f"{CONNECTOR} 502", "transient"),
        ("teams", 200, "Webhook message delivery failed with error: unknown", "transient"),
    ],
)
async def test_a_chat_service_that_did_not_post_it_is_believed(webhook, web, format, status, body, kind):
    web.script.append(http(status, body))
    error = await failure(webhook().send(hook(web.url, b"Hello", format=format)))
    assert (error.kind, error.overloaded, body in error.words) == (kind, False, True)


@pytest.mark.parametrize("text", ["a" * 13_000, "a" * 40_000, "<" * 4000, "é" * 7000])
def test_a_text_too_long_for_slacks_blocks_goes_whole_without_them(text):
    assert json.loads(chat_body("slack", text)) == {"text": text.replace("<", "&lt;"), "mrkdwn": False}


def test_slack_counts_a_text_as_it_is_escaped():
    with pytest.raises(ValueError, match="40,004 characters once escaped"):
        chat_body("slack", "<" * 10_001)
