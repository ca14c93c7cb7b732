import json

import pytest

from channels.addresses import parse_mailbox, parse_webhook_url
from channels.contract import Email, Sms, Webhook
from gateway.providers.staging import OnlyRecipients

OPS = '[webhook.endpoints.ops]\nurl = "https://chat.example.com/T1"'


def message_to(address):
    if "://" in address:
        return Webhook("1", parse_webhook_url(address)[0], b"{}")
    if "@" not in address:
        return Sms("1", address, "Hi")
    return Email("1", "1", parse_mailbox(address).address, parse_mailbox("qa@example.com"), "Hi", "Hi", None, 0)


@pytest.mark.parametrize(
    ("entry", "listed", "others"),
    [
        ("@Example.COM", "Zoe@example.com", "a@evil-example.com a@mail.example.com a@example.com.example.org"),
        ("@bücher.example.com", "zoe@xn--bcher-kva.example.com", "zoe@bucher.example.com"),
        ("QA <QA@Example.org>", "qa@example.org Qa@EXAMPLE.org", "qa+1@example.org aqa@example.org"),
        (" +1 (202) 555-0123", "+12025550123", "+12025550124 qa@example.com https://example.com"),
        (
            "HTTPS://Example.com:443/",
            "https://example.com https://u:p@example.com/a?b",
            "http://example.com https://example.com:8443 https://a.example.com https://example.com@example.org",
        ),
        ("https://example.com/qa", "https://EXAMPLE.com/qa", "https://example.com/qa2 https://example.com/qa/../live"),
        ("endpoint:ops", "https://chat.example.com/T1", "https://chat.example.com/T2"),
    ],
)
def test_what_an_entry_lists(load, entry, listed, others):
    only = OnlyRecipients(load(f"only_recipients = {json.dumps([entry])}\n{OPS}"))
    assert [each for each in f"{listed} {others}".split() if only.excludes(message_to(each))] == others.split()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("example.com", '"@DOMAIN"'),
        ("*@example.com", "no wildcard"),
        ("https://*.example.com", "no wildcard"),
        ("@", "after the @-sign"),
        ("202 555 0123", "starts with +"),
        ("ftp://example.com/hidden", "https://"),
        ("endpoint:opps", 'did you mean "ops"'),
    ],
)
def test_a_bad_entry_is_named_by_its_place(refusal, entry, words):
    said = refusal(f'only_recipients = ["@example.com", "{entry}"]\n{OPS}')
    assert said.startswith("only_recipients[1] (in gateway.toml): ") and words in said and "hidden" not in said


def test_a_variable_sets_it_and_an_empty_one_does_not_mean_everyone(load, refusal):
    assert "must not be empty" in refusal("only_recipients = []")
    assert "must not be empty" in refusal(GATEWAY_ONLY_RECIPIENTS="")
    assert load(GATEWAY_ONLY_RECIPIENTS="@example.com, +12025550123").only_recipients == [
        "@example.com",
        "+12025550123",
    ]
