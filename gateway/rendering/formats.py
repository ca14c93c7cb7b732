"""The filters that follow the recipient's locale and time zone. Babel is imported on first use."""

import datetime as dt
import re
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation, localcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from gateway.rendering.errors import Refusal
from gateway.rendering.locales import fallbacks
from gateway.rendering.run import CALL, RUN, spend
from gateway.rendering.values import MASK, as_text

if TYPE_CHECKING:
    from babel import Locale

_MAX_DIGITS = 40
_EXACT = Context(prec=3 * _MAX_DIGITS, rounding=ROUND_HALF_UP)
_LEFT_ALONE = (None, "", MASK)
_NAMED_STYLES = ("short", "medium", "long", "full")
_DATE_LETTERS, _TIME_LETTERS = "GyQqMLwWdEec", "abBhHKkmsSzZOvVxX"
_PLURAL_FORMS = frozenset({"zero", "two", "few", "many"})


@lru_cache(maxsize=512)
def _locale(tag: str) -> "Locale":
    """The nearest locale that Babel has data for, else English."""
    from babel import Locale, UnknownLocaleError

    for each in fallbacks(tag)[:-1]:
        try:
            return Locale.parse(each, sep="-")
        except (UnknownLocaleError, ValueError):
            continue
    return Locale("en")


def is_known_language(language: str) -> bool:
    return language == "en" or _locale(language).language != "en"


def _decimal(written: str, asker: str) -> Decimal:
    try:
        number = Decimal(written)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or len(written) > 2 * _MAX_DIGITS or abs(number.adjusted()) > _MAX_DIGITS:
        raise Refusal(f'{asker} needs a number, such as 19.9 or "19.90"')
    return number


def money(amount: Any, currency: Any) -> str:
    spend(CALL)
    written = as_text(amount)
    return written if written in _LEFT_ALONE else _money(written, as_text(currency), RUN.get().locale)


@lru_cache(maxsize=4096)
def _money(written: str, currency: str, tag: str) -> str:
    from babel.numbers import format_currency

    if currency.upper() not in _locale("en").currencies:
        raise Refusal('money needs the three-letter code of a currency, as in money("EUR")')
    with localcontext(_EXACT):
        return format_currency(_decimal(written, "money"), currency.upper(), locale=_locale(tag))


def number(value: Any, decimals: int | None = None) -> str:
    spend(CALL)
    if decimals is not None and decimals not in range(21):
        raise Refusal("number takes 0 to 20 decimals, as in number(2)")
    written = as_text(value)
    return written if written in _LEFT_ALONE else _number(written, decimals, RUN.get().locale)


@lru_cache(maxsize=4096)
def _number(written: str, decimals: int | None, tag: str) -> str:
    from babel.numbers import format_decimal

    locale, value = _locale(tag), _decimal(written, "number")
    with localcontext(_EXACT):
        if decimals is None:
            # Fifteen digits are what a float holds; the rest, as in 0.1 + 0.2, is noise.
            noisy = repr(float(value)) == written
            return format_decimal(f"{float(value):.15g}" if noisy else value, None, locale, decimal_quantization=False)
        whole = locale.decimal_formats[None].pattern.partition(".")[0]
        return format_decimal(value, f"{whole}.{'0' * decimals}".rstrip("."), locale)


def _moment(value: Any, asker: str) -> dt.date | dt.time:
    """A value with an offset moves to the recipient's zone. One without is already local, and stays as it is."""
    zone = ZoneInfo(RUN.get().timezone)
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return dt.datetime.fromtimestamp(value, zone)
        written = as_text(value).strip().upper()
        if written[2:3] == ":":
            return dt.time.fromisoformat(written)
        if len(written) <= len("2030-01-01"):
            return dt.date.fromisoformat(written)
        moment = dt.datetime.fromisoformat(written)
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError, OSError):
        raise Refusal(f'{asker} needs a value such as "2030-01-31" or "2030-01-31T09:30:00Z"') from None


def _style(style: str, letters: str) -> str:
    spend(CALL * (2 + len(style) // 8))
    used = set() if style in _NAMED_STYLES else set(re.findall("[A-Za-z%]", re.sub("'[^']*'", "", style)))
    # In these patterns D is the day of the year and Y the year of the week: "DD.MM.YYYY" would give 60.03.2030.
    if used - set(letters) - ({"Y"} if "w" in used else set()):
        example = " or ".join(f'"{each}"' for mark, each in (("d", "dd.MM.y"), ("H", "HH:mm")) if mark in letters)
        raise Refusal(f'write the format as "short", "medium", "long", "full" or a pattern such as {example}')
    return style


def date(value: Any, format: str = "medium") -> str:
    from babel.dates import format_date

    if value in _LEFT_ALONE:
        return as_text(value)
    moment = _moment(value, "date")
    if isinstance(moment, dt.time):
        raise Refusal("date was given a time of day with no date")
    return format_date(moment, _style(format, _DATE_LETTERS), _locale(RUN.get().locale))


def time(value: Any, format: str = "short") -> str:
    from babel.dates import format_time

    if value in _LEFT_ALONE:
        return as_text(value)
    moment = _moment(value, "time")
    if not isinstance(moment, dt.datetime | dt.time):
        raise Refusal("time was given a date with no time of day")
    return format_time(moment, _style(format, _TIME_LETTERS), locale=_locale(RUN.get().locale))


def datetime(value: Any, format: str | None = None) -> str:
    from babel.dates import format_datetime, get_datetime_format

    if value in _LEFT_ALONE:
        return as_text(value)
    moment, locale = _moment(value, "datetime"), _locale(RUN.get().locale)
    if not isinstance(moment, dt.datetime):
        return date(value, format or "medium")
    if format:
        return format_datetime(moment, _style(format, _DATE_LETTERS + _TIME_LETTERS), locale=locale)
    # People read a time without its seconds, which no named style pairs with a medium date.
    return str(get_datetime_format("medium", locale)).replace("'", "").format(time(value), date(value))


def plural(count: Any, one: Any = None, other: Any = None, **forms: Any) -> str:
    """The wording for a count, by the rules of the text's language. `#` in it stands for the count."""
    spend(CALL)
    if other is None or not _PLURAL_FORMS.issuperset(forms):
        raise Refusal('write plural("# item", "# items"), or name the forms: zero, one, two, few, many and other')
    run, amount = RUN.get(), _decimal(as_text(count), "plural")
    if amount == amount.to_integral_value():
        amount = amount.to_integral_value()
    if not amount and "zero" in forms:
        form = "zero"
    else:
        # Two bare forms in a text of no stated language are English's, whoever reads them.
        form = _locale(run.language or (run.locale if forms.keys() - {"zero"} else "en")).plural_form(amount)
    wording = as_text(one if form == "one" and one is not None else forms.get(form, other))
    spend(wording.count("#") * CALL)
    return wording.replace("#", number(count)) if "#" in wording else wording
