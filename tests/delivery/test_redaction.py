"""No part of a secret parameter stays in a provider's words, and the rest stays readable."""

import html
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest

from channels.errors import tidy
from gateway.delivery.escapes import readings
from gateway.delivery.redaction import LONGEST_WORDS, without_secrets
from tests.support import Reply, auth, new_address

TOKEN = "Zq81kXw40Tn7"
LINK = f"https://example.com/reset?token={TOKEN}&lang=en"
SPELLINGS = [
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(text)[1:-1].replace("&", "\\u0026").replace("=", "\\u003d"),
    lambda text: html.escape(text),
    lambda text: html.escape(text).replace("/", "&#x2F;").encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: quote(text, safe=""),
    quote_plus,
]
EVERY_LETTER = [
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: "".join(f"&#{ord(each)};" for each in text),
    lambda text: "".join(f"\\u{ord(each):04X}" if each.isascii() else json.dumps(each)[1:-1] for each in text),
]


@pytest.mark.parametrize(
    ("secret", "said", "kept"),
    [
        (LINK, json.dumps({"error": LINK}).replace("/", "\\/"), '{"error": "•••"}'),
        (LINK, f"<p>Bad link {html.escape(LINK)}</p>", "<p>Bad link •••</p>"),
        (LINK, f"Unknown token {TOKEN.lower()}", "Unknown token •••"),
        (LINK, "The one that ends in 0Tn7 is spent", "The one that ends in ••• is spent"),
        (LINK, "Connection reset: invalid token, see the sample", "Connection reset: invalid token, see the sample"),
        ("https://example.com/reset/qwhzkx", "No reset for qwhzkx", "No reset for •••"),
        ("https://example.com/?code=qwhzkx", "No code qwhzkx", "No code •••"),
        ("https://example.com/password/x1", "The password is weak", "The password is weak"),
        (["https://example.com/tiger/1", "tiger"], "No tiger here", "No ••• here"),
        (481516, "550 5.7.1 Code 481 516 refused", "550 5.7.1 Code ••• refused"),
        ("!$*(?", "Not !$*(? again", "Not ••• again"),
        ("correct horse battery", "No horse here", "No ••• here"),
        ({"codes": ["abc"], "k7f2x": True}, "True codes: abc, k7f2x", "True codes: •••, •••"),
        (LINK, "Half a pair: \ud83d", "Half a pair: ?"),
    ],
)
def test_the_secret_goes_and_ordinary_words_stay(secret, said, kept):
    assert without_secrets(said, {"secret": secret}) == kept


def test_without_secret_parameters_nothing_is_hidden():
    assert without_secrets(words := tidy(LINK * 20), {}) == words


def test_no_part_stays_however_it_is_spelt_or_cut():
    chance = random.Random(1)
    for _ in range(600):
        # No letter of these is in the provider's own words, so any that stays has leaked.
        alphabet = chance.choice(["GHJKLMNPQRSTVWYZ" + string.digits, "GHJKLMNPQRSTVWYZ", "ЖЩЮЯÑØ𝒢𝒥79"])
        token = "".join(chance.choices(alphabet, k=chance.randint(8, 40)))
        secret = chance.choice([token, f"https://example.com/a b/{token}", f'https://example.com/?t={token}&q="<%41>"'])
        start = chance.randrange(len(token) - 3)
        echo = chance.choice([secret, token, token[start : chance.randint(start + 4, len(token))]])
        for spell in chance.choices(EVERY_LETTER, k=chance.randint(0, 1)) + chance.choices(
            SPELLINGS, k=chance.randint(0, 2)
        ):
            echo = spell(echo)
        before = "refused: " + "no " * chance.choice([0, chance.randint(70, 97)])

        kept = without_secrets(tidy(f"{before}{echo} be off"), {"secret": secret})

        assert kept.startswith(before[:290]), (secret, echo, kept)
        assert kept.endswith((" be off", "…")), (secret, echo, kept)
        assert not set(readings(kept)[-1]) & set(token), (secret, echo, kept)


def test_an_adapter_that_does_not_shorten_its_words_has_them_cut():
    kept = without_secrets("no " * 100_000, {"secret": "%25" * 80_000})
    assert kept == "no " * (LONGEST_WORDS // 3) + "…"


def test_an_echo_is_in_neither_the_reason_nor_the_attempts(deployment):
    spec = 'channels = ["webhook", "email"]\n[parameters]\nlink = { type = "string", writeOnly = true }\n'
    files = {"webhook.json": '{"link": "{{ link }}"}', "email.subject.txt": "Reset", "email.txt": "{{ link }}"}
    deployment.write_template("reset", {"notification.toml": spec, **files})
    escaped, cut = json.dumps({"spent": LINK}).replace("/", "\\/"), "spent " * 44 + LINK
    deployment.web.script("/echo", Reply(500, escaped.encode()), Reply(410, cut.encode()))
    deployment.mail.refuse(address := new_address(), f"554 5.7.1 spent {quote(LINK)}")
    to = {"webhook": f"{deployment.web.url}/echo", "email": address}

    id = deployment.start().notify(to, code="reset", parameters={"link": LINK})

    for delivery in deployment.settled(id):
        assert delivery["status"] == "failed"
        for words in [delivery["reason"], *(attempt["error"] for attempt in delivery["attempts"])]:
            assert "spent" in words and "•••" in words and TOKEN[:2] not in words
    assert TOKEN[:3] not in deployment.client.get(f"/notifications/{id}", headers=auth("admin")).text
