import base64
import quopri

import pytest
from pydantic import ValidationError

from channels.email.reports import read_report
from channels.email.return_path import LONGEST_MAILBOX, own_return_path
from channels.email.smtp_settings import SmtpSettings
from gateway.bounces.judging import judge
from gateway.bounces.tokens import sign, signed_token
from tests.bounces.reports import NO_USER, away, complaint, dsn, qmail

KEY, ID, TO = b"a key", "01a5c0ffee0123456789abcd-0", "zoe@example.com"
TOKEN = sign(KEY, ID, "email", TO)
GONE, SHOWN, NOTHING = ("bounced", "bounce"), ("bounced", None), None


def in_base64(report):
    head, mark, rest = report.partition(b"message/delivery-status\r\n")
    fields, end, tail = rest.partition(b"--b\r\n")
    return head + mark + b"Content-Transfer-Encoding: base64\r\n\r\n" + base64.encodebytes(fields) + end + tail


CASES = {
    "no such mailbox": (dsn(TO), GONE),
    "in capitals": (dsn(f"<{TO.upper()}>", action="Failed"), GONE),
    "a vague status": (dsn(TO, status="5.0.0"), GONE),
    "words alone": (dsn(TO, status="5.0.0", words="550 User unknown at [10.5.7.1]"), GONE),
    "base64": (in_base64(dsn(TO)), GONE),
    "prose": (qmail(TO, "Sorry, no mailbox here by that name. (#5.1.1)"), GONE),
    "prose from nobody": (qmail(TO, NO_USER, headers="To: us"), GONE),
    "prose in a bare part": (
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n" + qmail(TO, NO_USER).partition(b"notice\r\n")[2],
        GONE,
    ),
    "full": (dsn(TO, status="5.2.2", words="552 5.2.2 Mailbox full"), SHOWN),
    "blocked": (dsn(TO, status="5.0.0", words="550 5.7.1 Spam"), SHOWN),
    "our sender": (dsn(TO, words="550 5.1.1 Sender address rejected: User unknown"), SHOWN),
    "at MAIL": (qmail(TO, "SMTP error from remote mail server after MAIL FROM: 550 User unknown"), SHOWN),
    "given up": (dsn(TO, status="4.4.7"), SHOWN),
    "given up, in prose": (qmail(TO, "Remote host said: 450 User unknown"), SHOWN),
    "forwarded": (dsn("other@example.net", original=TO), SHOWN),
    "forwarded, by its words": (dsn(TO, words="550 5.1.1 <other@example.net>: User unknown"), SHOWN),
    "forwarded, in prose": (qmail("other@example.net", NO_USER), SHOWN),
    "expanded, in prose": (qmail(TO, f"(generated from {TO}) {NO_USER}"), SHOWN),
    "our own words, quoted": (qmail(TO, "Over quota", quoted=f"Your ticket: {NO_USER}"), SHOWN),
    "delayed": (dsn(TO, action="delayed", status="4.4.1"), NOTHING),
    "delivered": (dsn(TO, action="delivered", status="2.0.0"), NOTHING),
    "relayed": (dsn(TO, action="relayed", status="2.0.0"), NOTHING),
    "a delay that quotes a bounce": (
        dsn(TO, action="delayed", quoted=dsn(TO).decode().replace("\r", "").replace("=b", "=c").replace("--b", "--c")),
        NOTHING,
    ),
    "away": (away(TO), NOTHING),
    "their reply, like a bounce": (qmail(TO, NO_USER, headers=f"From: Zoe <{TO}>"), NOTHING),
    "our own mail, like a bounce": (
        qmail(TO, NO_USER, headers=f"Return-Path: <{sign(KEY, ID, 'email', TO)}@a.example>"),
        NOTHING,
    ),
    "complaint": (complaint("x"), (None, "complaint")),
    "not spam": (complaint("x", "not-spam"), NOTHING),
    "DMARC": (complaint("x", "auth-failure"), NOTHING),
    "empty": (b"", NOTHING),
}


@pytest.mark.parametrize("name", CASES)
def test_what_each_kind_of_report_does(name):
    report, expected = CASES[name]
    receipt = judge(read_report(report), ID, TO)
    assert (receipt and (receipt.status, receipt.suppress)) == expected


def test_an_address_in_another_alphabet_is_read():
    report = dsn("zoë@example.com").replace(b"message/delivery", b"message/global-delivery").replace(b"822;", b"8;")
    assert judge(read_report(report), ID, "Zoë@example.com").suppress == "bounce"


def test_the_reason_has_the_code_and_no_private_link():
    report = dsn(TO, status="5.7.1", words="554 Listed: https://shop.example/reset?token=abc")
    assert judge(read_report(report), ID, TO).detail == "5.7.1 554 Listed: https://shop.example/***"


def test_the_longest_envelope_sender_fits_and_survives_capitals_and_wrapping():
    delivery = f"{ID[:24]}-9999"
    address = own_return_path(sign(KEY, delivery, "email", TO), "Example.org", f"{'B' * LONGEST_MAILBOX}@example.org")
    assert address.islower() and address.index("@") == 64
    assert signed_token(KEY, address.upper().encode()).delivery == delivery
    assert signed_token(KEY, quopri.encodestring(f"Original-Mail-From: <{address}>".encode())).delivery == delivery


def test_a_token_is_good_for_one_delivery_and_one_key():
    token = TOKEN
    for forged in (
        token.replace("-0-", "-1-"),
        token.replace("-0-", "-00-"),
        token[:-1],
        sign(b"another", ID, "email", TO),
    ):
        assert signed_token(KEY, forged.encode()) is None
    found = signed_token(KEY, token.encode())
    assert signed_token(KEY, token.replace(found.mark, "0" * 6).encode()) is None
    assert found.fits(KEY, "email", TO.upper()) and not found.fits(KEY, "email", f"x{TO}")


@pytest.mark.parametrize("return_path", ["bounces@example.net", "a+b@example.org", f"{'b' * 17}@example.org"])
def test_a_mailbox_that_cannot_take_the_token_is_refused(return_path):
    with pytest.raises(ValidationError, match="return_path"):
        SmtpSettings(host="localhost", sender=TO, bounce_domain="example.org", return_path=return_path)
