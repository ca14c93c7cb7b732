"""Messages and settings that the channel tests share."""

import email
import email.policy

import pytest

from channels.contract import Email, Mailbox, Sms
from channels.errors import DeliveryError

SECRET = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LTEy"
PASSWORD = "hunter2-CANARY"
SENDER = "Shop <shop@example.com>"
RECEIPT_URL = "https://notify.example.com/receipts/sms"
AWS = {"region": "eu-west-1", "access_key_id": "testing", "secret_access_key": PASSWORD}
TWILIO = {"account_sid": "AC" + "0" * 32, "auth_token": PASSWORD, "sender": "+12025550100"}
VONAGE = {"api_key": "abc123", "api_secret": PASSWORD, "sender": "+12025550100"}


def mail(recipient="zoe@example.com", **changes):
    usual = {"to": Mailbox(recipient), "subject": "Hello", "text": "Hello", "html": None, "date": 1.8e9}
    return Email("n1-0", "n1", recipient, **usual | changes)


def sms(text="Hello", sender=None):
    return Sms("n1-0", "+12025550123", text, sender)


def parsed(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


async def failure(call):
    with pytest.raises(DeliveryError) as raised:
        await call
    return raised.value


def verdict(error):
    return error.kind, error.provider_fault, error.suppress
