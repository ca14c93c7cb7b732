import pytest
from email_validator import validate_email
from hypothesis import example, given, settings
from hypothesis import strategies as st

from channels.addresses import check_content_type, parse_mailbox, parse_phone, parse_webhook_url
from channels.contract import Mailbox
from channels.sms.keywords import consent

quick = settings(derandomize=True, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("text", "address", "name"),
    [
        (" zoe@example.com\r\n", "zoe@example.com", ""),
        ("\ufeffZoe@EXAMPLE.com\u00a0", "Zoe@example.com", ""),
        ("Zoë <zoe@example.com>", "zoe@example.com", "Zoë"),
        ("Acme, Inc. < zoe@example.com >", "zoe@example.com", "Acme, Inc."),
        (r'"Zoe \"Z\" <at@home>" <zoe@example.com>', "zoe@example.com", 'Zoe "Z" <at@home>'),
        ("zoe@example.com <mailto:zoe@example.com>", "zoe@example.com", "zoe@example.com"),
        ("MAILTO:zoe%2Bx@example.com?subject=Hi", "zoe+x@example.com", ""),
        ("ann@straße.example.com", "ann@xn--strae-oqa.example.com", ""),
        ("zoë@example.com", "zoë@example.com", ""),
        *((each, each, "") for each in ("ops@corp.local", "a@shop.test", "root@localhost", "pi@nas.home.arpa")),
        ("Root <root@LOCALHOST>", "root@localhost", "Root"),
        ("zoe@example.com.", "zoe@example.com", ""),
        ('"zoe"@example.com', "zoe@example.com", ""),
        ("a..b.@Docomo.ne.jp", '"a..b."@docomo.ne.jp', ""),
        ('Aki <"a..b."@docomo.ne.jp>', '"a..b."@docomo.ne.jp', "Aki"),
        (f"reply+{'a' * 90}@example.com", f"reply+{'a' * 90}@example.com", ""),
    ],
)
def test_a_mailbox_is_read_as_people_paste_it(text, address, name):
    assert parse_mailbox(text) == Mailbox(address, name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "@-sign"),
        ("zoe@example", "period"),
        ("a" * 243 + "@example.com", "too long"),
        ("zoe.@example.com", "period"),
        ("zoe@example.invalid", "reserved"),
        ('"zoe> x"@example.com', "Quoting"),
        ("a" * 100_000, "too long"),
        ("ann@example.com, bob@example.com", "separately"),
        ("ann@example.com, Bob <bob@example.com>", "separately"),
        ("zoe@example.com\r\nDATA", "invalid|unsafe"),
        ("mailto:zoe%0D%0A@example.com", "invalid|unsafe"),
    ],
)
def test_a_bad_mailbox_is_told_why(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_mailbox(text)


@quick
@given(
    st.text("abZ09._+-'é", max_size=8) | st.sampled_from(["Postmaster", "INFO", "a" * 64, "a" * 65]),
    st.lists(st.sampled_from(["example", "com", "Com", "test", "a-", "1", "xn--strae-oqa", "xn--", "b" * 63, ""])),
)
@example("a" * 64, ["b" * 63, "b" * 63, "b" * 57, "com"])
@example("a" * 64, ["b" * 63, "b" * 63, "b" * 58, "com"])
@example("Postmaster", ["example", "com"])
def test_the_quick_path_agrees_with_the_library(local_part, labels):
    assert parse_mailbox("A@shop.test.")  # which sets the library up
    for text in (f"{local_part}@{'.'.join(labels)}", f"{local_part}@example.com", f"a@{'.'.join(labels)}"):
        try:
            valid = validate_email(text.removesuffix("."), check_deliverability=False)
        except ValueError:
            with pytest.raises(ValueError):
                parse_mailbox(text)
        else:
            assert parse_mailbox(text).address == f"{valid.local_part}@{valid.ascii_domain}"


@pytest.mark.parametrize(
    "text",
    ["+12025550123", " +1 (202) 555-0123\n", "tel:+1-202-555-0123", "\u202a+1 202‑555‑0123\u202c", "(+1) 2025550123"],
)
def test_a_phone_number_is_read_as_people_paste_it(text):
    assert parse_phone(text) == "+12025550123"


@pytest.mark.parametrize("text", ["+52 1 55 5550 0123", "+5215555500123", "+52 (1) 55 5550 0123", "+52 55 5550 0123"])
def test_a_mexican_mobile_is_one_number_in_its_old_and_new_forms(text):
    assert parse_phone(text) == consent("+5215555500123", "STOP")[0].phone == "+525555500123"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("555-0123", "country code"),
        ("+999123456789", "known country code"),
        ("+1202555", "wrong length"),
        ("+19995550123", "no range in use"),
        ("+1 202 555 0123 ext 4", "extension"),
        ("+1 800 FLOWERS", "letters"),
        ("+", "digits"),
    ],
)
def test_a_bad_phone_number_is_told_why(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_phone(text)


@pytest.mark.parametrize(
    ("text", "url", "origin"),
    [
        (" HTTPS://Example.com:443/A#top\n", "https://example.com/A", "https://example.com"),
        ("https://u:p@example.com:8443/a", "https://u:p@example.com:8443/a", "https://example.com:8443"),
        ("https://example.com/é b?p=%2Fx%7e+", "https://example.com/%C3%A9%20b?p=%2Fx%7e+", "https://example.com"),
        ("http://straße.example?a", "http://xn--strae-oqa.example?a", "http://xn--strae-oqa.example"),
        ("http://[::1]:80/", "http://[::1]/", "http://[::1]"),
    ],
)
def test_a_url_keeps_its_escapes_and_gives_its_origin(text, url, origin):
    assert parse_webhook_url(text) == (url, origin)


@pytest.mark.parametrize(
    "start",
    [
        *("", "gopher://example.com", "https://", "https://a b", "https://a..b", "https://example.com:99999"),
        *(
            "https://example.com:0",
            "http://2130706433",
            "http://0x7f.1",
            "http://127.1",
            "http://a\\@b",
            "http://a/\r\nX",
        ),
        *("http://[::1", "http://a/" + "x" * 5000),
    ],
)
def test_a_bad_url_is_refused_without_being_shown(start):
    with pytest.raises(ValueError, match="URL") as raised:
        parse_webhook_url(start + "/CANARY")
    assert "CANARY" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Application/PDF ", "application/pdf"),
        ('text/calendar; method=REQUEST; charset="utf-8";', 'text/calendar; method=REQUEST; charset="utf-8"'),
        ("message/rfc822", "application/octet-stream"),
    ],
)
def test_a_content_type_is_kept_with_its_parameters(text, expected):
    assert check_content_type(text) == expected


@pytest.mark.parametrize("text", ["", "pdf", "text/plain\r\nBcc: a@example.com", 'a/b; c="é"'])
def test_a_bad_content_type_is_refused(text):
    with pytest.raises(ValueError, match="application/pdf"):
        check_content_type(text)


@quick
@given(st.sampled_from(["", "+", "http://", "a@", "mailto:"]), st.text() | st.text('a1.:@[]%<>"/ \ud800é'))
def test_any_text_is_read_for_good_or_refused(start, rest):
    readers = (lambda text: parse_mailbox(text).address, parse_phone, lambda text: parse_webhook_url(text)[0])
    for read in (*readers, check_content_type):
        try:
            result = read(start + rest)
        except ValueError as error:
            assert str(error).encode()
        else:
            assert result.isprintable()
            assert read(result) == result
