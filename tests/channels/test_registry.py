import subprocess
import sys

import pytest
from pydantic import ValidationError

from channels import aws
from channels.contract import CHANNELS
from channels.registry import adapter_class, adapter_names
from tests.channels.samples import AWS, SENDER, TWILIO, sms

KEYED = {"api_key": "CANARY", "sender": SENDER}
SMTP = {"host": "mail.example.com", "sender": SENDER}


@pytest.mark.parametrize("channel", CHANNELS)
async def test_null_adapters_never_say_sent(build, channel):
    assert [(await build(channel, name).send(sms())).status for name in ("null", "capture")] == [
        "discarded",
        "captured",
    ]


def test_an_unknown_adapter_names_the_choices():
    with pytest.raises(LookupError, match="smtp, ses, sendgrid, mailgun, postmark, resend, capture, null"):
        adapter_class("email", "twilio")


def test_an_installed_package_adds_an_adapter_but_replaces_none(tmp_path, monkeypatch):
    (tmp_path / "pigeon_post.py").write_text("class Pigeon: ...")
    (info := tmp_path / "pigeon_post-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pigeon-post\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[notification_gateway.sms]\npigeon = pigeon_post:Pigeon\nnull = pigeon_post:Pigeon"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert [adapter_class("sms", name).__name__ for name in ("pigeon", "null")] == ["Pigeon", "Null"]
    assert ("pigeon" in adapter_names("sms"), "pigeon" in adapter_names("email")) == (True, False)


def test_finding_an_adapter_loads_no_client_library():
    program = """import sys
from channels.registry import BUILT_IN, adapter_class
[adapter_class(channel, name) for channel in BUILT_IN for name in BUILT_IN[channel]]
print(*{"aiohttp", "aiosmtplib", "botocore", "cryptography", "phonenumbers"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


@pytest.mark.parametrize(
    ("channel", "name", "values", "cause"),
    [
        ("email", "smtp", SMTP | {"host": "smtp://mail.example.com"}, "no scheme or port"),
        ("email", "smtp", SMTP | {"host": "mail.example.com:587"}, "no scheme or port"),
        ("email", "smtp", SMTP | {"port": "465"}, 'security = "tls"'),
        ("email", "smtp", SMTP | {"password": "CANARY"}, "username is not set"),
        ("email", "smtp", SMTP | {"sender": "Shop"}, "@-sign"),
        ("email", "smtp", SMTP | {"ca_file": "missing.pem"}, "cannot read missing.pem"),
        ("email", "smtp", SMTP | {"ca_file": __file__}, "no certificate"),
        ("email", "smtp", SMTP | {"dkim_key_file": __file__, "dkim_selector": "s"}, "not a private key"),
        ("email", "smtp", SMTP | {"dkim_key_file": "-----BEGIN CANARY", "dkim_selector": "s"}, "cannot read"),
        ("email", "ses", AWS | {"sender": SENDER, "topic_arn": "events"}, "arn:aws"),
        ("email", "sendgrid", KEYED | {"verification_key": "SG.CANARY"}, "starts with MFkw"),
        ("email", "sendgrid", KEYED | {"host": "https://example.com"}, "host: must be a host with no scheme"),
        ("email", "sendgrid", KEYED | {"port": 465}, 'security = "tls"'),
        ("email", "mailgun", {"sender": SENDER, "username": "a", "password": "CANARY", "region": "de"}, "'us' or 'eu'"),
        (
            "email",
            "postmark",
            {"sender": SENDER, "server_token": "a", "webhook_password": "CANARY"},
            "16 characters",
        ),
        ("email", "resend", KEYED | {"signing_secret": "re CANARY"}, "whsec_"),
        ("sms", "twilio", TWILIO | {"sender": None}, "sender or messaging_service_sid"),
        ("sms", "twilio", TWILIO | {"account_sid": "SKCANARY"}, "AC"),
        ("sms", "twilio", TWILIO | {"base_url": "https://me:CANARY@example.com"}, "no user name"),
        ("webhook", "http", {"secret": "CANARY, my password"}, "whsec_"),
        ("webhook", "http", {"secret": "whsec_CANARY"}, "16 to"),
        ("webhook", "http", {"allow_networks": '["10.1.2.3/16"]'}, "host bits"),
    ],
)
def test_a_bad_setting_is_told_why_and_no_secret_is_shown(channel, name, values, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        adapter_class(channel, name).Settings(**values)
    assert "CANARY" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(aws, "find_spec", lambda name: None)
    with pytest.raises(ValidationError, match=r"notification-gateway\[aws\]"):
        adapter_class("sms", "sns").Settings(**AWS)
