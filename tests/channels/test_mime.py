import base64
import re
from email.header import decode_header, make_header

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from hypothesis import example, given, settings
from hypothesis import strategies as st

from channels.contract import Attachment, Mailbox
from channels.email.mime import compose
from tests.channels.samples import mail, parsed

quick = settings(derandomize=True, deadline=None, max_examples=120)
AWKWARD = [
    " ",
    "  ",
    "\t",
    "\n",
    "\r\n",
    '"',
    "\\",
    ",",
    "<",
    "=?utf-8?q?x?=",
    "?=",
    "é",
    "🎉",
    ".",
    "x" * 90,
    "Ж" * 30,
]
texts = st.one_of(st.text(), st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=20).map("".join))
PIECES = [*" \t\n\r.=é\0\x0c", "\r\n", "\n.\n", "=0A", "=\n", "--=_alternative", "--=_mixed--", "." * 80, "From "]
bodies = st.lists(
    st.sampled_from(PIECES) | st.sampled_from([1, 70, 72, 73, 74, 75, 76, 997, 998, 999, 9000]).map("x".__mul__),
    max_size=12,
).map("".join)
LOGO = Attachment("logo.png", "image/png", b"\x89PNG\r\n", "logo.png")
INVITATION = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nX-WR-CALNAME:Café\r\nEND:VCALENDAR\r\n".encode()
UNSUBSCRIBE = "https://notify.example.com/unsubscribe/" + "Ab-_" * 30


def raw(**changes):
    data = compose(mail(**changes), Mailbox("shop@example.com", "Shop")).as_bytes()
    lines = data.split(b"\r\n")
    assert data.isascii()
    assert not [line for line in lines if len(line) > 998 or line[:1] == b"." or b"\n" in line or b"\r" in line]
    assert lines[-1] == b"" != lines[-2]  # or DKIM would have to leave lines out
    return data


def is_same(arrived, sent):
    return arrived in (sent, re.sub("\r?\n", "\r\n", sent))


def on_one_line(text):
    return re.sub("\r\n|[\0-\x08\n-\x1f\x7f\x85\u2028\u2029]", " ", text).strip()


@quick
@given(texts, texts, st.none() | texts)
@example("Welcome\n", "", "")
@example("one\r\nBcc: two@example.com", "\r\n.\r\n", "--=_alternative--")
@example("word " * 400, "x" * 5000, None)
def test_any_subject_and_body_parse_back(subject, text, html):
    message = parsed(raw(subject=subject, text=text, html=html))
    assert (message["subject"], message["bcc"], message.defects) == (on_one_line(subject), None, [])
    assert is_same(message.get_body(("plain",)).get_content(), text)
    assert html is None or is_same(message.get_body(("html",)).get_content(), html)


@quick
@given(texts)
@example("Бухгалтерия, отдел расчётов с поставщиками и подрядчиками (северный филиал)")
@example('"' * 340)
@example("é" * 1000)
def test_any_name_parses_back_as_one_mailbox(name):
    data, name = raw(to=Mailbox("zoe@example.com", name)), on_one_line(name)
    [box] = parsed(data)["to"].addresses
    assert box.addr_spec == "zoe@example.com"
    # This parser squeezes the spaces in an encoded name and adds one between its words; `decode_header` does not.
    phrase = dict(parsed(data).raw_items())["To"].rpartition(" <")[0]
    assert (str(make_header(decode_header(phrase))) if phrase.startswith("=?") else box.display_name) == name
    assert len(name.encode()) > 500 or box.display_name.split() == name.split()


@quick
@given(texts.filter(lambda name: re.fullmatch(r'[^"<].*', on_one_line(name))), st.binary())
@example("Reçu été; 請求書.pdf", b"")
def test_any_attachment_parses_back(name, content):
    [part] = parsed(raw(html="<p>", attachments=[Attachment(name, "application/pdf", content)])).iter_attachments()
    assert (part.get_content_type(), part.get_content()) == ("application/pdf", content)
    assert "=?" in name or part.get_filename() == on_one_line(name)  # this parser decodes words even here


@settings(quick, max_examples=500)
@given(bodies, st.none() | bodies)
def test_awkward_lines_arrive_unchanged_in_whichever_encoding(text, html):
    message = parsed(raw(text=text, html=html))
    parts = [part for part in message.walk() if not part.is_multipart()]
    for part, sent in zip(parts, [text] if html is None else [text, html], strict=True):
        assert is_same(part.get_payload(decode=True).decode(), sent)
        assert not part.defects
        if part["content-transfer-encoding"] != "7bit":  # a decoder may drop white space at the end of a line
            assert not re.search(r"[^\r\n]{77}|[ \t]\r\n", part.get_payload())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("A line.\n" * 20_000, "7bit"),
        ("Grüße\n" * 20, "quoted-printable"),
        ("x" * 6000, "quoted-printable"),
        ("Ваш заказ\n" * 100, "base64"),
        ("x" * 100_000, "base64"),
    ],
    ids=lambda value: value[:16],
)
def test_text_stays_readable_where_that_is_cheap(text, encoding):
    assert parsed(raw(text=text))["content-transfer-encoding"] == encoding


def outline(part):
    inside = [*map(outline, part.iter_parts())]
    return {part.get_content_subtype(): inside} if inside else part.get_content_type()


def test_images_sit_beside_the_html_and_an_invitation_is_the_last_alternative():
    file = Attachment("invite.ics", "text/calendar", b"\xef\xbb\xbf" + INVITATION)
    message = parsed(raw(html="<img src='cid:logo.png'>", attachments=[file, LOGO]))
    versions = ["text/plain", {"related": ["text/html", "image/png"]}, "text/calendar"]
    assert outline(message) == {"mixed": [{"alternative": versions}, "application/ics"]}
    *_, image, calendar, download = message.walk()
    assert (image["content-id"], image.get_content_disposition()) == ("<logo.png>", "inline")
    assert dict(calendar["content-type"].params) == {"charset": "utf-8", "method": "REQUEST"}
    assert calendar.get_payload(decode=True) == INVITATION
    assert (download.get_filename(), download.get_content()) == ("invite.ics", file.content)


def test_a_calendar_without_a_method_and_a_second_invitation_are_only_attached():
    plain = Attachment("a.ics", "text/calendar", INVITATION.replace(b"METHOD", b"X-METHOD"))
    assert outline(parsed(raw(attachments=[plain]))) == {"mixed": ["text/plain", "text/calendar"]}
    two = parsed(raw(attachments=[Attachment("a.ics", "text/calendar", INVITATION)] * 2))
    assert outline(two) == {
        "mixed": [{"alternative": ["text/plain", "text/calendar"]}, "application/ics", "text/calendar"]
    }


def test_a_plain_subject_and_a_long_url_stay_literal():
    data = raw(subject="Order A-1001 " * 9 + "!", unsubscribe_url=UNSUBSCRIBE)
    assert b"\r\nSubject: " + b"Order A-1001 " * 9 + b"!\r\n" in data
    assert f"List-Unsubscribe: <{UNSUBSCRIBE}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click".encode() in data


def test_an_address_list_parses_back():
    copies = [Mailbox("a" * 62 + "@example.com"), Mailbox("zoe@example.com", "Zoë")] * 40
    message = parsed(raw(cc=copies, reply_to=Mailbox("help@example.com", "Help, Inc.")))
    assert [Mailbox(box.addr_spec, box.display_name) for box in message["cc"].addresses] == copies
    assert message["reply-to"] == '"Help, Inc." <help@example.com>'


def test_a_non_ascii_cc_does_not_stop_other_peoples_copies():
    assert parsed(raw(cc=[Mailbox("zoë@example.com")]))["cc"].groups[0].display_name == "zoë@example.com"


@pytest.mark.parametrize("algorithm", ["rsa", "ed25519"])
@pytest.mark.parametrize(
    "changes",
    [
        {"text": "", "subject": ""},
        *({"text": text} for text in ("plain\n", "no break", "\n", "blank lines\n\n\n", ".\n. \n\t", "é" + "." * 999)),
        {"text": "a\n\n", "html": "<p>", "thread": "ab", "attachments": [LOGO, Attachment("a.ics", "a/b", INVITATION)]},
        {"subject": "two  spaces\tand a tab", "html": "<p>", "cc": [Mailbox("a@example.com", "Zoë")] * 3},
        {"subject": "Ваш заказ " * 20, "attachments": [Attachment("é.pdf", "application/pdf", b"x" * 9999)]},
    ],
)
async def test_an_independent_verifier_accepts_the_dkim_signature(smtp, mail_server, tmp_path, algorithm, changes):
    key = rsa.generate_private_key(65537, 2048) if algorithm == "rsa" else ed25519.Ed25519PrivateKey.generate()
    form = (Encoding.DER, PublicFormat.SubjectPublicKeyInfo) if algorithm == "rsa" else (Encoding.Raw, PublicFormat.Raw)
    record = f"v=DKIM1; k={algorithm}; p=".encode() + base64.b64encode(key.public_key().public_bytes(*form))
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "dkim.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))  # as saved on Windows

    def verifies(data):
        return dkim.verify(data, dnsfunc=lambda name, timeout: {b"mail._domainkey.example.com.": record}[name])

    adapter = smtp(dkim_key_file=tmp_path / "dkim.pem", dkim_selector="mail")
    await adapter.send(mail(unsubscribe_url=UNSUBSCRIBE, **changes))
    [got] = mail_server.received
    assert verifies(got.raw)
    assert is_same(parsed(got.raw).get_body(("plain",)).get_content(), changes.get("text", "Hello"))
    assert not verifies(got.raw.replace(b"/unsubscribe/", b"/elsewhere/"))
    assert not verifies(got.raw.replace(b"One-Click", b"Two-Click"))
    assert not verifies(b"Reply-To: other@example.org\r\n" + got.raw)
    assert not verifies(got.raw + b"more\r\n")
