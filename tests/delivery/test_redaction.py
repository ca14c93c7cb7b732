"""No part of a secret parameter stays in a provider's words, and the status and the cause do."""

import base64
import html
import json
import quopri
import random
import re
import string
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from channels.errors import tidy
from gateway.common.causes import LONGEST_WORDS
from gateway.delivery.redaction import id_without_secrets, without_secrets
from tests.support import Reply, auth, new_address
from tests.support.web import TWILIO_MESSAGES

TOKEN = "Zq81kXw40Tn7"
LINK = f"https://example.com/reset?token={TOKEN}&lang=en"
SPELLINGS = [
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: html.escape(text).replace("/", "&#x2F;").encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: "".join(f"&#{ord(each)};" for each in text),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    quote_plus,
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.urlsafe_b64encode(b"{" + text.encode()).decode(),
    lambda text: base64.b32encode(text.encode()).decode(),
    lambda text: text.encode().hex(),
    lambda text: text.encode().hex(" "),
    lambda text: quopri.encodestring(text.encode()).decode(),
    lambda text: str(list(text.encode())),
    lambda text: "\r\n".join(textwrap.wrap(text, 76)),
    lambda text: " ".join(text),
    lambda text: text[::-1],
]


@pytest.mark.parametrize(
    ("secret", "said", "kept"),
    [
        (
            LINK,
            "HTTP 400: " + json.dumps({"error": "invalid_token", "got": LINK}),
            "HTTP 400: error: invalid_token, •••",
        ),
        (LINK, f"HTTP 410: <p>Bad link {html.escape(LINK)}</p>", "HTTP 410: ••• Bad link •••"),
        (LINK, f"Unknown token {TOKEN.lower()}", "Unknown token •••"),
        (481516, "550 5.7.1 Code 481 516 refused", "550 5.7.1 Code ••• refused"),
        (481516, "554 Refused: 481 or 516", "554 Refused: •••"),
        (451, "InvalidParameter: 451 is bad", "InvalidParameter: ••• is bad"),
        (41, "HTTP 410: HTTP 041 is spent", "HTTP 410: HTTP ••• is spent"),
        (7, "Twilio 21211: Invalid code 7.", "Twilio 21211: Invalid code •••"),
        ("!$*(?", "Not !$*(? again", "Not ••• again"),
        ("Open the gateway", "HTTP 400: Bad text: OPEN THE GATEWAY", "HTTP 400: Bad text: •••"),
        ("https://example.com/?code=busy", "No code busy", "No code •••"),
        ({"codes": ["abc"], "spam": True}, "Refused: abc, spam", "Refused: •••"),
        (LINK, "Half a pair: \ud83d", "•••"),
    ],
)
def test_the_secret_goes_and_the_cause_stays(secret, said, kept):
    assert without_secrets(said, {"secret": secret}) == kept


@pytest.mark.parametrize(
    "said",
    [
        "550 5.1.1 The email account does not exist.",
        "535 5.7.8 Username and Password not accepted",
        "this message's sender was refused: 553 5.7.1 Sender address rejected",
        "MessageRejected: Email address is not verified.",
        "TooManyRequestsException: Maximum sending rate exceeded.",
        "Vonage 9: Quota Exceeded",
        "HTTP 404: channel_not_found",
        "HTTP 302: redirects are not followed",
        "no reply within 20 s; it may have arrived",
        "timed out after 0.5 s, before anything was sent",
        "the connection ended after the mail was written; it may have arrived",
        "the adapter raised KeyError; see the worker's log",
        "Connection reset by peer",
    ],
)
def test_usual_errors_stay_whole(said):
    assert without_secrets(said, {"link": LINK, "code": 955020}) == said


def test_without_secret_parameters_nothing_is_hidden():
    assert without_secrets(words := tidy(LINK * 20), {}) == words


def test_what_stays_does_not_depend_on_the_secret_however_it_is_spelt_or_cut():
    chance = random.Random(1)
    for _ in range(2000):
        alphabet = chance.choice([string.ascii_letters + string.digits, string.digits, "ЖЩЮЯÑØ𝒢𝒥79", "!$*(?,:;."])
        token = "".join(chance.choices(alphabet, k=chance.choice([1, 2, 3, 6, 40])))
        echo = secret = chance.choice([token, f"https://example.com/?t={token}"])
        for spell in chance.choices(SPELLINGS, k=chance.randint(0, 3)):
            echo = spell(echo)

        kept = without_secrets(tidy(f"HTTP 400: refused = {echo}"), {"secret": secret})

        assert kept == "HTTP 400: refused •••", (secret, echo)


def test_an_adapter_that_does_not_shorten_its_words_has_them_cut():
    assert len(without_secrets("not " * 100_000, {"secret": "%25" * 80_000})) <= LONGEST_WORDS


@pytest.mark.parametrize(
    ("given", "secret", "shown"),
    [
        (f"q-{TOKEN[2:]}", LINK, "•••"),
        ("42", 42, "•••"),
        ("4Xb42", 42, "4Xb42"),
        ("1@example.com", LINK, "1@example.com"),
    ],
)
def test_an_id_is_hidden_only_if_it_quotes_the_secret(given, secret, shown):
    assert id_without_secrets(given, {"secret": secret}) == shown


def test_an_echo_is_in_neither_the_reason_nor_the_attempts(deployment):
    spec = 'channels = ["webhook", "email", "sms"]\n[parameters]\nlink = { type = "string", writeOnly = true }\n'
    files = {"webhook.json": '{"link": "{{ link }}"}', "email.subject.txt": "Reset", "email.txt": "{{ link }}"}
    deployment.write_template("reset", {"notification.toml": spec, "sms.txt": "{{ link }}", **files})
    encoded, cut = json.dumps({"spent": base64.b64encode(LINK.encode()).decode()}), "spent " * 44 + LINK
    deployment.web.script("/echo", Reply(500, encoded.encode()), Reply(410, cut.encode()))
    deployment.mail.refuse(address := new_address(), f"554 5.7.1 spent {quote(LINK)}")
    deployment.web.script(TWILIO_MESSAGES, Reply(201, {"sid": TOKEN}))
    to = {"webhook": f"{deployment.web.url}/echo", "email": address, "phone": "+12025550123"}

    id = deployment.start().notify(to, code="reset", parameters={"link": LINK})

    for delivery in deployment.settled(id)[:2]:
        assert delivery["status"] == "failed"
        for words in [delivery["reason"], *(attempt["error"] for attempt in delivery["attempts"])]:
            assert re.fullmatch(r"(HTTP 500:|HTTP 410:|554 5.7.1)( spent:?)+ •••", words)
    assert (
        TOKEN[:3] not in deployment.client.get(f"/notifications/{id}", headers=auth("admin")).text + deployment.logs()
    )
