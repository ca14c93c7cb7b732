import pytest

from gateway.common import jsoncodec
from gateway.kinds.email.mail import render_mail
from gateway.rendering.errors import RenderError
from gateway.rendering.locales import check_timezone, normalize_locale
from tests.templating.helpers import MAIL, scope, template, text


def shown(expression, value, **recipient):
    result = text(f"{{{{ v | {expression} }}}}", {"v": jsoncodec.decode(value)}, **recipient)
    return result.replace("\xa0", " ").replace("\u202f", " ")


@pytest.mark.parametrize(
    ("expression", "value", "locale", "expected"),
    [
        ('money("EUR")', '"19.90"', "de", "19,90 €"),
        ('money("EUR")', "19.9", "en", "€19.90"),
        ('money("EUR")', "98765432109876.54", "en", "€98,765,432,109,876.54"),
        ('money("EUR")', '"123456789012345678901234567890.12"', "en", "€123,456,789,012,345,678,901,234,567,890.12"),
        ('money("usd")', "2.665", "en", "$2.67"),
        ('money("JPY")', "1200", "en", "¥1,200"),
        ('money("EUR")', "null", "en", ""),
        ('money("EUR")', "1.5", "de-XY", "1,50 €"),
        ('money("EUR")', "1.5", "qq", "€1.50"),
        ("number", "1234567.12345", "de", "1.234.567,12345"),
        ("number", "0.30000000000000004", "en", "0.3"),
        ("number", "98765432109876.54", "en", "98,765,432,109,876.54"),
        ("number(2)", "1234567", "en-IN", "12,34,567.00"),
        ("number(0)", "2.5", "en", "3"),
        ('plural("# item", "# items")', "1.0", "en", "1 item"),
        ('plural("# item", "# items")', "1", "ja", "1 item"),
        ('plural("# item", "# items", zero="none")', "0", "en", "none"),
        ('plural(one="a", few="b", many="c", other="d")', "22", "pl", "b"),
    ],
)
def test_numbers_follow_the_locale(expression, value, locale, expected):
    assert shown(expression, value, locale=locale) == expected


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("datetime", '"2030-01-01T02:30:00Z"', "31 Dec 2029, 18:30"),
        ("date", '"2030-01-01T02:30:00Z"', "31 Dec 2029"),
        ("time", '"2030-07-01T02:30:00+02:00"', "17:30"),
        ("date", '"2030-01-01"', "1 Jan 2030"),
        ("datetime", '"2030-01-01"', "1 Jan 2030"),
        ("time", '"2030-01-01T02:30:00"', "02:30"),
        ('date("EEEE d MMMM")', "1893465000", "Monday 31 December"),
        ("date", "null", ""),
    ],
)
def test_moments_move_to_the_recipients_zone_and_bare_dates_do_not(expression, value, expected):
    assert shown(expression, value, locale="en-GB", timezone="America/Los_Angeles") == expected


def test_plurals_follow_the_language_of_the_text():
    body = '{{ 0 | plural("one", "other") }}'
    note = template(MAIL | {"email.txt": body, "fr/email.txt": body})
    assert [render_mail(note, scope(locale=each)).text for each in ("fr-CA", "pt")] == ["one", "other"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('money("EUR")', '"19,90"'),
        ('money("EUR")', '"1e999999"'),
        ('money("EUR")', "true"),
        ('money("€")', "1"),
        ("date", '"01/02/2030"'),
        ("date", "1e18"),
        ('date("%Y")', '"2030-01-01"'),
        ("time", '"2030-01-01"'),
    ],
)
def test_a_value_that_a_filter_cannot_read_is_named(expression, value):
    with pytest.raises(RenderError) as caught:
        shown(expression, value)
    assert caught.value.pointer == "/parameters/v"


def test_locales_and_zones_are_read_as_people_write_them():
    assert [normalize_locale(each) for each in (" PT_br", "de_DE.UTF-8", "zh-hant")] == ["pt-BR", "de-DE", "zh-Hant"]
    assert check_timezone(" europe/berlin") == "Europe/Berlin"
    for read, written in ((normalize_locale, "German"), (check_timezone, "Europe"), (check_timezone, "")):
        with pytest.raises(ValueError, match="not a"):
            read(written)
